"""Writes a board into `leaderboards/`, beside the records that rebuild it."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench.board.board import Board, build_board
from bench.board.state import STATE_FILE, State
from bench.board.versions import update_history
from bench.console import note
from bench.files import digest, lock, slug, write_if_changed
from bench.plugins.dataset import Card
from bench.records.record import Record
from bench.records.workspace import Workspace, distinct, restore_corrupt_runs
from bench.report.document import Picture
from bench.report.formats.latex import to_latex
from bench.report.formats.markdown import to_markdown
from bench.report.formats.render import draw, render
from bench.report.formats.webpage import to_html
from bench.report.index import index_pages, state_of
from bench.report.layout import page
from bench.report.own_files import is_ours, place_for
from bench.report.plots.canvas import STYLE

_OTHER_FORMATS = {"md": "Markdown", "csv": "CSV", "json": "JSON", "tex": "LaTeX"}


def write_board(
    workspace: Workspace,
    dataset: str,
    rank_by: str | None = None,
    others: Sequence[Workspace] = (),
    card: Card | None = None,
    planned: Sequence[Record] = (),
    label_digest: str = "",
) -> Board:
    """Rewrite a data set's board from the runs of `workspace` and of `others`, and return it.

    `planned` holds the records of a command that has just read the data, whose version becomes current.
    `label_digest` is that data's `Corpus.label_digest`.
    """
    name = slug(dataset)
    folder = workspace.boards / name
    # The lock lives in runs/, so that leaderboards/ holds nothing but what is committed.
    with lock(workspace.runs / "leaderboards"):
        before = State.read(folder)
        if not before.dataset and (folder / STATE_FILE).exists():
            (folder / STATE_FILE).replace(aside := folder / f"board.unreadable-{time.time_ns()}.json")
            note(f"{folder / STATE_FILE} could not be read. It is now {aside.name}.")
        stored = distinct([run for source in (workspace, *others) for run in source.records(dataset)])
        restore_corrupt_runs([run for run in stored if workspace.ran(run.folder)])
        state = update_history(before, planned, [run.record for run in stored], label_digest)
        board = build_board(
            before.dataset or dataset,
            stored,
            rank_by or before.rank_by,
            card or before.card,
            workspace.experiments(dataset),
            state,
        )
        for run in stored:
            run.copy_to(workspace.copy_folder(dataset, run.record.id))
        blocks = [
            _placed(block, folder, before) if isinstance(block, Picture) else block for block in page(board)
        ]
        plots = _draw([block for block in blocks if isinstance(block, Picture)], folder, before)
        places = {
            suffix: place_for(workspace.boards / f"{name}.{suffix}") for suffix in (*_OTHER_FORMATS, "html")
        }
        links = {"All boards": "index.html"} | {
            text: places[suffix].name for suffix, text in _OTHER_FORMATS.items()
        }
        texts = {
            "md": to_markdown(blocks),
            "json": render([board], "json"),
            "csv": render([board], "csv"),
            "tex": to_latex(blocks),
            "html": to_html(blocks, lambda picture: (folder / picture.name).read_bytes(), links),
        }
        for suffix, text in texts.items():
            write_if_changed(places[suffix], text.encode())
        write_if_changed(
            folder / STATE_FILE, f"{state_of(board, plots, state).model_dump_json(indent=1)}\n".encode()
        )
        for path, text in index_pages(workspace.boards):
            write_if_changed(path, text.encode())
    return board


def _placed(picture: Picture, folder: Path, before: State) -> Picture:
    path = folder / picture.name
    return picture if _is_our_plot(path, before) else replace(picture, name=place_for(path).name)


def _is_our_plot(path: Path, before: State) -> bool:
    return is_ours(path) if before.signed or not before.dataset else path.name in before.plots


def _draw(pictures: list[Picture], folder: Path, before: State) -> dict[str, str]:
    """Draw the plots that changed or are missing, and remove those that the board no longer has."""
    digests = {picture.name: digest([STYLE, picture.data]) for picture in pictures}
    for picture in pictures:
        if before.plots.get(picture.name) != digests[picture.name] or not is_ours(folder / picture.name):
            write_if_changed(folder / picture.name, draw(picture))
    for path in folder.glob("*.png"):
        if path.name in before.plots and path.name not in digests and _is_our_plot(path, before):
            path.unlink()
    return digests
