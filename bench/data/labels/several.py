"""Several tables as one set: one for each part of a split, or one for each kind of label."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bench.console import note
from bench.data.labels.parts import table_part
from bench.data.labels.spelling import one_spelling
from bench.data.labels.tables import other_columns
from bench.errors import InputError, listed

RICHEST_FIRST = ["strong", "clicks", "weak"]


def as_parts(tables: Sequence[pd.DataFrame], paths: Sequence[Path]) -> pd.DataFrame:
    if len({("onset" in table, "time" in table) for table in tables}) > 1:
        raise InputError(
            f"{listed(paths)} hold different kinds of labels. Give one, and another as --eval-table."
        )
    parts = [table.assign(part=table_part(path)) for table, path in zip(tables, paths, strict=True)]
    rows = pd.concat(parts, ignore_index=True)
    # A table has `marks` only if some of its clips are not timed.
    gaps = dict.fromkeys(["group", "fold", *other_columns(rows)], "") | {"marks": "strong"}
    rows = rows.fillna({name: value for name, value in gaps.items() if name in rows})
    if twice := _in_several(rows, "part"):
        raise InputError(f"{listed(twice)} stand in more than one of {listed(paths)}.")
    return _named_as_one(rows, rows["part"])


def of_several_kinds(
    tables: Sequence[pd.DataFrame], paths: Sequence[Path], may_overlap: bool
) -> pd.DataFrame:
    """A clip that two tables name keeps its richer labels, if `may_overlap`."""
    names = listed([path.name for path in paths])
    if not any("onset" in table for table in tables):
        raise InputError(
            f"Several tables make one set only if one has timed events, unlike {names}. Give one."
        )
    parts = [_as_events(table).assign(table=number) for number, table in enumerate(tables)]
    rows = pd.concat(parts, ignore_index=True)
    for role in {"group", "fold", "part", *other_columns(rows)} & set(rows):
        rows[role] = rows[role].groupby(rows["path"]).transform("first").fillna("")
    rows = rows.drop(columns=[name for name in ("time", "listed", "labels") if name in rows])
    rank = rows["marks"].map(RICHEST_FIRST.index)
    kept = rows[rank == rank.groupby(rows["path"]).transform("min")]
    if twice := _in_several(kept, "table"):
        raise InputError(f"{listed(twice)} have labels of one kind in more than one of {names}.")
    if poorer := sorted(set(rows["filename"].drop(kept.index))):
        if not may_overlap:
            raise InputError(
                f"{paths[0].parent} has more than one label table for {len(poorer):,} clips: {names}. Give "
                "the path of one, or of each with commas between."
            )
        note(
            f"{len(poorer):,} clips are in several of {names}, and keep their richest labels: "
            f"{listed(poorer)}."
        )
    return _named_as_one(kept, kept["table"].map(lambda number: paths[number].stem))


def _in_several(rows: pd.DataFrame, column: str) -> list[str]:
    return sorted(set(rows["filename"][rows.groupby("path")[column].transform("nunique") > 1]))


def _named_as_one(rows: pd.DataFrame, tables: "pd.Series[str]") -> pd.DataFrame:
    """Each class gets one spelling, and a name that two tables use for other files gets its table's."""
    is_reused = rows.groupby("filename")["path"].transform("nunique") > 1
    names = rows["filename"].mask(is_reused, tables + "/" + rows["filename"])
    return rows.assign(filename=names, label=one_spelling(rows["label"]))


def _as_events(table: pd.DataFrame) -> pd.DataFrame:
    if "onset" in table:
        return table.assign(marks=table.get("marks", "strong"))
    times = table.get("time", 0.0)
    return table.assign(onset=times, offset=times, marks="clicks" if "time" in table else "weak")
