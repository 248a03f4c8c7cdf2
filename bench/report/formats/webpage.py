"""A document as one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

from bench.report.document import Block, Heading, Picture, plain

if TYPE_CHECKING:
    from jinja2 import Template


def to_html(
    blocks: Sequence[Block], png: Callable[[Picture], bytes], links: Mapping[str, str] | None = None
) -> str:
    """`links` are the files beside the page that its top line leads to, by their text."""
    titles = [block.text for block in blocks if isinstance(block, Heading) and block.level == 1]
    return _template().render(
        title=", ".join(titles),
        blocks=[(type(block).__name__, block) for block in blocks],
        links=links or {},
        png=png,
        inline=lambda content: b64encode(content).decode(),
    )


@cache
def _template() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("bench.report.formats"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: plain(value) if isinstance(value, str) else value,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("page.html")
