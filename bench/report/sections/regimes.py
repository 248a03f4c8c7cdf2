"""Detection tables: what each way of labelling costs, overall and by class."""

from collections.abc import Iterator, Sequence

from bench.board.grouping import grouped
from bench.board.naming import shown
from bench.board.row import Row, pairs, unique
from bench.board.table import Table
from bench.report.cells import duration, metric_name, number
from bench.report.document import Block, Bullets, Cell, Heading, Line, Paragraph, Tabular, tabular

_USUAL_ORDER = ("strong", "weak", "point", "point-masked", "segmented")
_MOST_CLASS_TABLES = 8


def systems(table: Table) -> dict[str, list[Row]]:
    """Each model's rows in the order of the regimes, the best model first."""
    by_system = grouped(
        (row for row in table.latest_rows if row.seeds and not row.seen and not row.spec.portion),
        lambda row: row.system,
    )
    return {name: sorted(rows, key=regime_order) for name, rows in by_system.items()}


def by_regime(table: Table) -> Iterator[Block]:
    models = systems(table)
    regimes = grouped(
        sorted((row for rows in models.values() for row in rows), key=regime_order), lambda row: row.regime
    )
    if len(regimes) < 2:
        return
    strong = {
        name: next((row for row in rows if row.spec.labels == "strong"), None)
        for name, rows in models.items()
    }
    lines: list[Line] = []
    for regime, rows in regimes.items():
        seconds = next(filter(None, (row.label_seconds for row in rows)), None)
        scores = {row.system: _share(row, strong[row.system], table.rank_by) for row in rows}
        lines.append({"Labels": regime, "Labelling": duration(seconds) if seconds else "", **scores})
    effort = "a person's time to label them, " * any(line["Labelling"] for line in lines)
    caution = "; above 100% is worse" if table.lower_is_better else ""
    yield Paragraph(
        f"By label regime, on the same clips: {effort}{metric_name(table.rank_by)}, "
        f"and its share of the same model's score with strong labels{caution}."
    )
    yield tabular(lines, ["Labels", "Labelling", *models])
    if not any(row.spec.label_time for row in table.ranked):
        yield Bullets(definitions([row for rows in regimes.values() for row in rows]))


def definitions(rows: Sequence[Row]) -> list[str]:
    """A line for each regime: what a person does, and what that is taken to cost."""
    return unique(
        f"{row.regime}: a person {effort.person or 'marks the recording'}{_options(row)}. Time: "
        f"{effort.listens:g} times the audio's length, plus {effort.mark_seconds:g} s a mark "
        f"({effort.source})."
        for row in sorted(rows, key=regime_order)
        if (effort := row.first.effort)
    )


def _options(row: Row) -> str:
    options = row.spec.regime.options if row.spec.regime else {}
    numbers = {key: shown(value) for key, value in options.items() if value is not False}
    return f" ({pairs(numbers)})" * bool(numbers)


def by_class(table: Table) -> Iterator[Block]:
    models = list(systems(table).items())
    yield from [Heading("Segment F1 by class", 3)] * bool(models)
    if len(models) > _MOST_CLASS_TABLES:
        yield Paragraph(f"The best {_MOST_CLASS_TABLES} of {len(models)} models.")
    for name, rows in models[:_MOST_CLASS_TABLES]:
        yield Paragraph(f"{name}:")
        yield _class_table(table, rows)


def class_order(table: Table) -> list[int]:
    """The classes from the shortest events to the longest."""
    seconds = table.data.event_seconds
    return sorted(range(len(table.data.classes)), key=lambda index: seconds[index] if seconds else 0)


def _class_table(table: Table, rows: list[Row]) -> Tabular:
    data = table.data
    scores = {row.regime: row.by_class("segment_f1") for row in rows}
    return tabular(
        [
            {
                "Class": data.classes[index],
                "Mean event length": number(
                    data.event_seconds[index] if data.event_seconds else None, ".2f", " s"
                ),
                **{regime: number(values[index]) for regime, values in scores.items()},
            }
            for index in class_order(table)
        ]
    )


def regime_order(row: Row) -> tuple[int, str]:
    labels = row.spec.labels
    return _USUAL_ORDER.index(labels) if labels in _USUAL_ORDER else len(_USUAL_ORDER), row.regime


def _share(row: Row, strong: Row | None, metric: str) -> Cell:
    if metric not in row.estimates:
        return Cell("")
    score = row.estimates[metric].mean
    base = (
        strong.estimates.get(metric)
        if strong and strong is not row and not (row.is_unfinished or strong.is_unfinished)
        else None
    )
    return (
        Cell(f"{score:.3f} ({score / base.mean:.0%})", score)
        if base and base.mean > 0
        else Cell(f"{score:.3f} {row.marks}".strip(), score)
    )
