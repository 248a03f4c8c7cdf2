"""What every plot shares: a figure, plain labels, colours and saving. Matplotlib loads on first use."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from textwrap import fill
from threading import Lock
from typing import TYPE_CHECKING, Any

from bench.errors import InputError
from bench.files import atomic
from bench.report.document import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

STYLE = 3  # goes up when plots should be redrawn from the same numbers
SOFTWARE = "soundbench board"  # in a board's plots, which may be drawn over
_DRAWING = Lock()  # MLflow's thread draws too, and matplotlib's fonts are not for two at once
MARKERS = "osD^vP<X>*"
_COLOURS = (
    "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#555555",
    "#882255", "#999933", "#332288", "#a6cee3", "#fdbf6f", "#b2df8a", "#fb9a99",
    "#cab2d6", "#8dd3c7", "#bbbbbb", "#b15928", "#e6d72a", "#000000",
)  # fmt: skip
# No dates or versions in a file, so that the same plot has the same bytes.
_METADATA: dict[str, dict[str, Any]] = {
    "png": {"Software": None},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def label(text: str, width: int = 44, lines: int = 2) -> str:
    """`text` as matplotlib will show it to the letter, wrapped and cut to fit."""
    shown = fill(plain(text), width, max_lines=lines, placeholder="...", break_on_hyphens=False)
    return shown.replace("$", r"\$")


def new_figure(width: float, height: float, title: str) -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height), dpi=100, layout="constrained")
    if title:
        figure.suptitle(label(title, int(width * 11)), fontsize=11)
    return figure


def tidy(axes: "Axes", grid: Any = "both") -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_axisbelow(True)
    axes.grid(axis=grid, color="#e4e4e4")
    axes.tick_params(labelsize=9)


def legend(figure: "Figure", handles: Sequence[Any], names: Sequence[str]) -> None:
    """A legend at the right. The figure grows until it fits."""
    # Matplotlib may drop a name that starts with an underscore.
    labels = [" " * name.startswith("_") + label(name, 40) for name in names]
    columns = 1 + (len(names) - 1) // 20
    inches = sum(0.22 + 0.15 * text.count("\n") for text in labels) / columns
    figure.set_figheight(max(figure.get_figheight(), inches + 0.8))
    figure.set_figwidth(figure.get_figwidth() + 2 * (columns - 1))
    figure.legend(handles, labels, loc="outside right center", frameon=False, fontsize=9, ncols=columns)


def png_bytes(figure: "Figure") -> bytes:
    return _encode(figure, "png", {"Software": SOFTWARE})


def save_figure(figure: "Figure", path: Path | str) -> None:
    """Write a figure whole or not at all, in the format that its suffix names."""
    path = Path(path)
    kind = path.suffix.lower().removeprefix(".") or "png"
    if kind not in ("png", "svg", "pdf", "jpg", "jpeg"):
        raise InputError(f"Cannot save a plot as {path.name}. Use .png, .svg, .pdf or .jpg.")
    with atomic(path) as scratch:
        scratch.write_bytes(_encode(figure, kind, _METADATA.get(kind)))


def _encode(figure: "Figure", kind: str, metadata: dict[str, Any] | None) -> bytes:
    buffer = io.BytesIO()
    with _DRAWING, warnings.catch_warnings():
        # A name in a script that the font lacks shows as boxes; the tables have it whole.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(buffer, format=kind, dpi=100, metadata=metadata)
    return buffer.getvalue()
