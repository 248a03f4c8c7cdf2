"""`bench run`."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from bench.cli.options import takes
from bench.cli.printing import print_table, show
from bench.runs.settings import Settings


@takes(Settings)
def run(
    experiment: Annotated[
        Path | None, typer.Argument(help="A TOML file of these settings; flags win.")
    ] = None,
    **given: Any,
) -> None:
    """Train a grid of models, track it in MLflow and write its leaderboard."""
    from bench.runs.execution.process import start_early

    started, settings = time.monotonic(), Settings.gather(experiment, given)
    if not (settings.ray or settings.dry_run):
        start_early()
    from bench import api, report
    from bench.console import note

    if settings.dry_run or settings.forecast:
        planned, verdict = api.planned_runs(settings)
        unused = {"portion"} if not any(row["portion"] for row in planned) else set()
        print_table([{key: value for key, value in row.items() if key not in unused} for row in planned])
        if settings.forecast:
            note(verdict)
            if failing := sum(row["seconds"] is None and row["state"] != "finished" for row in planned):
                note(f"{failing} of the runs would fail, and are not in that sum.")
                raise typer.Exit(1)
        return
    board, failures, run_ids = api.run_and_write(settings, started)
    show(report.render([board.with_tables_of(run_ids)], "text"), end="")
    note(f"The board is in {settings.workspace / 'leaderboards' / board.dataset}.md")
    if failures:
        note(f"{len(failures)} of the runs failed.")
        raise typer.Exit(1)
