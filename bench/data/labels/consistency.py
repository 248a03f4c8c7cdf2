"""Whether a label table's rows agree about each file."""

from pathlib import Path

import pandas as pd

from bench.console import note
from bench.data.labels.sheets import Fault, excerpt, refuse_rows
from bench.data.labels.tables import a_row_a_label
from bench.data.settings import Lists
from bench.errors import listed


def consistent(table: pd.DataFrame, path: Path, lists: Lists) -> pd.DataFrame:
    """A row for each label, with its file's group, fold and part, or an error with the rows that disagree."""
    spelt = set(table["labels"].explode().dropna() if "labels" in table else table["label"])
    table = a_row_a_label(table)
    if merged := sorted(spelt - set(table["label"])):
        note(f"In {path}, these count as the class that is spelt nearly the same: {listed(merged)}.")
    timed = "onset" in table or "time" in table

    faults: list[Fault] = []
    for role in ["group", "fold", "part"]:
        if role in table and (table[role] == "").all():
            del table[role]
        elif role in table:
            faults += _disagreements(table, role)
            table[role] = _for_whole_file(table, role)
            faults += _blanks(table, role) if role != "group" else []
    if not timed and "listed" not in table:
        repeats = _disagreements(table, "label")
        if lists == "never" or not (repeats or lists == "always"):
            faults += repeats + _blanks(table, "label")
    refuse_rows(path, faults)

    # A row with a name alone says nothing once another row gives that file an event.
    table = table[(table["label"] != "") | (_for_whole_file(table, "label") == "")]
    repeated = table.duplicated(["filename", "label"])
    return table[~(repeated & (table["label"] == ""))] if timed else table[~repeated]


def _for_whole_file(table: pd.DataFrame, role: str) -> "pd.Series[str]":
    """For each row, the first value that any row gives its file."""
    return table[role].mask(table[role] == "").groupby(table["filename"]).transform("first").fillna("")


def _blanks(table: pd.DataFrame, role: str) -> list[Fault]:
    blank = table[table[role] == ""]
    return [(row, f"{name} has no {role}") for row, name in zip(blank["row"], blank["filename"], strict=True)]


def _disagreements(table: pd.DataFrame, role: str) -> list[Fault]:
    first: dict[str, tuple[int, str]] = {}
    faults = []
    for row, name, value in zip(
        *(table[column].tolist() for column in ("row", "filename", role)), strict=True
    ):
        if value and first.setdefault(name, (row, value))[1] != value:
            other_row, other = first[name]
            faults.append(
                (row, f"{name} has the {role} {excerpt(value)}, but {excerpt(other)} in row {other_row}")
            )
    return faults
