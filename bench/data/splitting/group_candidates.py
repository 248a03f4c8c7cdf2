"""The ways to group clips by a table's other columns, by directories, or by parts of the file names."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.data.components import joined
from bench.data.labels.headers import is_source_header
from bench.data.labels.tables import OTHER, other_columns
from bench.metrics.arrays import Bools, Ints

FIELD = re.compile(r"[^\W_]+")  # an id such as x7Qz is one field
MAX_NAME_PARTS = 4


class Candidate(NamedTuple):
    sets: Ints  # equal for clips with one value; a clip without a value has a number of its own
    has_value: Bools
    column: str  # empty for directories and file names

    @property
    def is_source_column(self) -> bool:
        return is_source_header(self.column)

    @property
    def description(self) -> str:
        return f"the column {self.column}" if self.column else "the file names"

    def join_sets(self, groups: Ints, is_selected: Bools) -> Ints:
        """Return `groups`, joined where the selected clips share a set."""
        return joined(groups, np.where(is_selected, self.sets, -1 - np.arange(len(groups))))


def list_candidates(clips: pd.DataFrame, is_ungrouped: Bools) -> list[Candidate]:
    """Return each distinct grouping that joins some ungrouped clips and not all clips, the finest first."""
    columns = [(name.removeprefix(OTHER), clips[name].tolist()) for name in other_columns(clips)]
    name_parts = (("", values) for values in _list_name_parts(clips["filename"].tolist()))
    candidates: dict[tuple[bytes, bool], Candidate] = {}
    for column, values in [*columns, *name_parts]:
        values = [value * is_used for value, is_used in zip(values, is_ungrouped.tolist(), strict=True)]
        sets = pd.factorize(np.array([value or index for index, value in enumerate(values)], object))[0]
        if 0 < sets.max() < len(sets) - 1:
            candidate = Candidate(sets, np.array(list(map(bool, values))), column)
            candidates.setdefault((sets.tobytes(), candidate.is_source_column), candidate)
    return sorted(candidates.values(), key=lambda candidate: -candidate.sets.max())


def classify_name_patterns(filenames: "pd.Series[str]") -> Ints:
    """Return a number for each pattern of base names: `1-3042-A.ogg` and `2-17-B.ogg` have one."""
    base_names = filenames.str.rpartition("/")[2]
    patterns = base_names.map(lambda name: "".join("a9"[field.isdigit()] for field in FIELD.findall(name)))
    return np.asarray(pd.factorize(patterns)[0], np.int64)


def _list_name_parts(filenames: Sequence[str]) -> Iterator[list[str]]:
    """`a/rec12_b.wav` gives `a`, `a/rec 12`, `rec 12`, `12` and so on; empty where a name has none."""
    directories = [name.rpartition("/")[0].casefold() for name in filenames]
    stems = [re.sub(r"\.\w{2,4}$", "", name.rpartition("/")[2]).casefold() for name in filenames]
    yield directories
    yield [directory.rpartition("/")[2] for directory in directories]
    words = [re.findall(r"\d+|[^\W\d_]+", stem) for stem in stems]
    fields = list(map(FIELD.findall, stems))
    for parts in (words, fields):
        for count in range(1, MAX_NAME_PARTS + 1):
            for selection in (slice(-count), slice(count), slice(count - 1, count)):
                yield (values := [" ".join(name[selection]) for name in parts])
                yield [value and f"{path}/{value}" for path, value in zip(directories, values, strict=True)]
