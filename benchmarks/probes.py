"""A probe's score and whole time: on ESC-10 against autrainer, on its soundscapes against `mobilenetv2`."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from common import BENCH, Line, timed

PROBE = ["run", "--models", "yamnet", "--method", "probe"]
# The published row of leaderboards/esc10-soundscapes/mobilenetv2.toml.
TRAINED = [
    "run",
    "--models",
    "mobilenetv2",
    "--splits",
    "folds",
    "--set",
    "mobilenetv2.bands=64",
    "--set",
    "mobilenetv2.epochs=8",
]


def on_esc10(scratch: Path, esc10: Path, weights: list[object], autrainer_seconds: float) -> Iterator[Line]:
    run = timed([*BENCH, *PROBE, *weights, "--dataset", "esc10", "--data-dir", esc10], scratch)
    accuracy = _scores(scratch, "esc10")["accuracy"]
    yield Line(
        "`yamnet` probe on ESC-10, five folds",
        f"{run.seconds:.1f} s, accuracy {accuracy:.3f}",
        f"autrainer, one fold: {autrainer_seconds:.0f} s",
        f"{autrainer_seconds / run.seconds:.1f}x",
        "5x, and 0.975",
    )


def on_soundscapes(scratch: Path, esc10: Path, weights: list[object]) -> Iterator[Line]:
    mix = ["data", "mix", "esc10", "--data-dir", esc10, "--backgrounds", "Rain,Sea waves,Fire crackling"]
    table, sides = timed([*BENCH, *mix, "--out", "soundscapes"], scratch).output.strip(), []
    for name, command in (("probe", [*PROBE, *weights, "--splits", "folds"]), ("trained", TRAINED)):
        (folder := scratch / name).mkdir()
        seconds, scores = (
            timed([*BENCH, *command, "--dataset", table], folder).seconds,
            _scores(folder, "soundscapes"),
        )
        sides.append(
            (
                seconds,
                f"{seconds:.0f} s, segment F1 {scores['segment_f1_micro']:.3f}, PSDS1 {scores['psds1']:.3f}",
            )
        )
        shutil.rmtree(folder / "cache")
    (ours, our_text), (theirs, their_text) = sides
    work = "`yamnet` probe on the soundscapes, five folds"
    yield Line(work, our_text, f"`mobilenetv2`: {their_text}", f"{theirs / ours:.1f}x", "4x, 0.83 and 0.52")


def _scores(workspace: Path, board: str) -> dict[str, float]:
    best = json.loads((workspace / f"leaderboards/{board}.json").read_text())[0]
    return {name: found["mean"] for name, found in best["metrics"].items()}
