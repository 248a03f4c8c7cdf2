"""The index page, which lists every board from what each remembers."""

from collections.abc import Iterator
from pathlib import Path

from bench.board.board import Board
from bench.board.state import STATE_FILE, State
from bench.board.table import Table
from bench.report.cells import interval, metric_name
from bench.report.document import Block, Cell, Heading, Line, Paragraph, tabular
from bench.report.formats.markdown import to_markdown
from bench.report.formats.webpage import to_html
from bench.report.own_files import place_for

_COLUMNS = ("Top row", "Score", "Caveat", "Data", "Main table")
_SIGNATURE = "<!-- soundbench rewrites this index whenever it publishes a board. -->\n"


def state_of(board: Board, plots: dict[str, str], history: State) -> State:
    runs = {record.id for table in board.tables for row in table.rows for record in row.tried}
    kept = {"card": None if board.tables else board.card, "listing": _listing(board), "runs": len(runs)}
    return State.parse(
        {"dataset": board.dataset, "rank_by": board.rank_by, "plots": plots, **kept}
        | history.model_dump(include={"current", "versions", "label_digests", "preferred_runs"})
        | {"signed": True}
    )


def index_pages(boards: Path) -> Iterator[tuple[Path, str]]:
    """The index in Markdown and as the site's front page. Someone else's page is never their place."""
    states = {path.parent.name: State.read(path.parent) for path in sorted(boards.glob(f"*/{STATE_FILE}"))}

    def blocks(suffix: str) -> list[Block]:
        lines: list[Line] = [
            {"Board": Cell(state.dataset, link=place_for(boards / f"{name}.{suffix}").name)}
            | {key: state.listing.get(key, "") for key in _COLUMNS}
            | {"Runs": Cell(f"{state.runs:,}", state.runs)}
            for name, state in states.items()
            if state.dataset
        ]
        about = (
            "Each board is here as Markdown, HTML, JSON, CSV and LaTeX. Its folder holds its plots and the "
            "run records that it is built from."
        )
        return [Heading("Leaderboards", 1), tabular(lines), Paragraph(about)]

    pages = {
        ("README.md", "index.md"): to_markdown(blocks("md")),
        ("index.html",): to_html(blocks("html"), lambda _: b""),
    }
    for names, text in pages.items():
        free = (
            path
            for name in names
            if not (path := boards / name).exists()
            or path.read_bytes().startswith(_SIGNATURE.strip().encode())
        )
        if place := next(free, None):
            yield place, _SIGNATURE + text
    if not (
        plain_site := boards / ".nojekyll"
    ).exists():  # or GitHub Pages would build it, and drop some names
        yield plain_site, ""


def _listing(board: Board) -> dict[str, str]:
    data = board.card.title + " (synthetic)" * board.card.synthetic
    if not board.tables or not board.tables[0].ranked:
        status = "published figures alone" if board.card.published else "no finished run"
        return {"Data": data, "Main table": status, "Top row": "", "Score": "", "Caveat": ""}
    table = board.tables[0]
    best = table.ranked[0]
    tied = sum(not table.beats(best, row) for row in table.leading[1:])
    return {
        "Data": data,
        "Main table": table.title,
        "Top row": best.name + f", tied with {tied} more" * bool(tied) + ", provisional" * table.provisional,
        "Score": f"{metric_name(table.rank_by)} {interval(best.estimates[table.rank_by]).text}",
        "Caveat": _caveat(table),
    }


def _caveat(table: Table) -> str:
    best, grouping = table.ranked[0], {"none": "ungrouped", "sound": "groups guessed from the sound"}
    leak = f"{table.leaked:,} test clips leak" if table.leaked else grouping.get(table.data.grouping, "")
    others = {
        f"pretraining may hold the {best.first.overlap_part} clips": bool(best.first.overlap),
        "still improving": best.still_improving,
        "shortened to fit a budget": bool(best.first.budget),
    }
    return ", ".join(filter(None, [leak, *(text for text, holds in others.items() if holds)]))
