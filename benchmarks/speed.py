"""Measure every speed target side by side, and print a Markdown table. docs/speed.md has the method."""

import argparse
import sys
from collections.abc import Callable, Iterator
from dataclasses import astuple
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import autrainer_job
import boards
import commands
import probes
import scoring
import training
import waiting
from common import BENCH, ROOT, Line, timed
from peers import install_peer

from bench.devices.choice import available_devices
from bench.devices.device import Device


def _scoring(desed: Path) -> Iterator[Line]:
    tables = desed / "validation.tsv", desed / "validation_durations.tsv", desed / "baseline-predictions"
    if not all(path.exists() for path in tables):
        print(
            f"Scoring is left out: {desed} lacks {', '.join(path.name for path in tables)}.", file=sys.stderr
        )
        return
    found = scoring.measure(*tables, install_peer("scorers"))
    for rival, work, target in (
        ("sed_eval", "segment and event metrics", "10x"),
        ("psds_eval", "both PSDS", "3x"),
    ):
        ours, theirs = found[f"{rival}_our_seconds"], found[f"{rival}_seconds"]
        yield Line(work, f"{ours:.3f} s", f"{rival}: {theirs:.2f} s", f"{theirs / ours:.0f}x", target)


def _boards() -> Iterator[Line]:
    for name, seconds in boards.measure().items():
        yield Line(
            f"a board of 500 runs, {name.partition('_')[0]}",
            f"{seconds:.1f} s",
            "",
            f"{seconds:.1f} s",
            "10 s",
        )


def _esc10(given: Path, scratch: Path) -> Path:
    return (
        given if given.is_dir() else Path(timed([*BENCH, "data", "fetch", "esc10"], scratch).output.strip())
    )


def main() -> None:
    device = available_devices("auto")[0]
    rival_seconds: list[float] = []

    def esc10(scratch: Path) -> Path:
        return _esc10(given.esc10.resolve(), scratch)

    def against_autrainer(scratch: Path) -> Iterator[Line]:
        yield from autrainer_job.measure(scratch, esc10(scratch), given.seeds, device, rival_seconds)
        yield from probes.on_esc10(scratch, esc10(scratch), yamnet, fmean(rival_seconds))

    parts: dict[str, Callable[[Path], Iterator[Line]]] = {
        "autrainer": against_autrainer,
        "soundscapes": lambda scratch: probes.on_soundscapes(scratch, esc10(scratch), yamnet),
        "grid": lambda scratch: waiting.grid(scratch, esc10(scratch)),
        "overhead": waiting.overhead,
        "cache": waiting.one_more_clip,
        "training": lambda scratch: training.measure(scratch, device),
        "predict": commands.prediction,
        "start-up": commands.start_up,
        "scale": commands.scale,
        "scoring": lambda _: _scoring(given.desed.resolve()),
        "boards": lambda _: _boards(),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--esc10", type=Path, default=ROOT.parent / "shared/data/esc10", help="downloaded if absent"
    )
    parser.add_argument("--desed", type=Path, default=ROOT.parent / "shared/data/desed")
    parser.add_argument(
        "--yamnet", type=Path, default=ROOT.parent / "shared/data/weights", help="downloaded if absent"
    )
    given = parser.parse_args()
    yamnet: list[object] = ["--weights", given.yamnet.resolve()] if given.yamnet.exists() else []

    opened = Device.open(device)
    print(f"{opened.describe()}, {opened.precision}\n")
    print(f"| work | ours | against | result | target |\n{'| --- ' * 5}|")
    for name in given.only:
        with TemporaryDirectory() as scratch:
            for line in parts[name](Path(scratch)):
                print("|", " | ".join(astuple(line)), "|", flush=True)


if __name__ == "__main__":
    main()
