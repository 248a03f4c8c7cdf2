"""Commands that look at a workspace: its boards, its runs and its MLflow store."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bench.cli.options import Json, WorkspaceDir, takes, text
from bench.cli.printing import print_json, print_table, show
from bench.runs.settings import Settings

Board = Annotated[str | None, text("The data set's name.", "NAME")]


def leaderboard(
    dataset: Board = None,
    format: Annotated[
        str, typer.Option(help="md, json, csv, latex, latex-table, html or text.", metavar="NAME")
    ] = "md",
    rank_by: Annotated[str | None, text("The metric to rank by.", "METRIC")] = None,
    include: Annotated[list[Path] | None, text("Add another workspace's runs. Repeatable.", "DIR")] = None,
    write: Annotated[bool, typer.Option("--write", help="Also rebuild the files in leaderboards/.")] = False,
    workspace: WorkspaceDir = Path(),
) -> None:
    """Print a leaderboard, or all of them."""
    from bench import api, report

    show(report.render(api.boards(dataset, workspace, rank_by, include or (), write), format), end="")


def compare(
    a: Annotated[str, typer.Argument(help="A run id, or a row: MODEL, MODEL:METHOD or MODEL:REGIME.")],
    b: Annotated[str, typer.Argument(help="Another. MODEL@previous is on the previous version of the data.")],
    dataset: Board = None,
    metric: Annotated[str | None, text("Default: the board's.", "METRIC")] = None,
    json: Json = False,
    workspace: WorkspaceDir = Path(),
) -> None:
    """The difference between two rows, and the classes and clips where they disagree."""
    from bench import api, report

    found = api.comparison(a, b, dataset, workspace, metric)
    print_json(found.as_dict()) if json else show(report.comparison_text(found), end="")


@takes(Settings, "plugin")
def list_all(workspace: WorkspaceDir = Path(), **given: Any) -> None:
    """List the models, data sets, label regimes and runs."""
    from bench.console import note
    from bench.plugins.registry import Registry
    from bench.records.workspace import Workspace

    registry = Registry([Path(file) for file in given.get("plugin", ())])
    for cause in registry.broken.values():
        note(cause)
    show(f"Models:    {' '.join(registry.names('model'))}")
    show(f"Data sets: {' '.join(registry.names('dataset'))}")
    show(f"Regimes:   {' '.join(registry.names('regime'))}")
    here = Workspace(workspace)
    if records := [run.record for folder in here.run_folders() if (run := here.read_run(folder))]:
        show()
        named = [(r.id, r.spec.dataset, r.spec.title(), r.status) for r in records]
        print_table([dict(zip(("run", "dataset", "name", "status"), run, strict=True)) for run in named])


def forget(
    runs: Annotated[list[str], typer.Argument(help="Whole run ids, or names that match one run each.")],
    workspace: WorkspaceDir = Path(),
) -> None:
    """Delete runs and their weights, also from the boards and the workspace's MLflow store."""
    from bench import api

    api.forget(runs, workspace)


def ui(
    host: Annotated[
        str, typer.Option(help="The address to listen on; 0.0.0.0 in a container.", metavar="ADDRESS")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N")] = 5000,
    workspace: WorkspaceDir = Path(),
) -> None:
    """Start MLflow's UI on this workspace."""
    from bench.records.workspace import Workspace
    from bench.tracking.ui import serve

    serve(Workspace(workspace), host, port)
