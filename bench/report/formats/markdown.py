"""A document as GitHub's Markdown."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from bench.report.document import (
    Block,
    Bullets,
    Cell,
    Code,
    Heading,
    Paragraph,
    Picture,
    Sound,
    Tabular,
    plain,
)

# An underscore inside a word is no markup, and reads better left alone.
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")
_LIST_START = re.compile(r"^(\d*)((?<=\d)[.)](?= |$)|(?<!\d)[-+=])")


def to_markdown(blocks: Sequence[Block]) -> str:
    return "\n\n".join(map(_block, blocks)) + "\n"


def _escape(text: str) -> str:
    text = plain(text).strip().replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKUP.sub(r"\\\g<0>", text)


def _line(text: str) -> str:
    return _LIST_START.sub(r"\1\\\2", _escape(text))


def _cell(cell: Cell) -> str:
    text = _escape(cell.text)
    text = f"[{text}]({quote(cell.link)})" if cell.link else text
    return f"**{text}**" if cell.bold else text


def _block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {_escape(text)}"
        case Paragraph(text):
            return _line(text)
        case Bullets(items):
            return "\n".join(f"- {_line(item)}" for item in items)
        case Code(lines):
            code = "\n".join(map(plain, lines))
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
            return f"{fence}sh\n{code}\n{fence}"
        case Sound(caption):
            return _escape(caption)
        case Picture():
            return f"![{_escape(block.caption)}]({quote(block.path)})"
        case Tabular(header, rows):
            # Unpadded, so that one new row is one new line in a diff.
            rule = ["---:" if numeric else "---" for numeric in block.numeric]
            table = [list(map(_escape, header)), rule, *(list(map(_cell, row)) for row in rows)]
            return "\n".join(f"| {' | '.join(cells)} |" for cells in table)
