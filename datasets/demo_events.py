"""Timed events with no download: the mixer over the demo's sounds."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import bench

from . import demo

SETTINGS = bench.MixSettings(count=150, seconds=5, backgrounds=demo.BACKGROUNDS)
TABLE = Path("mixtures", "mixtures.tsv")


def fetch(folder: Path) -> None:
    if not (folder / TABLE).exists():
        with TemporaryDirectory() as clips:
            demo.fetch(Path(clips))
            bench.mix(demo.read(Path(clips)), folder / TABLE.parent, SETTINGS, demo.DEMO.card)


def read(folder: Path) -> pd.DataFrame:
    if not (folder / TABLE).is_file():
        raise bench.InputError(f"{folder} holds no {TABLE}. Leave out --data-dir, and it is made.")
    return bench.read_labelled(folder / TABLE)


DEMO_EVENTS = bench.Dataset(
    name="demo-events",
    card=demo.DEMO.card.model_copy(update={"title": "Demo household soundscapes"}),
    source=bench.Source(read, fetch, cache_name="demo-events-2"),
    split="fold1",
)
