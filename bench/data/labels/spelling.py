"""When two spellings of a label are one class."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

MOST_PIECES = 6  # that commas may cut one name into


def tidy(text: str) -> str:
    """Text without stray or invisible spaces, and with its accents in one form."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\u200b", "").replace("\ufeff", "").split())


def one_spelling(labels: "pd.Series[str]") -> "pd.Series[str]":
    """Labels that differ only in ways that `loosely` ignores, as their commonest spelling."""
    counts = Counter(labels.tolist())
    return spelt_as(labels, sorted(counts, key=lambda label: (-counts[label], label)))


def spelt_as(labels: "pd.Series[str]", known: Sequence[str], keep_known: bool = False) -> "pd.Series[str]":
    """Each label as the first of `known` that differs from it only in ways that `loosely` ignores."""
    first = {loosely(label): label for label in reversed(known)}
    spelling = {label: first.get(loosely(label), label) for label in set(labels.tolist())}
    return labels.map(spelling | {label: label for label in known if keep_known}).astype(str)


def loosely(label: str) -> str:
    """Without letter case, spaces, full-width forms or a final full stop."""
    plain = unicodedata.normalize("NFKC", label).casefold().replace(" ", "")
    return plain.rstrip(".") or plain


def unquoted(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from reading text as a formula."""
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text


def tidied(cells: list[str]) -> list[str]:
    clean = {cell: unquoted(tidy(cell)) for cell in set(cells)}
    return [clean[cell] for cell in cells]


class KnownNames:
    """Class names, which may hold the commas that also part a list of them."""

    def __init__(self, names: Iterable[str]) -> None:
        exact = sorted(set(names))
        self._spelt = {loosely(name): name for name in exact} | {name: name for name in exact}

    def find(self, name: str) -> str | None:
        return self._spelt.get(name) or self._spelt.get(loosely(name))

    def rejoined(self, pieces: Sequence[str]) -> Iterator[str]:
        """The names in a list that was cut at every comma. An unknown piece stays as it is."""
        start = 0
        while start < len(pieces):
            for end in range(min(len(pieces), start + MOST_PIECES), start, -1):
                if found := self.find(",".join(pieces[start:end])):
                    break
            yield found or pieces[start]
            start = end
