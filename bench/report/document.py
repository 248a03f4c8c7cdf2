"""A page in no format. All of its text is plain: each renderer escapes it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from unicodedata import category

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TURNS_TEXT = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


@dataclass(frozen=True)
class Heading:
    text: str
    level: int


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Code:
    lines: Sequence[str]


@dataclass(frozen=True)
class Cell:
    text: str
    value: float | None = None  # what a number sorts by
    bold: bool = False
    link: str = ""  # a file beside the page


@dataclass(frozen=True)
class Tabular:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    @property
    def numeric(self) -> list[bool]:
        return [any(row[i].value is not None for row in self.rows) for i in range(len(self.header))]


@dataclass(frozen=True)
class Picture:
    """A plot that is not drawn yet. `data` is JSON, so that its digest tells when to redraw."""

    folder: str
    name: str
    caption: str
    draw: Callable[..., "Figure"]
    data: Mapping[str, Any]

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.name}"


@dataclass(frozen=True)
class Sound:
    """For a web page alone."""

    caption: str
    wave: bytes
    picture: bytes


Line = dict[str, Cell | str]  # of a table, by header
Block = Heading | Paragraph | Bullets | Code | Tabular | Picture | Sound


def tabular(lines: Sequence[Mapping[str, Cell | str]], header: Sequence[str] = ()) -> Tabular:
    """A table from a mapping a line. Columns that are empty throughout are left out."""
    cells = [{key: Cell(c) if isinstance(c, str) else c for key, c in line.items()} for line in lines]
    names = dict.fromkeys([*header, *(key for line in cells for key in line)])
    kept = [name for name in names if any(name in line and line[name].text for line in cells)]
    return Tabular(kept, [[line.get(name, Cell("")) for name in kept] for line in cells])


def plain(text: str) -> str:
    """One line, with no character that would steer a terminal or turn the text around."""
    if text.isprintable():
        return text
    line = " ".join(text.split())
    return "".join("\ufffd" if category(c) in ("Cc", "Cs") or c in _TURNS_TEXT else c for c in line)
