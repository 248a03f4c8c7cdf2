"""The command line. It parses and prints; each command imports what it needs only when it runs."""

import gc
import sys
from io import TextIOWrapper

import typer

from bench.cli import boards, cache, data, decisions, predict, run, score
from bench.cli.printing import Command
from bench.errors import InputError, RunError

app = typer.Typer(
    help="Train sound recognition models side by side, and write a leaderboard that you can defend.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run.run)
app.command()(boards.leaderboard)
app.command()(boards.compare)
app.command()(decisions.inspect)
app.command()(decisions.fit)
app.command()(predict.predict)
app.command()(decisions.export)
app.command()(score.score)
app.command()(score.submit)
app.command("list")(boards.list_all)
app.command()(boards.forget)
app.command()(boards.ui)
app.add_typer(data.app, name="data")
app.add_typer(cache.app, name="cache")
for group in (app, data.app, cache.app):
    for command in group.registered_commands:
        command.cls = Command


def main() -> None:
    gc.set_threshold(200_000)  # imports make that many lasting objects, and each collection walks them
    if isinstance(sys.stdout, TextIOWrapper):  # tables are UTF-8, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        app(prog_name="bench")
    except (InputError, RunError, OSError) as error:
        from bench.console import note

        cause = (
            f"{error.filename}: {error.strerror}." if isinstance(error, OSError) and error.filename else error
        )
        note(f"Error: {cause}")
        sys.exit(2 if isinstance(error, InputError) else 1)
