"""Label Studio's exports. CSV and JSON-MIN have a row an annotation, with its regions as JSON in one cell."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from bench.console import note_once
from bench.data.labels.headers import find_roles, missing
from bench.data.labels.sheets import Sheet, refuse_rows
from bench.errors import InputError

_REGIONS = re.compile(r'\[\s*{.*"start"\s*:', re.DOTALL)
_BOOKKEEPING = {"id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time"}


def is_task(record: dict[str, Any]) -> bool:
    return isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list)


def flattened(path: Path, records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The full JSON export as JSON-MIN. Other records stay as they are."""
    if not any(map(is_task, records)):
        return records
    rows: list[dict[str, Any]] = []
    try:
        for task in records:
            done = [each for each in task["annotations"] if not each.get("was_cancelled")]
            if not done:
                rows.append(task["data"] | {"annotation_id": None, "lead_time": 0, "label": None})
            for annotation in [each for each in done if each.get("ground_truth")] or done:
                values = [result["value"] for result in annotation["result"] if "value" in result]
                regions = [value for value in values if "start" in value and "labels" in value]
                choices = [
                    name for value in values if "start" not in value for name in value.get("choices", ())
                ]
                label = regions or (choices[0] if len(choices) == 1 else choices or None)
                rows.append(task["data"] | {"annotation_id": len(rows), "lead_time": 0, "label": label})
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a whole Label Studio export ({error!r}).") from None
    return rows


def plain(sheet: Sheet) -> Sheet:
    timed = [
        at
        for at in range(len(sheet.header))
        if any(row[at][:1] == "[" and _REGIONS.match(row[at]) for row in sheet.rows)
    ]
    if not timed and "annotation_id" not in sheet.header:
        return sheet
    if (file := find_roles(sheet, {}, ["filename"]).get("filename")) is None:
        if not timed:
            return sheet
        raise missing(sheet, "filename")
    if not timed and not {"annotation_id", "label"} <= set(sheet.header) and "lead_time" not in sheet.header:
        return sheet
    kept = [at for at, name in enumerate(sheet.header) if at not in timed and name not in _BOOKKEEPING]
    numbers, rows, faults = [], [], []
    first: dict[str, int] = {}
    for number, row in _annotated(sheet):
        row = [_local(cell) if at == file else _choices(cell) for at, cell in enumerate(row)]
        if first.setdefault(row[file], number) != number and (timed or "lead_time" in sheet.header):
            faults.append((number, f"{row[file]} has another annotation in row {first[row[file]]}"))
        try:
            events = [event for at in timed for event in _events(row[at])] or [[""] * 3 * bool(timed)]
        except (ValueError, KeyError, TypeError, RecursionError):
            faults.append((number, "its regions are not a JSON list with start, end and labels"))
            continue
        numbers += [number] * len(events)
        rows += [[*(row[at] for at in kept), *event] for event in events]
    refuse_rows(sheet.path, faults, "Export one annotation for each file.")
    header = [sheet.header[at] for at in kept] + ["onset", "offset", "event_label"] * bool(timed)
    return Sheet(sheet.path, header, numbers, rows)


def _annotated(sheet: Sheet) -> list[tuple[int, list[str]]]:
    """A task that nobody has done is no clip without events."""
    ids = (
        sheet.column(sheet.header.index("annotation_id"))
        if "annotation_id" in sheet.header
        else sheet.numbers
    )
    done = [(number, row) for number, row, own in zip(sheet.numbers, sheet.rows, ids, strict=True) if own]
    if undone := len(sheet.rows) - len(done):
        note_once(f"{sheet.path}: {undone:,} tasks have no annotation, and are left out.")
    return done


def _events(cell: str) -> list[list[str]]:
    regions = json.loads(cell) if cell.strip() else []
    return [
        [str(region["start"]), str(region["end"]), str(name)]
        for region in regions
        for name in region["labels"]
    ]


def _choices(cell: str) -> str:
    match = re.fullmatch(r'{"choices": *(\[.*\])}', cell)
    return match[1] if match else cell


def _local(address: str) -> str:
    """Files of a local storage are exported as `/data/local-files/?d=PATH`."""
    return unquote(address.partition("?d=")[2]) or address
