"""Whole commands: prediction against panns-inference, start-up, and growth with the data."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import BENCH, Line, noise_clips, timed
from peers import install_peer

# As its README has it: librosa loads a file, and the tagger takes it whole.
MAKE_CHECKPOINT = """
import torch
from panns_inference.models import Cnn14
torch.save({"model": Cnn14(32000, 1024, 320, 64, 50, 14000, 527).state_dict()}, "cnn14.pth")
"""
TAG = """
import pathlib, sys, librosa
from panns_inference import AudioTagging
tagger = AudioTagging(checkpoint_path="cnn14.pth", device="cuda")
for path in sorted(pathlib.Path(sys.argv[1]).rglob("*.wav")):
    print(tagger.inference(librosa.load(path, sr=32000)[0][None])[0].argmax())
"""


def prediction(scratch: Path) -> Iterator[Line]:
    (scratch / "panns_data").mkdir()  # without this table the package would fetch it on import
    labels = "index,mid,display_name\n" + "".join(f"{number},m,class\n" for number in range(527))
    (scratch / "panns_data/class_labels_indices.csv").write_text(labels)
    home = {"HOME": str(scratch)}
    peer_python = install_peer("panns-inference")
    timed([peer_python, "-c", MAKE_CHECKPOINT], scratch, home)
    noise_clips(scratch / "few", [10] * 8, classes=2)
    briefly = ["--epochs", 1, "--set", "cnn14.crop_seconds=0.5", "--weights", "cnn14.pth"]
    timed([*BENCH, "run", "--models", "cnn14", "--dataset", "./few", *briefly], scratch)
    noise_clips(scratch / "one", [1], classes=1)
    timed([peer_python, "-c", TAG, "one"], scratch, home)  # lets librosa compile and cache its functions
    for folder, work, lengths in (
        ("clips", "100 clips of 4 s", [4] * 100),
        ("long", "one 30-minute file", [1800]),
    ):
        noise_clips(scratch / folder, lengths, classes=1)
        ours = timed([*BENCH, "predict", "cnn14", folder], scratch)
        theirs = timed([peer_python, "-c", TAG, folder], scratch, home)
        yield Line(
            f"`bench predict`, `cnn14`, {work}",
            str(ours),
            f"panns-inference: {theirs}",
            f"{theirs.seconds / ours.seconds:.2f}x",
            "2x",
        )


def start_up(scratch: Path) -> Iterator[Line]:
    run = [
        *BENCH,
        "run",
        "--models",
        "crnn,lstm,mobilenetv2",
        "--dataset",
        "demo",
        "--weights",
        "none",
        "--quick",
        "--epochs",
        1,
    ]
    timed(run, scratch)
    for work, command, target in (
        ("`bench --help`", [*BENCH, "--help"], "0.5 s"),
        ("a rerun with nothing to do", run, "3 s"),
    ):
        seconds = f"{np.median([timed(command, scratch).seconds for _ in range(3)]):.2f} s"
        yield Line(work, seconds, "", seconds, target)


def scale(scratch: Path) -> Iterator[Line]:
    runs = []
    for clips in (3_300, 33_000):
        data = noise_clips(
            scratch / f"clips{clips}", np.random.default_rng(0).uniform(0.3, 1, clips), 8000, 20
        )
        runs.append(
            timed(
                [
                    *BENCH,
                    "run",
                    "--models",
                    "crnn",
                    "--dataset",
                    data,
                    "--quick",
                    "--epochs",
                    1,
                    "--batch-size",
                    64,
                ],
                scratch,
            )
        )
    small, large = runs
    yield Line(
        "one epoch on 33,000 clips, cold cache",
        str(large),
        f"3,300 clips: {small}",
        f"{large.seconds / small.seconds:.1f}x the time",
        "at most 10x",
    )
