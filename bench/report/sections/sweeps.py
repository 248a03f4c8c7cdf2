"""Runs under the protocol of a paper that reports peaks along training, across ratios and learning rates."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from bench.board.board import Board
from bench.board.grouping import POOLED, grouped, natural
from bench.board.row import Row, rate, unique
from bench.board.table import Table
from bench.plugins.dataset import Published
from bench.records.record import Record
from bench.report.cells import EMPTY, metric_name, metric_title, number, rate_text
from bench.report.document import Block, Cell, Heading, Line, Paragraph, Tabular, tabular


@dataclass(frozen=True)
class Trial:
    """One model at one ratio and rate, over its seeds."""

    name: str
    table: Table
    rate: float
    records: list[Record]

    @property
    def model(self) -> str:
        return self.records[0].spec.model.name

    def peak(self, metric: str) -> float:
        """The best test score along training, as the paper reports it, averaged over seeds."""
        return fmean(_peak(record, metric)[0] for record in self.records)

    def peak_steps(self, metric: str) -> str:
        return ", ".join(filter(None, unique(_peak(record, metric)[1] for record in self.records)))


def trials(board: Board) -> list[Trial]:
    peaks = set(board.card.peak_metrics)
    tables = [
        table
        for table in board.tables
        if table.key.protocol == "paper" and table.key.split != POOLED and peaks & table.task.metrics.keys()
    ]
    rows = [(table, row) for table in tables for row in table.scored if not row.version.is_outdated]
    names = variant_names([row for _, row in rows])
    return [
        Trial(names[row.spec.variant()], table, lr, records)
        for table, row in rows
        for lr, records in grouped(row.tried, rate).items()
        if lr is not None
    ]


def variant_names(rows: list[Row]) -> dict[str, str]:
    """A name for each thing trained, which tells it from the others across all splits."""
    longest_first = sorted(rows, key=lambda row: -len(row.name))
    names = {key: alike[0].name for key, alike in grouped(longest_first, lambda r: r.spec.variant()).items()}
    taken = list(names.values())
    return {key: name if taken.count(name) == 1 else f"{name} {key[:4]}" for key, name in names.items()}


def best_trials(found: list[Trial], metric: str) -> list[Trial]:
    """Each model's best trial, the best model first."""
    best = [max(own, key=lambda t: t.peak(metric)) for own in grouped(found, lambda t: t.name).values()]
    return sorted(best, key=lambda trial: (-trial.peak(metric), trial.name))


def paper_tables(board: Board) -> Iterator[Block]:
    found = trials(board)
    if not found:
        return
    yield Heading("Paper protocol, across ratios and learning rates", 2)
    yield Paragraph(
        "Each score is the highest that a run reached on the test clips, as the paper reports it. "
        f"{metric_title(board.card.peak_metrics[0])} by train:test ratio and learning rate, "
        "with the best learning rate starred:"
    )
    yield rate_table(board, found)
    for metric in board.card.peak_metrics:
        yield Paragraph(f"Each model's best {metric_name(metric)}, over all ratios and learning rates:")
        yield tabular([_best_line(board, trial, metric) for trial in best_trials(found, metric)])


def published_sweep(board: Board) -> list[Published]:
    """The published figures that try one model and split at several rates."""
    swept = board.card.peak_metrics[:1]
    figures = [f for f in board.card.published if f.lr is not None and tuple(f.metrics) == swept]
    cells = grouped(figures, lambda figure: (figure.model, figure.split))
    return [figure for cell in cells.values() if len({f.lr for f in cell}) > 1 for figure in cell]


def rate_table(board: Board, found: list[Trial]) -> Tabular:
    """Model by ratio by rate: ours, then the published figures."""
    metric, published = board.card.peak_metrics[0], published_sweep(board)
    theirs = {
        key: {figure.lr or 0: figure.metrics[metric] for figure in cell}
        for key, cell in grouped(published, lambda figure: (figure.model, figure.split)).items()
    }
    lines: list[Line] = []
    for (name, table), own in grouped(found, lambda trial: (trial.name, trial.table)).items():
        ours = _starred({trial.rate: trial.peak(metric) for trial in own}, "lr")
        beside = _starred(theirs.get((own[0].model, table.key.split), {}), "published")
        lines.append({"Model": name, "Train:test": _split_name(table), **ours, **beside})
    run = {(trial.model, trial.table.key.split) for trial in found}
    for (model, split), scores in theirs.items():
        if (model, split) not in run:
            lines.append({"Model": model, "Train:test": split, **_starred(scores, "published")})
    lines.sort(key=lambda line: (str(line["Model"]), natural(str(line["Train:test"]))))
    rates = sorted({trial.rate for trial in found} | {figure.lr or 0 for figure in published}, reverse=True)
    columns = [f"{prefix} {rate_text(lr)}" for prefix in ("lr", "published") for lr in rates]
    return tabular(lines, ["Model", "Train:test", *columns])


def _split_name(table: Table) -> str:
    return table.title.removeprefix("Split ").removesuffix(", paper protocol")


def _starred(scores: dict[float, float], prefix: str) -> Line:
    best = max(scores.values(), default=None)
    return {
        f"{prefix} {rate_text(lr)}": Cell(f"{score:.3f}{'*' * (score == best)}", score, score == best)
        for lr, score in scores.items()
    }


def _best_line(board: Board, trial: Trial, metric: str) -> Line:
    figures = [f for f in board.card.published if f.model == trial.model and metric in f.metrics]
    theirs = max(figures, key=lambda figure: figure.metrics[metric], default=None)
    return {
        "Model": trial.name,
        "Train:test": _split_name(trial.table),
        "Learning rate": rate_text(trial.rate),
        metric_title(metric): number(trial.peak(metric)),
        "Iteration": trial.peak_steps(metric),
        "Published": number(theirs.metrics[metric]) if theirs else EMPTY,
        "Published at": ", ".join(filter(None, [theirs.split, theirs.budget])) if theirs else "",
    }


def _peak(record: Record, metric: str) -> tuple[float, str]:
    points = [point for point in record.curves if f"val_{metric}" in point]
    if not points:
        return record.result.metrics[metric], ""
    best = max(points, key=lambda point: point[f"val_{metric}"])
    epoch = "" if record.spec.recipe.get("steps") else f" (epoch {best['epoch']:.0f})"
    return best[f"val_{metric}"], f"{best['step']:,.0f}{epoch}"
