"""A document as plain text for a terminal."""

from collections.abc import Sequence
from textwrap import fill

from rich.box import Box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table

from bench.report.document import Block, Bullets, Code, Heading, Paragraph, Picture, Sound, Tabular, plain

WIDTH = 110
_RULED = Box("    \n" * 2 + " -  \n" + "    \n" * 5, ascii=True)  # a rule under the header alone


def to_text(blocks: Sequence[Block]) -> str:
    return "\n\n".join(filter(None, map(_block, blocks))) + "\n"


def _block(block: Block) -> str:
    match block:
        case Heading(text, _) | Paragraph(text):
            return _fill(text)
        case Bullets(items):
            return "\n".join(_fill(f"- {item}", "  ") for item in items)
        case Code(lines):
            return "\n".join(f"    {plain(line)}" for line in lines)
        case Picture() | Sound():
            return ""
        case Tabular():
            return _table(block)


def _fill(text: str, indent: str = "") -> str:
    return fill(plain(text), WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def _table(block: Tabular) -> str:
    """Text columns wrap until the table fits. Numbers and single words stay whole."""
    table = Table(box=_RULED, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    rows = [[plain(cell.text) for cell in row] for row in block.rows]
    for name, cells, numeric in zip(
        map(plain, block.header), zip(*rows, strict=True), block.numeric, strict=True
    ):
        whole = [*name.split(), *(cells if numeric else " ".join(cells).split())]
        least = max(map(cell_len, whole), default=1)
        table.add_column(
            name, justify="right" if numeric else "left", min_width=least, width=least if numeric else None
        )
    for row in rows:
        table.add_row(*row)
    width = max(WIDTH, sum((column.min_width or 0) + 2 for column in table.columns))
    console = Console(width=width, markup=False, emoji=False, highlight=False, legacy_windows=False)
    lines = console.render_lines(table, pad=False)
    return "\n".join("".join(part.text for part in line).rstrip() for line in lines)
