"""Tables with a column of scores for each class."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bench.data.labels.formats.reader import read_labels
from bench.data.labels.headers import find_roles, key, missing
from bench.data.labels.sheets import Fault, Sheet, excerpt, refuse_rows
from bench.data.labels.spelling import tidied
from bench.data.labels.tables import read_filenames
from bench.data.labels.times import read_numbers
from bench.errors import InputError, listed

NOT_CLASSES = {"score", "confidence", "probability", "prob", "duration", "length", "seconds", "loss"}


def class_places(sheet: Sheet, classes: Sequence[str], taken: Collection[int]) -> dict[str, int] | None:
    """Each class's column, or None if the sheet is not headed by classes."""
    headers, known = tidied(sheet.header), set(classes)
    exact = {cell: at for at, cell in enumerate(headers) if at not in taken}
    loose = {key(cell): at for cell, at in exact.items() if cell not in known}
    places = {name: at for name in classes if (at := exact.get(name, loose.get(key(name)))) is not None}
    # One match may be chance: a class called "label" or "score".
    if not places or len(places) < min(2, len(classes)):
        return None
    if absent := [excerpt(name) for name in classes if name not in places]:
        raise InputError(
            f"{sheet.path} has a column of scores for some classes, and none for {listed(absent)}."
        )
    counts = Counter(headers)
    if twice := [excerpt(name) for name in classes if counts[name] > 1]:
        raise InputError(f"{sheet.path} has more than one column for {listed(twice)}.")
    return places


def read_class_scores(
    path: Path, classes: Sequence[str], columns: Mapping[str, str] | None = None, further: bool = False
) -> pd.DataFrame | None:
    """A row a clip, with `filename` and then `classes`. None if the table is not headed by classes.

    With `further`, any other column of fractions follows as one more class.
    """
    chosen = {role: name for role, name in (columns or {}).items() if name and role == "filename"}
    sheet = read_labels(path, chosen)
    roles = find_roles(sheet, chosen, ["filename"])
    if (places := class_places(sheet, classes, roles.values())) is None:
        return None
    if "filename" not in roles:
        raise missing(sheet, "filename")
    faults: list[Fault] = []
    names = read_filenames(sheet, roles["filename"], faults)
    scores = {name: read_numbers(sheet, at, faults) for name, at in places.items()}
    for name, values in scores.items():
        faults += [(sheet.numbers[at], f"no score for {name}") for at in np.flatnonzero(np.isnan(values))]
    taken = {*roles.values(), *places.values()}
    for at, cell in enumerate(tidied(sheet.header) if further else ()):
        if cell and at not in taken and key(cell) not in NOT_CLASSES:
            values = read_numbers(sheet, at, [])
            scores |= {cell: values} if np.isfinite(values).all() and (values % 1).any() else {}
    first: dict[str, int] = {}
    for row, name in zip(sheet.numbers, names, strict=True):
        if name and first.setdefault(name, row) != row:
            faults.append((row, f"{name} is also in row {first[name]}"))
    refuse_rows(path, faults)
    table = pd.DataFrame(scores)
    table.insert(0, "filename", pd.Series(names, dtype=str), allow_duplicates=True)
    return table
