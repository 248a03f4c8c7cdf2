"""A label table's numbers, and whether its time columns mark events at all."""

import re
from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.console import note
from bench.data.labels.headers import TIMES, key, units_a_second
from bench.data.labels.sheets import Fault, Sheet, excerpt
from bench.errors import InputError, listed
from bench.metrics.arrays import Bools

Numbers = NDArray[np.float64]

FEW_POINTS = 0.01  # of the events, up to which those of no length are taken for timed ones
BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-"})
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"\d{1,3}([.,\s])\d{3}(?!\1)[.,]\d+")  # 1,234.5 or 1.234,5: one reading alone
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_LIKE_A_TIME = re.compile(r"onset|start|begin|^t0$|^tmin$|^xmin$|^from$")


def read_numbers(sheet: Sheet, place: int, faults: list[Fault]) -> Numbers:
    """A column with decimal points or commas. A blank is NaN; a bad value is infinite, and a fault."""
    cells = sheet.column(place)
    numbers = np.array([_number(cell) for cell in cells], dtype=np.float64)
    name = sheet.header[place]
    for at in np.flatnonzero(np.isinf(numbers)):
        faults.append((sheet.numbers[at], f"{name} {excerpt(cells[at])} is not a number"))
    text = "".join(cells)
    if "," in text and "." in text:
        rarer = min(",.", key=text.count)
        for row, cell in zip(sheet.numbers, cells, strict=True):
            if rarer in cell and _THOUSANDS.fullmatch(cell):
                faults.append((row, f"{name} '{cell}' is ambiguous, as the column has both '.' and ','"))
    return numbers


def _number(cell: str) -> float:
    try:
        return np.inf if "_" in cell else float(cell.replace(",", "."))
    except ValueError:
        if grouped := _GROUPED.fullmatch(cell):
            return float(cell.replace(grouped[1], "").replace(",", "."))
        if clock := _CLOCK.fullmatch(cell):
            return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + _number(clock[3])
        return np.nan if cell.casefold() in BLANKS else np.inf


def read_times(
    sheet: Sheet, places: Mapping[str, int], needs: Sequence[str], faults: list[Fault]
) -> dict[str, Numbers]:
    """The table's `onset`, `offset`, `time` and `duration`, in seconds."""
    marks = _event_columns(sheet, places, needs)
    times = {}
    for role in TIMES:
        if role in marks or (role in needs and role in places):
            times[role] = _seconds(sheet, places[role], faults)
        elif role == "duration" and role in places:  # a column of "4 s" is no reason to refuse a table
            doubts: list[Fault] = []
            durations = _seconds(sheet, places[role], doubts)
            times.update({} if doubts else {role: durations})
    if "duration" in marks:
        times["offset"] = times["onset"] + times.pop("duration")
    if "onset" in times and "offset" in times:
        onset, offset = times["onset"], times["offset"]
        for at in np.flatnonzero((offset < onset) & np.isfinite(onset) & (offset >= 0)):
            faults.append((sheet.numbers[at], f"the offset {offset[at]:g} is before the onset {onset[at]:g}"))
    return times


def clicks_beside(
    sheet: Sheet, places: Mapping[str, int], untimed: Bools, faults: list[Fault]
) -> Numbers | None:
    """The `time` column of a table with onsets, for its `untimed` rows. None if it holds, say, dates."""
    if "time" not in places:
        return None
    clicks = _seconds(sheet, places["time"], doubts := list[Fault]())
    if not np.isfinite(clicks).any():
        return None
    rows = set(compress(sheet.numbers, untimed))
    faults += [(row, cause) for row, cause in doubts if row in rows]
    return clicks


def _seconds(sheet: Sheet, place: int, faults: list[Fault]) -> Numbers:
    if re.search("sample|frame", key(sheet.header[place])):
        raise InputError(
            f"{sheet.path}: {excerpt(sheet.header[place])} is not in seconds. Convert it to them."
        )
    numbers = read_numbers(sheet, place, faults)
    for at in np.flatnonzero((numbers < 0) & np.isfinite(numbers)):
        faults.append((sheet.numbers[at], f"{sheet.header[place]} {numbers[at]:g} is negative"))
    if (units := units_a_second(sheet.header[place])) > 1:
        faults += _in_thousands(sheet, place)
    return numbers / units


