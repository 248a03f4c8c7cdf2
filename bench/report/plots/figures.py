"""The plots of a board, each drawn from plain numbers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from bench.report.plots.canvas import MARKERS, colour, label, legend, new_figure, tidy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_NAMED_CLASSES = 60
_MOST_COUNTED_CLASSES = 25


def intervals_figure(
    rows: Sequence[tuple[str, int, float, float, float]],
    baseline: float | None,
    metric: str,
    reference: str,
    title: str,
) -> "Figure":
    """A line a row: (name, rank, mean, low, high)."""
    figure = new_figure(8, 1.2 + 0.34 * len(rows), title)
    axes = figure.subplots()
    names, ranks, means, lows, highs = zip(*rows, strict=True)
    places = range(len(rows))
    colours = [colour(0) if rank == 1 else "#777777" for rank in ranks]
    axes.hlines(places, lows, highs, colors=colours, linewidth=2)
    axes.scatter(means, places, c=colours, zorder=3)
    axes.set_yticks(places, [label(name) for name in names])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    note = "; blue could rank first"
    if baseline is not None:
        axes.axvline(baseline, color=colour(3), linestyle="--", linewidth=1)
        note += f", {reference} dashed"
    axes.set_xlabel(metric + note)
    tidy(axes, "x")
    return figure


def cost_figure(
    points: Sequence[tuple[str, float, float, float]], second: str, metric: str, title: str
) -> "Figure":
    """A mark a row: (name, score, multiply-adds, the second cost)."""
    from matplotlib.ticker import EngFormatter, LogLocator, NullLocator

    figure = new_figure(9.5, 3.8, title)
    panels = figure.subplots(1, 2, sharey=True)
    for column, (axes, name) in enumerate(zip(panels, ("Multiply-adds a clip", second), strict=True)):
        spent = [max(point[2:][column], 0.01) for point in points]
        marks = [axes.plot(x, points[i][1], MARKERS[i % 10], color=colour(i))[0] for i, x in enumerate(spent)]
        # Labelling a log axis by default needs mathtext, which is slow to start.
        if max(spent) > 100 * min(spent):
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(numticks=6))
            axes.xaxis.set_minor_locator(NullLocator())
        else:
            axes.set_xlim(0, 1.1 * max(spent))
            axes.locator_params(axis="x", nbins=5)
        axes.xaxis.set_major_formatter(EngFormatter())
        axes.set_xlabel(name)
        tidy(axes)
    panels[0].set_ylabel(metric)
    legend(figure, marks, [point[0] for point in points])
    return figure


def lines_figure(
    lines: Sequence[tuple[str, Sequence[Sequence[float]]]], x: str, y: str, title: str
) -> "Figure":
    figure = new_figure(9, 4, title)
    axes = figure.subplots()
    drawn = []
    for index, (_, points) in enumerate(lines):
        marker = MARKERS[index % 10] if len(points) <= 30 else ""
        drawn += axes.plot(*zip(*points, strict=True), color=colour(index), marker=marker, markersize=4)
    axes.set(xlabel=x, ylabel=y)
    tidy(axes)
    legend(figure, drawn, [name for name, _ in lines])
    return figure


def portions_figure(
    lines: Sequence[tuple[str, Sequence[Sequence[float]]]], x: str, y: str, title: str
) -> "Figure":
    """A line of points (x, mean, low, high) each, on a log axis, set a little apart so that the bars show."""
    figure = new_figure(8.5, 4.2, title)
    axes, drawn = figure.subplots(), []
    ticks = sorted({point[0] for _, points in lines for point in points})
    apart = 0.012 * max(np.log(ticks[-1] / ticks[0]), 1)
    for index, (_, points) in enumerate(lines):
        places, means, lows, highs = np.array(points).T
        places = np.log(places) + apart * (index - (len(lines) - 1) / 2)
        drawn += axes.plot(places, means, color=colour(index), marker=MARKERS[index % 10], markersize=5)
        axes.vlines(places, lows, highs, color=colour(index), linewidth=1.2)
    axes.set_xticks(np.log(ticks), [f"{tick:.3g}" for tick in ticks])
    axes.set(xlabel=x, ylabel=y)
    tidy(axes)
    legend(figure, drawn, [name for name, _ in lines])
    return figure


def classes_figure(
    classes: Sequence[tuple[str, str]], bars: Sequence[tuple[str, Sequence[float]]], title: str
) -> "Figure":
    """Segment F1 of each (class, mean event length), a bar a regime."""
    figure = new_figure(max(9, 3 + 0.45 * len(classes)), 4.2, title)
    axes = figure.subplots()
    places, width = np.arange(len(classes)), 0.8 / len(bars)
    drawn = [
        axes.bar(places - 0.4 + (index + 0.5) * width, values, width, color=colour(index))
        for index, (_, values) in enumerate(bars)
    ]
    names = [", ".join(filter(None, [label(name, 26, 1), length])) for name, length in classes]
    axes.set_xticks(places, names, rotation=30, ha="right", rotation_mode="anchor")
    axes.set(ylim=(0, 1), ylabel="Segment F1", xlabel="Class, and its mean event length")
    tidy(axes, "y")
    legend(figure, drawn, [name for name, _ in bars])
    return figure


def confusion_figure(matrix: ArrayLike, classes: Sequence[str], title: str = "") -> "Figure":
    """Counts of true classes (rows) by predicted ones (columns), shaded by their share of the row."""
    counts = np.asarray(matrix)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    size = len(classes)
    side = min(3.6 + 0.22 * size, 11)
    figure = new_figure(side + 0.6, side, title)
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest", aspect="auto")
    if size <= _MOST_NAMED_CLASSES:
        names = [label(name, 24, 1) for name in classes]
        axes.set_xticks(range(size), names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(size), names)
    if size <= _MOST_COUNTED_CLASSES:
        for true, said in np.argwhere(counts).tolist():
            ink = "white" if shares[true, said] > 0.55 else "black"
            text = f"{counts[true, said]:.0f}"
            axes.text(said, true, text, ha="center", va="center", fontsize=8, color=ink, in_layout=False)
    axes.tick_params(labelsize=9 if size <= _MOST_COUNTED_CLASSES else 7, length=0)
    axes.set(xlabel="Predicted class", ylabel="True class")
    return figure
