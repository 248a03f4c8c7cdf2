"""The grids of one ranked table: headline scores, other metrics, cost and failures."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from string import ascii_lowercase

from bench.board.grouping import grouped
from bench.board.row import Row, unique
from bench.board.table import Table
from bench.metrics import Estimate
from bench.report.cells import (
    EMPTY,
    PROVISIONAL,
    count,
    duration,
    interval,
    metric_title,
    number,
)
from bench.report.document import Block, Bullets, Cell, Line, Tabular, tabular

_LONGEST_CAUSE = 500


def _main_metrics(table: Table) -> list[str]:
    """The one that ranks, and one more."""
    return [table.rank_by, next(metric for metric in table.task.main_metrics if metric != table.rank_by)]


def ranking(table: Table, compact: bool = False) -> Tabular:
    """The main table. The compact one keeps the interval of the ranking metric alone."""

    def scores(estimates: Mapping[str, Estimate], is_first: bool = False) -> Line:
        main, other = _main_metrics(table)
        found = estimates.get(other)
        second = number(found.mean) if found and compact else interval(found)
        return {metric_title(main): interval(estimates.get(main), bold=is_first), metric_title(other): second}

    lines: list[Line] = [
        {
            "Rank": _rank(table, row),
            "Model": f"{row.name} {row.marks}".strip(),
            **scores(row.estimates, row.rank == 1),
            "Pretraining": row.first.pretraining,
            "Parameters": count(row.cost.parameters) if row.cost else EMPTY,
            "Labelling": duration(row.label_seconds) if row.label_seconds else EMPTY,
        }
        for row in table.leading + [row for row in table.rows if row.rank is None]
    ]
    return tabular(lines + [{"Model": name, **scores(found)} for name, found in table.references.items()])


def other_metrics(table: Table) -> Tabular:
    shown = _main_metrics(table) if table.leading == table.ranked else [table.rank_by]
    rest = [metric for metric in table.task.metrics if metric not in shown]
    named = [(row.name, row.estimates) for row in table.scored]
    named += table.references.items()
    return tabular(
        [{"Model": name, **{metric_title(m): interval(found.get(m)) for m in rest}} for name, found in named]
    )


def costs(table: Table) -> Iterator[Block]:
    """Where the rows ran on different hardware, each time has the letter of its own."""
    spent = [(row, row.cost) for row in table.scored if row.cost]
    training = [f"{cost.hardware}, {cost.precision}" for _, cost in spent]
    scoring = [cost.latency_hardware for _, cost in spent]
    letters = dict(
        zip(
            unique(training + scoring),
            (letter * times for times in itertools.count(1) for letter in ascii_lowercase),
            strict=False,
        )
    )

    def timed(seconds: float, hardware: str, column: list[str]) -> Cell:
        cell = duration(seconds)
        return replace(cell, text=f"{cell.text} ({letters[hardware]})") if len(set(column)) > 1 else cell

    yield tabular(
        [
            {
                "Model": row.name,
                "Parameters": count(cost.parameters),
                "Size": number((cost.export_bytes or 4 * cost.parameters) / 1e6, ",.2f", " MB"),
                "Multiply-adds": count(cost.multiply_adds),
                "Latency": timed(cost.latency_seconds, scored_on, scoring),
                "Clip": number(cost.clip_seconds, ".3g", " s"),
                "Training time": timed(cost.training_seconds, trained_on, training),
                "Peak memory": number(cost.peak_memory_bytes / 2**20, ",.0f", " MiB"),
            }
            for (row, cost), trained_on, scored_on in zip(spent, training, scoring, strict=True)
        ]
    )

    def where(title: str, column: list[str]) -> str:
        if len(own := unique(column)) == 1:
            return f"{title}: on {own[0]}."
        each = "; ".join(f"({letters[hardware]}) {hardware}" for hardware in own)
        return f"{title}: on {each}. Times with different letters cannot be compared."

    yield Bullets([where("Training time", training), where("Latency", scoring)])


def failures(table: Table) -> list[str]:
    """A sentence for each row and cause."""
    sentences = []
    for row in table.rows:
        for cause, records in grouped(row.failed, lambda record: record.error).items():
            runs = records[0].spec.title() if len(records) == 1 else f"{len(records)} runs"
            cut = cause if len(cause) <= _LONGEST_CAUSE else f"{cause[:_LONGEST_CAUSE]}..."
            sentences.append(f"{row.name} failed ({runs}): {cut}")
    return unique(sentences)


def _rank(table: Table, row: Row) -> Cell:
    if row.rank is None:
        if row.version.is_outdated and row.seeds:
            return Cell("outdated")
        return Cell("unranked") if row.seen else EMPTY if row.seeds else Cell("failed")
    worst = f"\u2013{row.rank_worst}" * (row.rank_worst != row.rank)
    return Cell(f"{row.rank}{worst}{PROVISIONAL * table.provisional}", 1 + table.rows.index(row))
