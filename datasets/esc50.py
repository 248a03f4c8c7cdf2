"""ESC-50: 2,000 clips of 5 s in fifty classes, in five folds."""

import shutil
from pathlib import Path

import pandas as pd

import bench

from .esc10 import CITATION

URL = "https://github.com/karolpiczak/ESC-50/archive/master.zip"
CLIPS = 2_000


def read(folder: Path) -> pd.DataFrame:
    table = min(folder.rglob("esc50.csv"), default=None)
    if table is None:
        raise bench.InputError(f"{folder} holds no esc50.csv. ESC-50 has meta/esc50.csv and audio/.")
    return bench.read_labelled(table, {"label": "category", "group": "src_file"}, folder)


def fetch(folder: Path) -> None:
    # No checksum is known for the archive or its clips. The zip's own CRCs catch damage.
    unpacked = bench.download_archive(URL, folder / "archive", None)
    if (found := len(bench.find_audio(unpacked))) < CLIPS:
        shutil.rmtree(unpacked)
        raise bench.InputError(f"{URL} holds {found:,} clips, and ESC-50 has {CLIPS:,}.")


ESC50 = bench.Dataset(
    name="esc50",
    card=bench.Card(
        title="ESC-50",
        source="https://github.com/karolpiczak/ESC-50",
        licence="CC BY-NC 3.0",
        origins=("Freesound",),
        citation=CITATION,
    ),
    source=bench.Source(read, fetch, by_hand=f"Download {URL} and unpack it."),
    split="folds",
)
