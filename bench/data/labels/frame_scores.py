"""A detector's scores for every frame: `onset`, `offset` and a column a class, as in DCASE."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.data.labels.class_scores import class_places
from bench.data.labels.formats.reader import read_labels
from bench.data.labels.headers import find_roles, missing
from bench.data.labels.sheets import Fault, is_blank, refuse_rows
from bench.data.labels.tables import read_filenames
from bench.data.labels.times import read_numbers, read_times
from bench.errors import InputError
from bench.metrics import FrameScores
from bench.metrics.arrays import Floats, Ints

GAP_SECONDS = 1e-3  # that rounding may leave between frames


class FrameTable(NamedTuple):
    names: "pd.Series[str]"
    values: Floats  # [frames, 2 + classes]: onset, offset, scores


def read_frame_scores(
    path: Path, classes: Sequence[str], columns: Mapping[str, str], recording: str
) -> FrameTable | None:
    """None if the table is not headed by classes."""
    if not path.is_file() or is_blank(path):
        return None
    named = ["onset", "offset"] if recording else ["filename", "onset", "offset"]
    chosen = {role: columns[role] for role in named if columns.get(role)}
    sheet = read_labels(path, chosen, recording)
    places = find_roles(sheet, chosen, ["filename", "onset", "offset"])
    if not {"onset", "offset"} <= places.keys():
        return None
    if (found := class_places(sheet, classes, places.values())) is None:
        return None
    if "filename" not in places:
        raise missing(sheet, "filename")
    faults: list[Fault] = []
    names = read_filenames(sheet, places["filename"], faults)
    times = read_times(sheet, places, ("onset",), faults)
    scores = [read_numbers(sheet, at, faults) for at in found.values()]
    values = np.stack([times["onset"], times["offset"], *scores], 1)
    faults += [
        (sheet.numbers[at], "a time or a score is missing") for at in np.flatnonzero(np.isnan(values).any(1))
    ]
    refuse_rows(path, faults)
    return FrameTable(pd.Series(names, dtype=str), values)


def as_frame_scores(tables: Sequence[FrameTable], clips: Ints, path: Path) -> FrameScores:
    """`clips` numbers the rows' clips, with -1 for one that is passed over."""
    values = np.concatenate([table.values for table in tables])
    order = np.lexsort((values[:, 0], clips))
    order = order[(clips >= 0)[order] & (values[:, 1] > values[:, 0])[order]]
    clips, onset, offset = clips[order], values[order, 0], values[order, 1]
    follows = np.flatnonzero(clips[1:] == clips[:-1])
    if len(broken := follows[np.abs(onset[follows + 1] - offset[follows]) > GAP_SECONDS]):
        name, at = pd.concat([table.names for table in tables]).iloc[order[broken[0]]], broken[0]
        raise InputError(
            f"In {path}, a frame of {name} ends at {offset[at]:g} s and the next starts at {onset[at + 1]:g} "
            "s. Each frame must start where the one before it ends."
        )
    offset[follows] = onset[follows + 1]
    return FrameScores(clips, onset, offset, values[order, 2:])
