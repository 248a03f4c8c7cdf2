"""Rows that trained on part of the training side: by a person's labelling time, or by share."""

from collections.abc import Callable, Iterator, Sequence

from bench.board.grouping import grouped
from bench.board.row import Row, unique
from bench.board.table import Table
from bench.metrics import difference, rank
from bench.metrics.arrays import ALPHA
from bench.report.cells import format_difference_interval, in_words, interval, metric_name
from bench.report.document import Block, Bullets, Paragraph, Tabular, tabular
from bench.report.sections.regimes import definitions, regime_order
from bench.values import duration_text

Series = dict[str, list[Row]]  # by name, in rising order of the portion


def by_time(table: Table) -> dict[str, Series]:
    """For each model, its regimes."""
    rows = sorted(
        (row for row in table.ranked if row.spec.label_time), key=lambda row: row.spec.label_time or 0
    )
    return {
        system: grouped(sorted(own, key=regime_order), lambda row: row.regime)
        for system, own in grouped(rows, lambda row: row.system).items()
    }


def by_share(table: Table) -> Series:
    rows = sorted(
        (row for row in table.ranked if not row.spec.label_time), key=lambda row: row.spec.train_share
    )
    series = grouped(rows, lambda row: f"{row.system}: {row.regime}" if row.spec.regime else row.system)
    return {name: own for name, own in series.items() if own[0].spec.train_share < 1}


def label_times(table: Table) -> Iterator[Block]:
    found = by_time(table)
    for system, regimes in found.items():
        yield Paragraph(
            f"{system} at equal effort: {metric_name(table.rank_by)}, by a person's time to label."
        )
        yield _grid(table, "Labels", regimes, lambda row: duration_text(row.spec.label_time or 0))
        rows = sorted(
            (row for own in regimes.values() for row in own), key=lambda row: row.spec.label_time or 0
        )
        yield Bullets(
            [_winner(table, alike) for alike in grouped(rows, lambda row: row.spec.label_time).values()]
        )
    if found:
        yield Bullets(
            definitions([row for regimes in found.values() for own in regimes.values() for row in own])
        )


def shares(table: Table) -> Iterator[Block]:
    if series := by_share(table):
        yield Paragraph(f"Would more data help? {metric_name(table.rank_by)} by share of the training clips:")
        yield _grid(table, "Model", series, lambda row: f"{100 * row.spec.train_share:g}%")
        yield Bullets([_last_step(table, name, *rows[-2:]) for name, rows in series.items() if rows[1:]])


def _grid(table: Table, kind: str, series: Series, column: Callable[[Row], str]) -> Tabular:
    rows = sorted(
        (row for own in series.values() for row in own),
        key=lambda row: (row.spec.label_time or 0, row.spec.train_share),
    )
    lines = []
    for name, own in series.items():
        scores = {column(row): interval(row.estimates[table.rank_by], mark=row.marks) for row in own}
        lines.append({kind: name, **scores, "Clips": " / ".join(f"{row.training_clips:,}" for row in own)})
    return tabular(lines, [kind, *unique(map(column, rows)), "Clips"])  # type: ignore[arg-type]


def _winner(table: Table, rows: Sequence[Row]) -> str:
    rows = sorted(rows, key=table.rows.index)
    when, best = f"With {duration_text(rows[0].spec.label_time or 0)}", rows[0].regime
    if unfinished := [row.regime for row in rows if row.is_unfinished]:
        return f"{when} there is no verdict, as training had not finished for {in_words(unfinished)}."
    if not rows[1:]:
        return f"{when}, only {best} was tried."
    beaten = rank([row.estimates[table.rank_by] for row in rows], table.lower_is_better).beats[0]
    level, behind = (
        [row.regime for row, lost in zip(rows[1:], beaten[1:], strict=True) if lost == side]
        for side in (0, 1)
    )
    if not level:
        return f"{when}, {best} wins."
    if not behind:
        return f"{when}, {best} scores best, but no regime can be told apart from it."
    return (
        f"{when}, {best} scores best and beats {in_words(behind)}, but cannot be told from {in_words(level)}."
    )


def _last_step(table: Table, name: str, less: Row, more: Row) -> str:
    step = f"{name}, from {100 * less.spec.train_share:g}% to {100 * more.spec.train_share:g}%"
    if less.is_unfinished or more.is_unfinished:
        return f"{step}: no verdict, as training had not finished."
    gap = difference(more.estimates[table.rank_by], less.estimates[table.rank_by])
    helps = gap.p < ALPHA and (gap.mean < 0) == table.lower_is_better
    verdict = "More data should still help" if helps else "No gain can be shown"
    return f"{step}: {gap.mean:+.3f} ({format_difference_interval(gap)}). {verdict}."
