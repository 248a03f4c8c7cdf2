"""Results, on standard output."""

import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any, TextIO

from typer.core import TyperCommand

_results: list[TextIO] = []  # the real standard output, while a command runs


class Command(TyperCommand):
    """What a plugin or a library prints goes to standard error, and so cannot spoil a result."""

    def invoke(self, ctx: Any) -> Any:
        _results[:] = [sys.stdout]
        with redirect_stdout(sys.stderr):
            return super().invoke(ctx)


def show(text: object = "", end: str = "\n") -> None:
    print(text, end=end, file=_results[0])


def print_json(value: object) -> None:
    show(json.dumps(value, indent=1, allow_nan=False))


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    from tabulate import tabulate

    from bench.report.document import plain

    def cell(value: object) -> str:
        return f"{value:.4g}" if isinstance(value, float) else plain("" if value is None else str(value))

    cells = [{key: cell(value) for key, value in row.items()} for row in rows]
    show(tabulate(cells, headers="keys", disable_numparse=True))
