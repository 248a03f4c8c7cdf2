"""Which of some known paths a name in a table means, however it is spelt."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pandas as pd

from bench.data.audio.files import EXTENSIONS
from bench.errors import InputError, listed

MOST_CANDIDATES = 100


class Found(NamedTuple):
    paths: list[str]
    depth: int = 0  # how many of a path's last parts the name gave
    stray: str = ""  # the name's next folder up, where the paths have another


def folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


class NameIndex:
    """Paths with forward slashes, by every ending, with and without their extension."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_ending: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for path in paths:
            *folders, name = (part.strip() for part in folded(path).split("/"))  # as a table's cells are
            for start in range(len(folders) + 1):
                for last in {name, name.rpartition(".")[0]} - {""}:
                    self._by_ending[*folders[start:], last].append(path)
        self._folders = {ending[0] for ending in self._by_ending if len(ending) > 1}

    def search(self, name: str) -> Found:
        """The paths that share the longest ending with the name."""
        parts = tuple(part.strip() for part in folded(name).split("/") if part not in ("", ".", ".."))
        if "upload" in parts and parts[-1:] not in self._by_ending:  # Label Studio adds a prefix to an upload
            parts = (re.sub(r"^[0-9a-f]{8}-", "", parts[-1]),)
        for depth in range(len(parts), 0, -1):
            if paths := self._by_ending.get(parts[-depth:]):
                break
        else:
            return Found([])
        stray = parts[-depth - 1] if depth < len(parts) else ""
        if stray in self._folders:  # dog/1.wav is not cat/1.wav
            paths = [path for path in paths if stray in folded(path).split("/")]
        if 1 < len(paths) <= MOST_CANDIDATES:
            ending = unicodedata.normalize("NFC", "/".join(name.split("/")[-depth:]))
            spelt = [path for path in paths if _ends_with(unicodedata.normalize("NFC", path), ending)]
            paths = spelt if len(spelt) == 1 else paths
        return Found(paths[:MOST_CANDIDATES], depth, stray)


def _ends_with(path: str, ending: str) -> bool:
    return path.endswith(ending) or path.rpartition(".")[0].endswith(ending)


def match_names(names: "pd.Series[str]", filenames: Sequence[str]) -> "pd.Series[str]":
    """Each name as the clips spell it, whatever extension it has; empty where none fits."""
    spelt = {name: name for name in filenames}
    others = set(names.tolist()) - spelt.keys()
    index = NameIndex(filenames if others else ())
    for name in others:
        stem, dot, extension = name.rpartition(".")
        fitting = index.search(name).paths
        if not fitting and f"{dot}{extension}".lower() in EXTENSIONS:
            fitting = index.search(stem).paths
        if len(fitting) > 1:
            raise InputError(f"The name {name} fits several clips: {listed(fitting)}. Give its folder too.")
        spelt[name] = "".join(fitting)
    return names.map(spelt)
