"""The order of a board's page, written once for every format."""

import shlex
from collections.abc import Callable, Iterator

from bench.board.board import Board
from bench.board.inspection import Inspection
from bench.board.row import unique
from bench.board.table import Table
from bench.report.document import Block, Bullets, Code, Heading, Paragraph, Tabular
from bench.report.plots import pictures
from bench.report.sections import classes, notes, portions, ranking, regimes
from bench.report.sections.answer import answer
from bench.report.sections.inspection import inspection
from bench.report.sections.published import published_figures
from bench.report.sections.reproduce import commands
from bench.report.sections.sweeps import paper_tables

_MOST_PLOTTED_TABLES = 4
_SYNTHETIC = "This data is synthetic: its scores say little about real recordings."


def page(board: Board) -> list[Block]:
    blocks = list(_opening(board))
    for index, table in enumerate(board.tables):
        is_plotted = index < _MOST_PLOTTED_TABLES
        blocks += [Heading(table.title, 2), Paragraph(answer(table)), ranking.ranking(table)]
        blocks += [Paragraph(notes.summary(table)), Bullets(ranking.failures(table) + notes.caveats(table))]
        blocks += [*_questions(table), *(pictures.portions(board, table) if is_plotted else ())]
        blocks += pictures.scores(board, table) if is_plotted else ()
    blocks += [*paper_tables(board), *pictures.curves(board), *published_figures(board)]
    for table in board.tables:
        if table.scored:
            blocks += _details(board, table)
    return _filled([*blocks, *_closing(board)])


def brief(board: Board) -> list[Block]:
    """The rankings and their caveats, for a terminal."""
    blocks = list(_opening(board))
    said: list[str] = []
    for table in board.tables:
        blocks += [Paragraph(f"{table.title}. {answer(table)}"), ranking.ranking(table, compact=True)]
        fresh = [caveat for caveat in notes.caveats(table) if caveat not in said]
        blocks += [
            Paragraph(notes.summary(table)),
            Bullets(ranking.failures(table) + fresh + notes.long_settings(table, with_trials=False)),
            *_questions(table),
        ]
        said += fresh
    blocks += [*paper_tables(board), *published_figures(board, compact=True)]
    return _filled([*blocks, Bullets(board.card.notes)])


def bare_tables(board: Board) -> Iterator[tuple[Tabular, str]]:
    """Each ranking, and a caption that carries its caveats."""
    for table in board.tables:
        about = [
            f"{board.card.title}. {table.title}.",
            *[_SYNTHETIC] * board.card.synthetic,
            notes.summary(table),
        ]
        yield ranking.ranking(table), " ".join(about + notes.caveats(table))


def _opening(board: Board) -> Iterator[Block]:
    title = board.card.title
    yield Heading(
        title if board.dataset.lower() in title.lower().split() else f"{title} ({board.dataset})", 1
    )
    if board.card.synthetic:
        yield Paragraph(_SYNTHETIC)
    if not board.tables:
        alone = " This page shows published figures alone." if board.card.published else ""
        yield Paragraph(f"No runs yet.{alone}")


def _questions(table: Table) -> list[Block]:
    """What the table says of labels and of more data, where its rows differ in those."""
    return [*portions.label_times(table), *regimes.by_regime(table), *portions.shares(table)]


def _details(board: Board, table: Table) -> Iterator[Block]:
    yield Heading(f"Details: {table.title[0].lower()}{table.title[1:]}", 2)
    for name in table.task.sections:
        yield from _SECTIONS[name](board, table)
    yield Heading("Training budgets", 3)
    yield Paragraph(notes.sizes(table))
    yield notes.budgets(table)
    yield Bullets(notes.long_settings(table))


def _regimes_by_class(board: Board, table: Table) -> Iterator[Block]:
    yield from regimes.by_class(table)
    yield from pictures.classes(board, table) if table is board.tables[0] else ()


def _other_metrics(board: Board, table: Table) -> Iterator[Block]:
    yield Heading("Other metrics", 3)
    yield ranking.other_metrics(table)


def _cost(board: Board, table: Table) -> Iterator[Block]:
    if any(row.cost for row in table.scored):
        yield Heading("Cost", 3)
        yield Paragraph(
            "Multiply-adds (front end aside) and latency (front end included) are for one clip. Size is "
            "that of the exported file, or until there is one, of the weights. Training time is the mean of "
            "one run."
        )
        yield from ranking.costs(table)
        yield from pictures.cost(board, table) if table is board.tables[0] else ()


def _confusions(board: Board, table: Table) -> Iterator[Block]:
    if table is board.tables[0]:
        yield Heading("Confusion matrices", 3)
        yield from pictures.confusions(board, table)


def _mistakes(board: Board, table: Table) -> Iterator[Block]:
    if table is board.tables[0] and table.ranked:
        yield from inspection(
            Inspection(table, table.ranked[0], table.ranked[0].seeds[0][0], with_validation=False)
        )


_SECTIONS: dict[str, Callable[[Board, Table], Iterator[Block]]] = {
    "regimes by class": _regimes_by_class,
    "other metrics": _other_metrics,
    "classes": lambda _, table: classes.by_class(table),
    "cost": _cost,
    "mistakes": _mistakes,
    "confusions": _confusions,
}


def _closing(board: Board) -> Iterator[Block]:
    card = board.card
    records = [record for table in board.tables for row in table.rows for record in row.tried + row.failed]
    facts = [f"{name}: {text}" for name, text in (("Source", card.source), ("Licence", card.licence)) if text]
    if card.notes or facts:
        yield Heading("The data", 2)
        yield Bullets([*card.notes, *facts])
    if records:
        yield Heading("Methods", 2)
        yield Paragraph(notes.methods(board.tables))
    if lines := commands(board.tables):
        yield Heading("Reproduce", 2)
        yield Code(lines)
    if board.experiments:
        yield Heading("Experiment files", 2)
        yield Code([shlex.join(["bench", "run", path]) for path in board.experiments])
    cited = [card.citation, card.published_in, *sorted(record.model_citation for record in records)]
    if citations := unique(filter(None, cited)):
        yield Heading("Citations", 2)
        yield Bullets(citations)


def _filled(blocks: list[Block]) -> list[Block]:
    return [
        block
        for block in blocks
        if not (isinstance(block, Bullets) and not block.items)
        and not (isinstance(block, Paragraph) and not block.text)
        and not (isinstance(block, Tabular) and not block.rows)
    ]