def _in_thousands(sheet: Sheet, place: int) -> list[Fault]:
    """Milliseconds such as 1,250, where no other cell shows that the mark is a decimal one."""
    cells = zip(sheet.numbers, sheet.column(place), strict=True)
    telling = [(row, cell) for row, cell in cells if re.search(r"[.,]|\d{4}", cell)]
    if not all(_THOUSANDS.fullmatch(cell) for _, cell in telling):
        return []
    return [
        (row, f"{sheet.header[place]} '{cell}' is ambiguous; save the column with no mark for thousands")
        for row, cell in telling[:1]
    ]


def _event_columns(sheet: Sheet, places: Mapping[str, int], needs: Sequence[str]) -> tuple[str, ...]:
    """The roles that place events in time. In a clip table, `start` and `end` say where it was cut from."""
    plain = [
        role for role in ("onset", "offset") if role in places and role in key(sheet.header[places[role]])
    ]
    choices = [("onset", "offset"), ("onset", "duration"), *([] if plain else [("time",)])]
    marks = next((roles for roles in choices if all(role in places for role in roles)), ())
    if plain and not marks:
        other = "offset" if plain == ["onset"] else "onset"
        raise InputError(
            f"{sheet.path} has an {plain[0]} column and no {other} column. "
            "Events need both; a table of clicks has one column, 'time'."
        )
    if not marks:
        _mind_unread_times(sheet, places, needs)
    if (
        not marks
        or plain
        or sheet.is_timed
        or sheet.is_of_one_recording
        or marks[0] in needs
        or _lists_events(sheet, places, marks[0])
    ):
        return marks
    names = " and ".join(excerpt(sheet.header[places[role]]) for role in marks)
    note(
        f"{sheet.path} has one row for each file, so it is read as clip labels, without {names}. "
        "If its rows are timed events, head the label column 'event_label'."
    )
    return ()


def _mind_unread_times(sheet: Sheet, places: Mapping[str, int], needs: Sequence[str]) -> None:
    if "label" not in needs or "filename" not in places:
        return
    for at, header in enumerate(sheet.header):
        if _LIKE_A_TIME.search(key(header)) and np.isfinite(times := read_numbers(sheet, at, [])).any():
            names = sheet.column(places["filename"])
            advice = (
                "If its rows are timed events, give --onset-column and --offset-column, or --time-column."
            )
            if len(set(zip(names, np.nan_to_num(times), strict=True))) > len(set(names)):
                raise InputError(f"{sheet.path} has times in {excerpt(header)}, several a file. {advice}")
            note(f"{sheet.path} has one row for each file, and is read without {excerpt(header)}. {advice}")


def _lists_events(sheet: Sheet, places: Mapping[str, int], mark: str) -> bool:
    if not sheet.rows or "filename" not in places or "label" not in places:
        return "label" in places
    if key(sheet.header[places["label"]]).startswith("event"):
        return True
    names = sheet.column(places["filename"])
    return len(set(zip(names, sheet.column(places[mark]), strict=True))) > len(set(names))


def with_clicks(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Events of no length are clicks. Among timed events, more than a few are an error."""
    if "onset" not in table or "offset" not in table:
        return table
    timed = table[table["marks"] == "strong"] if "marks" in table else table
    events, points = timed["onset"].notna().sum(), timed[timed["onset"] == timed["offset"]]
    if points.empty:
        return table
    if len(points) == events:
        note(f"The {events:,} events of {path} have no length, so they are read as clicks.")
        return table.drop(columns="offset").rename(columns={"onset": "time"})
    names = listed(points["filename"].unique().tolist())
    if len(points) > FEW_POINTS * events:
        raise InputError(
            f"{len(points):,} of the {events:,} events of {path} have no length, in {names}. Give each an "
            "end: a clip has timed events or clicks, and not both."
        )
    note(f"Events of no length in {path}: {len(points):,}, in {names}.")
    return table
