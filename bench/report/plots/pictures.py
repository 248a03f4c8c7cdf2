"""Which plots a board has, and the numbers in each. Their count and size are bounded."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.board.board import Board
from bench.board.grouping import grouped
from bench.board.row import Row
from bench.board.table import Table
from bench.files import slug
from bench.report.cells import metric_name, metric_title, rate_text
from bench.report.document import Picture
from bench.report.plots import figures
from bench.report.sections.portions import Series, by_share, by_time
from bench.report.sections.regimes import class_order, systems
from bench.report.sections.sweeps import best_trials, trials

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROWS = 25
_MOST_LINES = 10
_MOST_CLASSES = 30
_BEST_FEW = 2


def scores(board: Board, table: Table) -> Iterator[Picture]:
    found = [(row, row.estimates[table.rank_by]) for row in table.leading[:_MOST_ROWS]]
    if found:
        reference = next(reversed(table.references), "")
        baseline = table.references.get(reference, {}).get(table.rank_by)
        yield _picture(
            board,
            f"scores-{table.id}",
            f"{table.title}: 95% intervals{_best(len(table.leading), _MOST_ROWS)}",
            figures.intervals_figure,
            rows=[(row.name, row.rank, *_short(e.mean, e.low, e.high)) for row, e in found],
            baseline=_short(baseline.mean)[0] if baseline else None,
            metric=metric_title(table.rank_by),
            reference=reference,
        )


def cost(board: Board, table: Table) -> Iterator[Picture]:
    """A mark a model, at its best regime: the labels hardly change the cost."""
    best = [rows[0] for rows in grouped(table.ranked, lambda row: row.system).values()]
    costed = [(row, row.cost) for row in best if row.cost and row.cost.multiply_adds is not None]
    is_alike = len({(spent.hardware, spent.precision) for _, spent in costed[:_MOST_LINES]}) == 1
    points = [
        (
            row.name,
            *_short(row.estimates[table.rank_by].mean),
            spent.multiply_adds,
            round(spent.training_seconds, 3) if is_alike else spent.parameters,
        )
        for row, spent in costed[:_MOST_LINES]
    ]
    if len(points) > 1:
        caption = f"Score against cost{_best(len(costed), _MOST_LINES)}"
        second = (
            "Training time (s)" if is_alike else "Parameters"
        )  # times from different hardware share no axis
        yield _picture(
            board,
            "cost",
            caption,
            figures.cost_figure,
            points=points,
            second=second,
            metric=metric_title(table.rank_by),
        )


def confusions(board: Board, table: Table) -> Iterator[Picture]:
    for place, row in enumerate(table.scored[:_BEST_FEW], 1):
        matrix = np.sum(np.array([table.task.confusion(seed) for seed in row.evidence]), axis=0)
        caption = row.name + (f", {len(row.seeds)} seeds summed" if len(row.seeds) > 1 else "")
        data = {"matrix": matrix.tolist(), "classes": table.data.classes}
        yield _picture(board, f"confusion-{place}", caption, figures.confusion_figure, **data)


def classes(board: Board, table: Table) -> Iterator[Picture]:
    data, order = table.data, class_order(table)[:_MOST_CLASSES]
    lengths = [f"{seconds:.2f} s" for seconds in data.event_seconds] or [""] * len(data.classes)
    cut = f", the {len(order)} classes with the shortest events" if len(order) < len(data.classes) else ""
    for place, (name, rows) in enumerate(list(systems(table).items())[:_BEST_FEW], 1):
        values = {row.regime: row.by_class("segment_f1") for row in rows[:_MOST_LINES]}
        yield _picture(
            board,
            f"classes-{place}",
            f"{name}: label regimes by class{cut}",
            figures.classes_figure,
            classes=[(data.classes[index], lengths[index]) for index in order],
            bars=[(regime, _short(*(own[index] for index in order))) for regime, own in values.items()],
        )


def portions(board: Board, table: Table) -> Iterator[Picture]:
    """Each point of a plot is scored on the same test clips."""

    def lines(series: Series, x: Callable[[Row], float]) -> list[Any]:
        found = {
            name: [(x(row), row.estimates[table.rank_by]) for row in rows] for name, rows in series.items()
        }
        return [(name, [_short(at, e.mean, e.low, e.high) for at, e in own]) for name, own in found.items()][
            :_MOST_LINES
        ]

    y = f"{metric_title(table.rank_by)}, with 95% intervals"
    for place, (system, regimes) in enumerate(list(by_time(table).items())[:_BEST_FEW], 1):
        data = {
            "lines": lines(regimes, lambda row: (row.spec.label_time or 0) / 60),
            "x": "A person's time to label (min)",
        }
        yield _picture(
            board,
            f"effort-{table.id}-{place}",
            f"{system} at equal effort",
            figures.portions_figure,
            y=y,
            **data,
        )
    if series := by_share(table):
        data = {
            "lines": lines(series, lambda row: 100 * row.spec.train_share),
            "x": "Share of the training clips (%)",
        }
        caption = f"Score against training data{_best(len(series), _MOST_LINES)}"
        yield _picture(board, f"share-{table.id}", caption, figures.portions_figure, y=y, **data)


def curves(board: Board) -> Iterator[Picture]:
    found = trials(board)
    for metric in board.card.peak_metrics:
        key = f"val_{metric}"
        lines = [
            (f"{trial.name}, {trial.table.key.split}, lr {rate_text(trial.rate)}", points)
            for trial in best_trials(found, metric)[:_MOST_LINES]
            if (points := [_short(p["step"], p[key]) for p in trial.records[0].curves if key in p])
        ]
        if lines:
            caption = f"Test {metric_name(metric)} along training: each model's best setting, first seed"
            data = {"lines": lines, "x": "Iteration", "y": metric_title(metric)}
            yield _picture(board, f"curves-{metric}", caption, figures.lines_figure, **data)


def _picture(board: Board, name: str, caption: str, draw: Callable[..., "Figure"], **data: Any) -> Picture:
    return Picture(slug(board.dataset), f"{name}.png", caption, draw, data | {"title": caption})


def _short(*values: float) -> list[float]:
    """Rounded, so that another machine's last digits redraw nothing."""
    return [round(float(value), 4) + 0.0 for value in values]


def _best(total: int, most: int) -> str:
    return f", the best {most} of {total}" if total > most else ""
