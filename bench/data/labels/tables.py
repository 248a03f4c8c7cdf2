"""The one reader of label, prediction and duration tables."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.data.labels.formats.reader import read_labels
from bench.data.labels.headers import TIMES, find_roles, is_source_header, key, missing
from bench.data.labels.lists import cell_lists, flag_lists
from bench.data.labels.mixed import mixed_kinds
from bench.data.labels.parts import column_parts
from bench.data.labels.sheets import Fault, Sheet, excerpt, refuse_rows
from bench.data.labels.spelling import one_spelling, tidied, unquoted
from bench.data.labels.times import Numbers, clicks_beside, read_times
from bench.data.reading import Reading
from bench.data.settings import Lists

OTHER = "other:"  # before the header of a column that has no role
UNKNOWN_VALUES = {"unknown", "na", "n/a", "nan", "none", "null", "-", "?"}  # in such a column


def read_table(
    path: Path,
    columns: Mapping[str, str] | None = None,
    needs: Sequence[str] = ("filename", "label"),
    lists: Lists = "auto",
    others: bool = False,
    recording: str = "",
    mixed: bool = False,
) -> pd.DataFrame:
    """A table's `row` numbers and the roles that it has, or an error that lists its bad rows.

    Text roles are `filename`, `label` or `labels` (a list of classes), `group`, `fold` and `part`;
    `onset`, `offset`, `time` and `duration` are seconds. A row with a file name alone has empty text and
    NaN times. `columns` gives the header of a role, and `needs` the roles that must be there.
    `others` adds the remaining columns, which may tell the source recordings. `recording` is the one
    file that the labels are for, where they lie beside it. `mixed` allows clips with tags or clicks among
    the timed ones, and then adds each row's kind as `marks`.
    """
    chosen = {role: name for role, name in (columns or {}).items() if name}
    sheet = read_labels(path, chosen, recording)
    needs = (*needs, *(role for role in chosen if role in TIMES and role != "duration"))
    places = find_roles(sheet, chosen)
    faults: list[Fault] = []
    flagged = _flagged(sheet, places, chosen, faults) if "label" in needs else None
    # Even with no needs, rows that name no file cannot be told from a table without its header.
    for role in (*(["filename"] if sheet.header else []), *needs):
        if role not in places and role not in TIMES and not (role == "label" and flagged):
            raise missing(sheet, role)
    times = read_times(sheet, places, needs, faults)
    for role in needs:
        if role in TIMES and role not in times:
            raise missing(sheet, role)
    text = _texts(sheet, places, chosen, faults)
    marks: dict[str, Numbers] = {role: times[role] for role in ("onset", "offset", "time") if role in times}
    if mixed and "offset" in marks and "label" in text:
        clicks = clicks_beside(sheet, places, np.isnan(times["onset"]), faults)
        text |= mixed_kinds(text["filename"], text["label"], times["onset"], times["offset"], clicks)
    faults += _incomplete(sheet, marks, text.get("label"))
    if "duration" in needs:
        faults += [(sheet.numbers[at], "no duration") for at in np.flatnonzero(np.isnan(times["duration"]))]
    refuse_rows(path, faults)
    for at, header in enumerate(sheet.header if others else ()):
        if at not in places.values():
            cells = [cell.casefold() for cell in tidied(sheet.column(at))]
            cells = ["" if cell in UNKNOWN_VALUES else cell for cell in cells]
            if len(set(cells) - {""}) > (1 if is_source_header(header) else 2):
                text[OTHER + header] = cells
    table = _frame(sheet, text, times)
    table.attrs["reading"] = _reading(sheet, places, table, flagged or ())
    if "label" in text and "label" in needs and not marks:
        flagged = cell_lists(sheet, sheet.header[places["label"]], text["filename"], text["label"], lists)
    if flagged is None:
        return table
    classes = pd.Series([[*filter(None, tidied(names))] for names in flagged], dtype=object)
    return table.drop(columns="label", errors="ignore").assign(labels=classes)


def other_columns(table: pd.DataFrame) -> list[str]:
    return [name for name in map(str, table.columns) if name.startswith(OTHER)]


def a_row_a_label(table: pd.DataFrame) -> pd.DataFrame:
    """Lists become rows, marked `listed`, and each class gets one spelling."""
    if "labels" in table:
        table = table.assign(label=table["labels"], listed=True).explode("label", ignore_index=True)
    return table.assign(label=one_spelling(table["label"].fillna("")))


def _flagged(
    sheet: Sheet, places: dict[str, int], chosen: Mapping[str, str], faults: list[Fault]
) -> list[list[str]] | None:
    """The classes of a table with a 0/1 column each. It takes `places` that such a class's name had won."""
    if "label" in places and ("label" in chosen or not set(sheet.column(places["label"])) <= {"0", "1"}):
        return None
    taken = [at for role, at in places.items() if role in ("filename", "group", "fold", "part")]
    found = flag_lists(sheet, taken, doubts := list[Fault]())
    # One 0/1 column that is headed like a label, beside one other, is more likely two classes and a remark.
    if found is None or ("label" in places and len({name for names in found for name in names}) < 3):
        return None
    faults += doubts
    for role in ("label", *TIMES):
        places.pop(role, None)
    return found


