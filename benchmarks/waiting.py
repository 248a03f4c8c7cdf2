"""Time that is not training: a grid, overhead and a prediction against the first release; one more clip."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
from common import BENCH, ROOT, Line, noise_clips, timed
from peers import install_peer

RELEASE = "d9cd9c1"
GRID = (
    "--models mobilenetv2,crnn,lstm --dataset esc10 --splits fold1 --lr 1e-3,3e-3,1e-2 --seeds 0,1,2 "
    "--epochs 4"
)
SMALL = [
    "run",
    "--models",
    "mobilenetv2",
    "--dataset",
    "demo",
    "--weights",
    "none",
    "--quick",
    "--epochs",
    "1",
    "--seeds",
]


def _released(scratch: Path) -> list[object]:
    subprocess.run(
        ["git", "archive", "--output", scratch / "release.tar.gz", "--prefix=release/", RELEASE],
        cwd=ROOT,
        check=True,
    )
    return [install_peer(RELEASE, "--no-deps", str(scratch / "release.tar.gz")), *BENCH[1:]]


def _sides(scratch: Path) -> Iterator[tuple[list[object], Path]]:
    for name, command in (("ours", list(BENCH)), ("theirs", _released(scratch))):
        (scratch / name).mkdir()
        yield command, scratch / name


def grid(scratch: Path, esc10: Path) -> Iterator[Line]:
    ours, theirs = (
        timed([*bench, "run", *GRID.split(), "--data-dir", esc10], folder).seconds
        for bench, folder in _sides(scratch)
    )
    yield Line(
        "three models, rates and seeds on ESC-10",
        f"{ours:.0f} s",
        f"{RELEASE}: {theirs:.0f} s",
        f"{theirs / ours:.2f}x",
        "2x",
    )


def overhead(scratch: Path) -> Iterator[Line]:
    spare, predicting = [], []
    for bench, folder in _sides(scratch):
        walls = {seed: timed([*bench, *SMALL, seed], folder).seconds for seed in range(4)}
        records = [json.loads(path.read_text()) for path in folder.glob("runs/demo/*/record.json")]
        warm = [record for record in records if record["spec"]["seed"]]
        spare.append(
            median(walls[each["spec"]["seed"]] - each["outcome"]["cost"]["training_seconds"] for each in warm)
        )
        clip = noise_clips(folder / "one", [5], classes=1)
        predicting.append(
            median(timed([*bench, "predict", warm[0]["id"], clip], folder).seconds for _ in range(5))
        )
    ours, theirs = spare
    yield Line(
        "a warm run, beside its training",
        f"{ours:.1f} s",
        f"{RELEASE}: {theirs:.1f} s",
        f"{ours:.1f} s",
        "3 s",
    )
    ours, theirs = predicting
    yield Line(
        "`bench predict`, `mobilenetv2`, one clip",
        f"{ours:.2f} s",
        f"{RELEASE}: {theirs:.2f} s",
        f"{theirs / ours:.2f}x",
        "2x",
    )


def one_more_clip(scratch: Path) -> Iterator[Line]:
    noise_clips(scratch / "clips", np.random.default_rng(0).uniform(2, 4, 3001))
    first, again = json.loads(timed([sys.executable, __file__], scratch).output)
    work = "checking and features, one clip added to 3,000"
    yield Line(work, f"{again:.2f} s", f"the first pass: {first:.1f} s", f"{again / first:.0%}", "under 10%")


def _feature_pass(paths: list[Path]) -> float:
    import bench
    from bench.data.audio.scan import scan
    from bench.features.extraction import Extraction

    started, extraction = time.perf_counter(), Extraction([bench.LogMel(bands=128)])
    extraction.features(paths, scan(paths, True, extraction.listening)["digest"].tolist())
    return time.perf_counter() - started


if __name__ == "__main__":
    clips = sorted(Path("clips").rglob("*.wav"))
    print(json.dumps([_feature_pass(clips[:-1]), _feature_pass(clips)]))
