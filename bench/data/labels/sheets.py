"""A CSV, TSV or xlsx file as text cells under a header, with the row numbers that its owner sees."""

import csv
import io
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from bench import limits
from bench.errors import InputError, listed

SEPARATORS = "\t;,|"
csv.field_size_limit(2**26)  # Label Studio puts all of a recording's regions in one cell
HEADER_WITHIN = 50  # rows that are not empty
MOST_CELLS = 25 * limits.TABLE_ROWS
MOST_FAULTS = 10

Row = tuple[int, list[str]]
Fault = tuple[int, str]
Recognise = Callable[[Sequence[str]], int]  # how many of a row's cells are names of known columns


@dataclass(frozen=True)
class Sheet:
    path: Path
    header: list[str]  # empty when the file is
    numbers: list[int]
    rows: list[list[str]]  # each at least as long as the header
    is_of_one_recording: bool = False  # whether it is that recording's own label file
    is_timed: bool = False  # whether its format says that its times mark events

    def column(self, index: int) -> list[str]:
        return [row[index].strip() for row in self.rows]


def refuse_rows(path: Path, faults: Iterable[Fault], advice: str = "") -> None:
    """Raise one error for all the bad rows of a table, if it has any."""
    lines = [f"row {number}: {cause}" for number, cause in sorted(set(faults))]
    if not lines:
        return
    if len(lines) == 1:
        raise InputError(f"{path}, {lines[0]}. {advice}".strip())
    shown = lines[:MOST_FAULTS]
    if len(lines) > MOST_FAULTS:
        shown.append(f"and {len(lines) - MOST_FAULTS:,} more")
    raise InputError("\n  ".join([f"{path} has {len(lines):,} problems:", *shown]) + f"\n{advice}".rstrip())


def excerpt(cell: str) -> str:
    return repr(cell if len(cell) <= 80 else cell[:77] + "...")


def read_content(path: Path) -> bytes:
    try:
        if path.stat().st_size > limits.TABLE_BYTES:
            raise too_large(path, f"{limits.TABLE_BYTES / 2**20:g} MB")
        with path.open("rb") as file:
            return file.read(limits.TABLE_BYTES)  # a pipe has no size to check
    except OSError as error:
        raise InputError(f"Cannot read the table {path}: {error.strerror}.") from None


def is_blank(path: Path) -> bool:
    """Whether it is a file with nothing in it, as a detector that found nothing may write."""
    return path.is_file() and path.stat().st_size < 16 and not path.read_bytes().strip()


def parse_sheet(path: Path, content: bytes, recognise: Recognise) -> Sheet:
    """The separator, the worksheet and the header row are those in which most columns are recognised."""
    read = _workbook_rows if content.startswith(b"PK\x03\x04") else _text_rows
    rows = read(path, content, recognise)
    if not rows:
        return Sheet(path, [], [], [])
    start = -_best_header(rows, recognise)[1]
    header = rows[start][1]
    body = [row for row in rows[start + 1 :] if row[1] != header]  # joined files repeat their header
    if body and body[-1][1] == ["```"]:  # the end of a table pasted from Markdown
        body.pop()
    width = len(header)
    if width * len(body) > MOST_CELLS:
        raise too_large(path, f"{MOST_CELLS:,} cells")
    faults = []
    for number, cells in body:
        if len(cells) < width:
            cells.extend([""] * (width - len(cells)))
        elif len(cells) > width and "".join(cells[width:]).strip():
            faults.append((number, f"{len(cells)} cells under a header of {width}"))
    if recognise(header):  # otherwise the header is the thing to complain of
        refuse_rows(path, faults, "Put quotes around a value that holds the separator.")
    return Sheet(path, [cell.strip() for cell in header], [row[0] for row in body], [row[1] for row in body])


def too_large(path: Path, limit: str) -> InputError:
    return InputError(f"{path} is larger than the limit for a table, {limit}.")


def _best_header(rows: Sequence[Row], recognise: Recognise) -> tuple[tuple[int, bool], int]:
    """How well the best of the first rows does as a header, and minus its place."""
    scores = [(recognise(cells), sum(map(bool, cells)) > 1) for _, cells in rows[:HEADER_WITHIN]]
    return max(((score, -place) for place, score in enumerate(scores)), default=((0, False), 0))


def as_text(path: Path, content: bytes) -> str:
    if max(content.count(b"\n"), content.count(b"\r")) > limits.TABLE_ROWS + 1:
        raise too_large(path, f"{limits.TABLE_ROWS:,} rows")
    advice = "Save it as 'CSV UTF-8' or as .xlsx."
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        row = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, row {row}: this is not UTF-8 text. {advice}") from None
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. {advice}")
    return text


def _text_rows(path: Path, content: bytes, recognise: Recognise) -> list[Row]:
    text = as_text(path, content)
    top = text[: 2**18].splitlines()[: 20 * HEADER_WITHIN]
    top = list(islice((line for line in top if line.strip()), HEADER_WITHIN))

    def fit(separator: str) -> tuple[tuple[int, bool], int]:
        split = [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in top]
        return _best_header(list(enumerate(split)), recognise)

    separator = max(SEPARATORS, key=fit)
    if text.count(separator) > MOST_CELLS:
        raise too_large(path, f"{MOST_CELLS:,} cells")
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows, number = [], 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                rows.append((number, cells))
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, row {number}: a quote is unclosed or out of place ({error}).") from None
    return rows


def _workbook_rows(path: Path, content: bytes, recognise: Recognise) -> list[Row]:
    import openpyxl  # slow to import, and most tables are text

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > limits.TABLE_BYTES:
                raise too_large(path, f"{limits.TABLE_BYTES / 2**20:g} MB once unpacked")
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
        tabs = [tab for tab in book.worksheets if tab.sheet_state == "visible"]
        fits = [_best_header(list(islice(_tab_rows(path, tab), HEADER_WITHIN)), recognise)[0] for tab in tabs]
        best = [tab for tab, fit in zip(tabs, fits, strict=True) if fit == max(fits)]
        if len(best) > 1 and max(fits)[0]:
            names = listed([excerpt(tab.title) for tab in best])
            raise InputError(f"{path} has a table on each of the sheets {names}. Keep one, or hide the rest.")
        return list(_tab_rows(path, best[0]))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise InputError(f"{path} is damaged, or is not an xlsx workbook ({error}).") from None


def _tab_rows(path: Path, tab: Any) -> Iterator[Row]:
    tab.reset_dimensions()  # some writers state a wrong size, which would drop rows
    seen = 0
    for number, values in enumerate(tab.iter_rows(values_only=True), 1):
        seen += len(values)
        if number > limits.TABLE_ROWS + 1 or seen > MOST_CELLS:
            raise too_large(path, f"{limits.TABLE_ROWS:,} rows or {MOST_CELLS:,} cells")
        cells = [_cell_text(value) for value in values]
        if "".join(cells).strip():
            yield number, cells


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