def read_filenames(sheet: Sheet, place: int, faults: list[Fault]) -> list[str]:
    names = [unquoted(name).replace("\\", "/") for name in sheet.column(place)]
    faults += [(row, "no file name") for row, name in zip(sheet.numbers, names, strict=True) if not name]
    if names and key(names[-1]) in {"total", "totals", "sum"}:
        faults.append(
            (sheet.numbers[-1], f"{excerpt(names[-1])} is not a file name; remove the row of totals")
        )
    return names


def _texts(
    sheet: Sheet, places: Mapping[str, int], chosen: Mapping[str, str], faults: list[Fault]
) -> dict[str, list[str]]:
    text = {"filename": read_filenames(sheet, places["filename"], faults)} if sheet.header else {}
    text |= {
        role: tidied(sheet.column(places[role])) for role in ("label", "group", "fold") if role in places
    }
    if "fold" in text:  # pandas writes 1.0 for 1 once a column has a gap
        text["fold"] = [re.sub(r"^(\d+)[.,]0+$", r"\1", fold) for fold in text["fold"]]
    if (
        "part" in places
        and (parts := column_parts(sheet, places["part"], "part" in chosen, faults)) is not None
    ):
        text["part"] = parts
    return text


def _reading(
    sheet: Sheet, places: Mapping[str, int], table: pd.DataFrame, flagged: Sequence[list[str]]
) -> Reading:
    taken = {role: sheet.header[at] for role, at in places.items() if role in table}
    if "offset" in table and "offset" not in places:
        taken["duration"] = sheet.header[places["duration"]]
    used = {*taken.values(), *(name for names in flagged for name in names)}
    return Reading(taken, tuple(name for name in sheet.header if name and name not in used), sheet.path.name)


def _incomplete(sheet: Sheet, marks: Mapping[str, Numbers], labels: list[str] | None) -> list[Fault]:
    """An event has a label and all its times; a clip with no event has none of them."""
    if not marks:
        return []
    has = {role: ~np.isnan(values) for role, values in marks.items()}
    if labels is not None:
        has["label"] = np.array([bool(label) for label in labels], dtype=bool)
    filled = np.array(list(has.values()))
    return [
        (sheet.numbers[at], "the event has no " + " or ".join(role for role in has if not has[role][at]))
        for at in np.flatnonzero(filled.any(axis=0) & ~filled.all(axis=0))
    ]


def _frame(sheet: Sheet, text: Mapping[str, list[str]], times: Mapping[str, Numbers]) -> pd.DataFrame:
    table: dict[str, Any] = {"row": np.array(sheet.numbers, dtype=np.int64)}
    table |= {role: pd.Series(values, dtype=str) for role, values in text.items()}
    return pd.DataFrame(table | dict(times))
