"""Timed events as bars along a recording."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from bench.report.plots.canvas import colour, label, legend, new_figure, tidy

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def timeline_figure(
    lanes: Mapping[str, Sequence[tuple[float, float, str]]],
    seconds: float,
    title: str,
    points: Mapping[str, Sequence[tuple[float, str]]] | None = None,
) -> "Figure":
    """A lane a key, with bars (onset, offset, class) and click marks (time, class), coloured by class.

    Each class of a lane has a track of its own, so that overlapping events stay visible.
    """
    from matplotlib.patches import Patch

    clicks = points or {}
    tracks = {
        lane: sorted(
            {event[2] for event in lanes.get(lane, ())} | {click[1] for click in clicks.get(lane, ())}
        )
        for lane in [*lanes, *clicks]
    }
    classes = sorted({name for names in tracks.values() for name in names})
    height = sum(max(len(names), 1) + 1 for names in tracks.values())
    figure = new_figure(10, min(max(1.3 + 0.2 * height, 2), 30), title)
    axes = figure.subplots()
    top, centres = 0, []
    for lane, names in tracks.items():
        for track, name in enumerate(names, top + 1):
            ink = colour(classes.index(name))
            bars = [(onset, offset - onset) for onset, offset, own in lanes.get(lane, ()) if own == name]
            # The edge keeps a short event in a long recording from vanishing.
            axes.broken_barh(bars, (track - 0.4, 0.8), facecolor=ink, edgecolor=ink, linewidth=0.5)
            times = [time for time, own in clicks.get(lane, ()) if own == name]
            axes.plot(times, [track] * len(times), "o", markersize=4, color="white", markeredgecolor="black")
        if not names:
            axes.text(
                seconds / 2,
                top + 1,
                "nothing detected",
                ha="center",
                va="center",
                color="#777777",
                fontsize=9,
            )
        depth = max(len(names), 1) + 1
        centres.append(top + depth / 2)
        top += depth
        axes.axhline(top, color="#bbbbbb", linewidth=0.6)
    axes.set_yticks(centres, [label(_end_of(lane), 30) for lane in tracks])
    axes.set(xlim=(0, max(seconds, 0.01)), ylim=(max(top, 1), 0), xlabel="Time (s)")
    tidy(axes, "x")
    axes.tick_params(axis="y", length=0)
    if classes:
        legend(figure, [Patch(color=colour(index)) for index in range(len(classes))], classes)
    return figure


def _end_of(path: str, most: int = 58) -> str:
    """A long path loses its start, since the file's own name is what tells lanes apart."""
    return path if len(path) <= most else f"...{path[3 - most :]}"
