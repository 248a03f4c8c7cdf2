"""Tables that give a clip several classes: as a list in a cell, or as a 0/1 column for each."""

import ast
import json
import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from bench.console import note
from bench.data.labels.headers import key
from bench.data.labels.sheets import Fault, Sheet, excerpt
from bench.data.labels.spelling import KnownNames, tidied
from bench.data.settings import Lists
from bench.errors import InputError, listed

_PLURAL = {"labels", "classes", "tags", "eventlabels", "positivelabels"}
_SEMICOLON, _TIGHT_COMMA, _BEFORE_CAPITAL = r";", r",(?! )", r", (?=[A-Z])"
# Names have commas too, as in AudioSet's "Chewing, mastication", but never before a capital.
_SEPARATORS = (_SEMICOLON, _TIGHT_COMMA, _BEFORE_CAPITAL, r", ")
_FLAGS = dict.fromkeys(["1", "1.0", "1,0", "true", "yes", "x"], True)
_FLAGS |= dict.fromkeys(["0", "0.0", "0,0", "false", "no", ""], False)


def cell_lists(
    sheet: Sheet, header: str, names: list[str], cells: list[str], lists: Lists
) -> list[list[str]] | None:
    """Each cell's classes, or None where each cell is one name."""
    distinct = set(cells)
    if lists == "never":
        return None
    parsed = {cell: _bracketed(cell) for cell in distinct if cell.startswith("[")}
    if any(found is not None for found in parsed.values()):
        return [[cell] if (found := parsed.get(cell)) is None else found for cell in cells]

    is_plural = key(header) in _PLURAL
    # In DESED's weak labels, every comma parts two classes.
    is_weak = key(header) == "eventlabels" or (lists == "by header" and is_plural)
    # With a row for each of a clip's classes, a table has no need of lists.
    commas_in_names = lists == "names" or len(set(zip(names, cells, strict=True))) > len(set(names))
    split, is_list = {cell: [cell] for cell in distinct}, False
    present = [mark for mark in _SEPARATORS if any(re.search(mark, cell) for cell in distinct)]
    for mark in present:
        items = {item for found in split.values() for item in found}
        if (
            {_SEMICOLON: True, _TIGHT_COMMA: is_plural, _BEFORE_CAPITAL: is_list}.get(mark)
            or (is_weak and _SEMICOLON not in present)
            or (lists == "always" and not (is_list or commas_in_names))
            or _shows_lists(items, mark)
        ):
            split = {cell: [part for item in split[cell] for part in re.split(mark, item)] for cell in split}
            is_list = True
    if whole := sorted({item for found in split.values() for item in found if "," in item}):
        if not (is_list or commas_in_names):
            raise InputError(
                f"{sheet.path}: {excerpt(whole[0])} could be one class, or a list of them. Give --task clips "
                "if each cell is one class, or --task tags if commas part classes."
            )
        note(f"Each of these is read as one class, with its comma: {listed([*map(excerpt, whole)])}.")
    return [split[cell] for cell in cells] if is_list or key(header) == "eventlabels" else None


def tags_in(cell: str, known: KnownNames) -> list[str]:
    """One cell's classes, where the `known` ones show which of its marks are part of a name."""
    if known.find(cell):
        return [cell]
    found = _bracketed(cell) if cell.startswith("[") else None
    if found is None:
        found = [name for part in cell.split(";") for name in known.rejoined(part.split(","))]
    return [*filter(None, tidied(found))]


def flag_lists(sheet: Sheet, taken: Collection[int], faults: list[Fault]) -> list[list[str]] | None:
    """Each row's classes, if at least two of the other columns hold 0 or 1."""
    flags = {}
    for at, name in enumerate(sheet.header):
        cells = [cell.casefold() for cell in sheet.column(at)]
        odd = [row for row, cell in enumerate(cells) if cell not in _FLAGS]
        if name and at not in taken and any(cells) and len(odd) <= len(cells) // 5:
            faults += [(sheet.numbers[row], f"{name} {excerpt(cells[row])} is not 0 or 1") for row in odd]
            flags[at] = [_FLAGS.get(cell, False) for cell in cells]
    if len(flags) < 2:
        return None
    return [[sheet.header[at] for at in flags if flags[at][row]] for row in range(len(sheet.rows))]


def _bracketed(cell: str) -> list[str] | None:
    """A list as JSON has it, or as pandas writes one."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            if isinstance(found := parse(cell), list) and all(isinstance(item, str | int) for item in found):
                return list(map(str, found))
    return None


def _shows_lists(items: Iterable[str], mark: str) -> bool:
    """Whether something that follows the mark also stands first, or alone, as no end of a name would."""
    split = [[part.strip().casefold() for part in re.split(mark, item)] for item in items]
    return bool({parts[0] for parts in split} & {part for parts in split for part in parts[1:]} - {""})
