"""Boards in each output format."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from bench.board.board import Board
from bench.board.row import pairs, unique
from bench.data.labels.writing import table_text
from bench.errors import unknown
from bench.report.document import Picture, plain
from bench.report.formats.latex import to_latex, to_latex_tables
from bench.report.formats.markdown import to_markdown
from bench.report.formats.terminal import to_text
from bench.report.formats.webpage import to_html
from bench.report.layout import bare_tables, brief, page
from bench.report.plots.canvas import png_bytes

FORMATS = ("md", "json", "csv", "latex", "latex-table", "html", "text")
_FIRST_COLUMNS = ("dataset", "model", "weights", "labels", "split", "protocol", "runs", "rank", "reference")


def render(boards: Sequence[Board], format: str) -> str:
    """The boards as one text, which ends with a newline."""
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if format == "text":
        return to_text([block for board in boards for block in brief(board)])
    if format == "latex-table":
        return to_latex_tables([table for board in boards for table in bare_tables(board)])
    if format in ("json", "csv"):
        rows = [row for board in boards for row in board.rows()]
        return json.dumps(rows, indent=1, allow_nan=False) + "\n" if format == "json" else _to_csv(rows)
    blocks = [block for board in boards for block in page(board)]
    writers: dict[str, Callable[..., str]] = {"md": to_markdown, "latex": to_latex}
    return to_html(blocks, draw) if format == "html" else writers[format](blocks)


def draw(picture: Picture) -> bytes:
    return png_bytes(picture.draw(**picture.data))


def _to_csv(rows: list[dict[str, Any]]) -> str:
    scores = [_score_columns(row["metrics"]) for row in rows]
    facts = [_fact_columns(row) for row in rows]
    header = unique([*_FIRST_COLUMNS, *(name for line in scores + facts for name in line)])
    lines = [score | fact for score, fact in zip(scores, facts, strict=True)]
    return table_text([header, *([_csv_cell(line.get(name)) for name in header] for line in lines)])


def _score_columns(metrics: dict[str, dict[str, float | None]]) -> dict[str, Any]:
    return {
        name if part == "mean" else f"{name}_{part}": value
        for name, estimate in metrics.items()
        for part, value in estimate.items()
    }


def _fact_columns(row: dict[str, Any]) -> dict[str, Any]:
    facts = {key: value for key, value in row.items() if key not in ("metrics", "cost")}
    facts["settings"] = pairs(row.get("settings", {}))
    facts["scoring"] = pairs(row.get("scoring") or {})
    facts["failed"] = unique(failure["cause"] for failure in row.get("failed", []))
    return facts | (row.get("cost") or {})


def _csv_cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        value = " ".join(map(str, value))
    return plain(value) if isinstance(value, str) else value
