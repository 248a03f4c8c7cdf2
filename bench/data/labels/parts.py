"""The split that a set comes with: in a column, in the names of tables or folders, or in lists of files."""

import re
from pathlib import Path

import pandas as pd

from bench.console import note
from bench.data.labels.names import match_names
from bench.data.labels.sheets import Fault, Sheet, as_text, excerpt, read_content
from bench.errors import InputError, listed

PARTS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "validate", "valid", "val", "dev", "development"], "validation"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}


def column_parts(sheet: Sheet, place: int, is_named: bool, faults: list[Fault]) -> list[str] | None:
    """Each row's part. None if the user did not name the column, and it is about something else."""
    cells = sheet.column(place)
    parts = [PARTS.get(cell.casefold(), "") for cell in cells]
    odd = [
        (row, cell) for row, cell, part in zip(sheet.numbers, cells, parts, strict=True) if cell and not part
    ]
    if not is_named and sum(map(bool, parts)) <= len(odd):
        return None
    name = sheet.header[place]
    faults += [(row, f"{name} {excerpt(cell)} is not train, validation or test") for row, cell in odd]
    return parts


def table_part(table: Path) -> str:
    """The part that `test.csv` or `test/metadata.csv` holds."""
    return PARTS.get(table.stem.lower()) or PARTS.get(table.parent.name.lower(), "")


def split_lists(folder: Path) -> dict[Path, str]:
    """Files such as Speech Commands' `testing_list.txt`, with the part that each lists."""
    names = {
        path: re.sub(r"[_ -]?(list|files)$", "", path.stem.lower()) for path in sorted(folder.glob("*.txt"))
    }
    return {
        path: PARTS[name]
        for path, name in names.items()
        if name in PARTS and not re.search(rb"[\t,;]", read_content(path))
    }


def with_part(clips: pd.DataFrame, folder: Path) -> tuple[pd.DataFrame, str]:
    """The clips with their `part` if they have one, and where it came from."""
    if lists := split_lists(folder):
        parts = pd.Series("", clips.index)
        for path, part in lists.items():
            named = clips["filename"].isin(_listed_clips(path, clips["filename"].unique().tolist()))
            if twice := sorted(set(clips["filename"][named & (parts != "")])):
                raise InputError(f"{path} lists files that another part has too: {listed(twice)}.")
            parts[named] = part
        if (parts != "").any():
            if "train" in lists.values() and (unlisted := sorted(set(clips["filename"][parts == ""]))):
                raise InputError(f"The lists of the split in {folder} leave out {listed(unlisted)}.")
            return clips.assign(part=parts.replace("", "train")), listed([path.name for path in lists])
    parts = clips["filename"].map(_part_of_path)
    if (parts != "").all() and "train" in set(parts) and parts.nunique() > 1:
        return clips.assign(part=parts), "the folders"
    return clips, ""


def _listed_clips(path: Path, filenames: list[str]) -> "pd.Series[str]":
    lines = (line.strip().replace("\\", "/") for line in as_text(path, read_content(path)).splitlines())
    names = pd.Series([*filter(None, lines)], dtype=str)
    clips = match_names(names, filenames)
    if (clips == "").all():
        note(f"{path} names none of the clips, and so gives no part of the split.")
    elif strangers := names[clips == ""].tolist():
        note(f"{path} lists {len(strangers):,} files that are not among the clips: {listed(strangers)}.")
    return clips


def _part_of_path(name: str) -> str:
    return next((PARTS[folder] for folder in name.lower().split("/")[:-1] if folder in PARTS), "")
