"""The figures that papers print for a data set, beside ours and never ranked."""

from collections.abc import Iterator

from bench.board.board import Board
from bench.board.row import Row, unique
from bench.plugins.dataset import Published
from bench.report.cells import metric_name, metric_title, number, rate_text
from bench.report.document import Block, Heading, Line, Paragraph, tabular
from bench.report.sections.sweeps import published_sweep, rate_table, trials


def published_figures(board: Board, compact: bool = False) -> Iterator[Block]:
    figures = board.card.published
    if not figures:
        return
    sweep = published_sweep(board)
    listed = [figure for figure in figures if figure not in sweep]
    yield Heading("Published figures", 2)
    source = f" Source: {board.card.published_in}" if board.card.published_in else ""
    yield Paragraph(f"As published, under their authors' own splits and habits, and never ranked.{source}")
    if listed:
        header = ["Model", "Labels", "Split", "Pretraining", "Learning rate", "Budget"]
        header += unique(f"Published {metric_name(metric)}" for figure in listed for metric in figure.metrics)
        lines = [_line(board, figure, compact) | _ours(board, figure) for figure in listed]
        yield tabular(lines, header)
    if sweep:
        where = ", ".join(unique(figure.where for figure in sweep))
        if trials(board):
            yield Paragraph(f"The published figures of {where} stand beside ours, above.")
        else:
            yield Paragraph(
                f"{metric_title(board.card.peak_metrics[0])} by train:test ratio and learning rate "
                f"({where}), the best learning rate starred:"
            )
            yield rate_table(board, [])
    by_class = [figure for figure in figures if figure.class_f1]
    if by_class and not compact:
        yield Paragraph("Published F1 by class:")
        yield tabular(
            [
                {"Class": name, **{f"{f.model}: {f.labels}": number(f.class_f1.get(name)) for f in by_class}}
                for name in unique(name for figure in by_class for name in figure.class_f1)
            ]
        )


def _line(board: Board, figure: Published, compact: bool) -> Line:
    return {
        "Model": figure.model,
        "Labels": figure.labels if any(f.labels != "strong" for f in board.card.published) else "",
        "Split": figure.split,
        "Pretraining": figure.weights,
        "Learning rate": rate_text(figure.lr) if figure.lr else "",
        "Budget": figure.budget,
        **{f"Published {metric_name(metric)}": number(score) for metric, score in figure.metrics.items()},
        "Where": "" if compact else figure.where,
    }


def _ours(board: Board, figure: Published) -> Line:
    """Our score for the same model, labels and split. Only the paper protocol repeats the paper."""
    same: list[Row] = [
        row
        for table in board.tables
        if (table.key.protocol, table.key.split) == ("paper", figure.split)
        for row in table.scored
        if not row.version.is_outdated
        if (row.model, row.spec.labels) == (figure.model, figure.labels)
    ]
    # Where a model has several rows, the one nearest to the paper's own settings stands for it.
    row = min(same, key=lambda row: len(row.first.changed), default=None)
    found = row.estimates if row else {}
    return {f"Our {metric_name(m)}": number(found[m].mean) for m in figure.metrics if m in found}
