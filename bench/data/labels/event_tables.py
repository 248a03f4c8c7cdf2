"""Tables of events and of durations, as arrays over a given list of clips."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.data.labels.names import match_names
from bench.data.labels.tables import read_table
from bench.errors import InputError, listed
from bench.metrics import Events


def to_events(rows: pd.DataFrame, filenames: Sequence[str], classes: Sequence[str]) -> Events:
    rows = rows[rows["label"] != ""]
    return Events(
        pd.Index(filenames).get_indexer(pd.Index(rows["filename"])).astype(np.int64),
        pd.Index(classes).get_indexer(pd.Index(rows["label"])).astype(np.int64),
        rows["onset"].to_numpy(np.float64),
        rows["offset"].to_numpy(np.float64),
    )


def read_durations(path: Path, filenames: Sequence[str]) -> NDArray[np.float64]:
    table = read_table(path, needs=("filename", "duration"))
    seconds = dict(zip(match_names(table["filename"], filenames), table["duration"], strict=True))
    if absent := [name for name in filenames if not seconds.get(name)]:
        raise InputError(f"{path} gives no duration for {listed(absent)}.")
    return np.array([seconds[name] for name in filenames], np.float64)
