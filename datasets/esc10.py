"""ESC-10: 400 clips of 5 s in ten classes, in five folds."""

import re
from pathlib import Path

import pandas as pd

import bench

from .github_archive import fetch_clips

# Later commits hold no audio.
URL = "https://github.com/karolpiczak/ESC-10/archive/553c8f1743b9dba6b282e1323c3ca8fa76923448.zip"
CLIPS_SHA256 = "90f86c372a5566235f4a724cc3bd6163390aae3eebb52b3fd167001f2014db91"
CITATION = (
    "K. J. Piczak. ESC: Dataset for Environmental Sound Classification. "
    "ACM International Conference on Multimedia, 2015. doi:10.1145/2733373.2806390"
)
CLIP = re.compile(r"\d{3} - (?P<label>.+)/(?P<fold>[1-5])-(?P<group>\d+)-[A-Z]")


def read(folder: Path) -> pd.DataFrame:
    rows = [
        {"path": path, **found.groupdict()}
        for path in bench.find_audio(folder)
        if (found := CLIP.fullmatch(f"{path.parent.name}/{path.stem}"))
    ]
    if not rows:
        raise bench.InputError(f"{folder} holds no ESC-10 clip, such as '001 - Dog bark/1-100032-A.ogg'.")
    return pd.DataFrame(rows)


def fetch(folder: Path) -> None:
    fetch_clips(URL, folder, CLIPS_SHA256)


ESC10 = bench.Dataset(
    name="esc10",
    card=bench.Card(
        title="ESC-10",
        source="https://github.com/karolpiczak/ESC-10",
        licence="CC BY 3.0",
        origins=("Freesound",),
        citation=CITATION,
        notes=(
            "Published accuracies, from training on four folds where the strict protocol trains on three: "
            "0.9665 from scratch (arXiv:2103.03483) and 0.970 from ImageNet (arXiv:2004.07301).",
            "soundbench's default recipes were chosen with folds 2 and 3 as validation. Those clips are also "
            "tested here, which may flatter the built-in models a little.",
        ),
    ),
    source=bench.Source(read, fetch, by_hand=f"Download {URL} and unpack it."),
    split="folds",
)
