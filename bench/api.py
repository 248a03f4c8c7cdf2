"""The commands, from Python. docs/reference.md lists their settings."""

import time
from collections.abc import Sequence
from contextlib import closing, nullcontext
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from bench import report
from bench.board.board import Board, build_board
from bench.board.comparison import Comparison
from bench.board.pairing import compare_rows
from bench.board.resolver import PREVIOUS_SUFFIX, Resolver
from bench.board.state import State
from bench.console import note
from bench.errors import InputError, RunsFailed, listed, unknown
from bench.files import AnyPath
from bench.plugins.registry import Registry
from bench.records.record import Record
from bench.records.workspace import Workspace, distinct, restore_corrupt_runs
from bench.report.interim import InterimBoard
from bench.runs.settings import Settings

Rows = list[dict[str, Any]]


def run(experiment: AnyPath | None = None, **settings: Any) -> Rows:
    """Train a grid, and return its data set's board as rows. Keywords are `bench run`'s options.

    With `dry_run` or `forecast` the rows are the planned runs. Raises `InputError` for bad input, and
    `RunsFailed` once the other runs have finished.
    """
    gathered = Settings.gather(Path(experiment) if experiment else None, settings)
    if gathered.dry_run or gathered.forecast:
        return planned_runs(gathered)[0]
    board, failures, _ = run_and_write(gathered)
    if failures:
        raise RunsFailed(failures, board.rows())
    return board.rows()


def leaderboard(
    dataset: AnyPath | None = None,
    workspace: AnyPath = ".",
    rank_by: str | None = None,
    include: Sequence[AnyPath] = (),
    write: bool = False,
) -> Rows:
    """The rows of one board, or of all. `include` adds other workspaces; `write` rebuilds the files."""
    return [row for board in boards(dataset, workspace, rank_by, include, write) for row in board.rows()]


def compare(
    a: str, b: str, dataset: AnyPath | None = None, workspace: AnyPath = ".", metric: str | None = None
) -> dict[str, Any]:
    """The difference between two rows of a board, and the classes and clips where they disagree."""
    return comparison(a, b, dataset, workspace, metric).as_dict()


def comparison(a: str, b: str, dataset: AnyPath | None, workspace: AnyPath, metric: str | None) -> Comparison:
    here = Workspace(Path(workspace))
    return compare_rows(here, a, b, [board_name(dataset, [here])] if dataset else [], metric)


def forget(runs: list[str], workspace: AnyPath) -> None:
    from bench.tracking.store import LocalStore
    from bench.tracking.view import MlflowView

    here = Workspace(Path(workspace))
    local = LocalStore(here)
    local.prepare_database()  # raises for an unsupported schema before any run is deleted
    # A whole id needs no record, so a run that is unfinished or corrupt can be deleted too.
    resolver, known_ids = Resolver(here), {path.name for path in here.run_folders() + here.copy_folders()}
    run_ids = [
        name if name in known_ids else resolver.resolve_name(name, allow_prefix=False).select_only_run_id()
        for name in runs
    ]
    gone = here.forget(run_ids)
    note(f"Deleted {listed(sorted(run_id for _, run_id in gone), 20)}.")
    for dataset in {dataset for dataset, _ in gone}:
        report.write_board(here, dataset)
    for dataset, run_id in gone if local.database.exists() else ():
        MlflowView(local).forget(dataset, run_id)


class Ran(NamedTuple):
    board: Board
    failures: dict[str, str]  # the cause of each, by run
    run_ids: set[str]


def run_and_write(settings: Settings, started: float | None = None) -> Ran:
    """`started` is the `time.monotonic()` from which a budget counts."""
    started, registry = started or time.monotonic(), Registry(settings.plugin)
    workspace = Workspace(settings.workspace.absolute())
    from bench.runs.execution.machine import Machine
    from bench.tracking.tracker import Tracker

    with closing(Tracker(workspace, settings.tracking_uri, settings.mlflow_experiment, registry)) as tracker:
        with Machine(settings, registry, meanwhile=_load_what_comes_later) as machine:
            from bench.runs.execution.budget import Budget
            from bench.runs.execution.driver import Hooks, run_grid
            from bench.runs.planning.grid import plan

            grid = plan(settings, registry, machine.ask)
            name, ran = grid.corpus.name, {run.record.id for run in grid.runs}
            # This also raises for a record in a newer format, before any training.
            restore_corrupt_runs(workspace.records(name))
            grid.prepared.history.save()
            if grid.origin:
                grid.origin.claim(workspace, name)
            tracker.catch_up([workspace.run_folder(name, run_id) for run_id in ran])
            write = partial(
                report.write_board,
                workspace,
                name,
                settings.rank_by,
                planned=[run.record for run in grid.runs],
                label_digest=grid.corpus.label_digest,
            )
            ended = set()

            def show(record: Record, folder: Path, interrupted: bool) -> None:
                tracker.show(record, folder, interrupted)
                ended.update([record.id] if record.status != "running" else [])

            try:
                with closing(InterimBoard(write)) as interim:
                    hooks = Hooks(show, interim.refresh)
                    if settings.budget:
                        budget = Budget(grid, settings, registry, machine, started)
                        failures, ran = budget.run(hooks), budget.run_ids
                    else:
                        failures = run_grid(grid, workspace, machine, hooks)
            except KeyboardInterrupt:
                if ended:
                    write()
                    note(
                        "Stopped. The board has what was finished: "
                        f"{settings.workspace / 'leaderboards' / name}.md"
                    )
                raise
        board = write()
        if ended:
            _suggest_version_comparison(board, ran)
        return Ran(board, failures, ran)


def _suggest_version_comparison(board: Board, run_ids: set[str]) -> None:
    """Print the `bench compare` command if a model of `run_ids` also has an outdated row."""
    rows = [row for table in board.tables for row in table.scored]
    outdated_models = {row.model for row in rows if row.version.is_outdated}
    if models := sorted({row.model for row in rows if row.first.id in run_ids} & outdated_models):
        note(
            "The board has outdated rows. To compare with the previous version of the data: "
            f"bench compare {models[0]} {models[0]}{PREVIOUS_SUFFIX}"
        )


def _load_what_comes_later() -> None:
    """It takes over a second, which is best spent while a worker loads torch."""
    from bench.tracking.store import prepare_environment

    prepare_environment()
    for name in ("mlflow.store.tracking.sqlalchemy_store", "matplotlib.figure"):
        import_module(name)


def planned_runs(settings: Settings) -> tuple[Rows, str]:
    """The rows, and under `forecast` a sentence on their time."""
    from bench.runs.execution.budget import Budget
    from bench.runs.execution.forecast import planned_rows
    from bench.runs.execution.machine import Machine
    from bench.runs.execution.progress import clock
    from bench.runs.planning.grid import plan

    started, registry = time.monotonic(), Registry(settings.plugin)
    if settings.forecast and settings.ray:
        raise InputError("--forecast times this machine, so it does not go with --ray.")
    with Machine(settings, registry) if settings.forecast or settings.budget else nullcontext() as machine:
        grid = plan(settings, registry, machine.ask if machine else None)
        if machine and settings.budget:
            grid = Budget(grid, settings, registry, machine, started).preview()
        note("\n".join([*grid.corpus.account, *grid.notes]))
        timer = machine if settings.forecast else None
        rows, seconds = planned_rows(grid, Workspace(settings.workspace), timer)
        whole = f"One after another, the runs to do should take about {clock(seconds)}."
        return rows, f"{whole} {timer.advice(seconds)}".strip() if timer else ""


def boards(
    dataset: AnyPath | None, workspace: AnyPath, rank_by: str | None, include: Sequence[AnyPath], write: bool
) -> list[Board]:
    here, *others = workspaces = [Workspace(Path(path)) for path in (workspace, *include)]
    for other in others:
        if not other.datasets():
            raise InputError(f"There are no runs in the workspace {other.root.absolute()}.")
    known = sorted({name for each in workspaces for name in each.datasets()})
    names = [board_name(dataset, workspaces)] if dataset else known
    if not names:
        raise InputError(
            f"There are no runs in the workspace {here.root.absolute()}. `bench run` makes some."
        )
    built = []
    for name in names:
        stored = distinct([run for each in workspaces for run in each.records(name)])
        is_named = name in Registry().names("dataset")
        card = Registry().get("dataset", name).value.card if is_named and not stored else None
        if write:
            built.append(report.write_board(here, name, rank_by, others, card))
        else:
            state = State.read(here.boards / name)
            metric = rank_by or state.rank_by
            built.append(build_board(name, stored, metric, card, here.experiments(name), state))
    return built


def board_name(dataset: AnyPath, workspaces: Sequence[Workspace]) -> str:
    """A board's name, from that name or from the path of a user's set."""
    registry = Registry()
    known = {*registry.names("dataset"), *(name for each in workspaces for name in each.datasets())}
    if str(dataset) in known:
        return str(dataset)
    from bench.data.sources import own_name
    from bench.runs.board_names import board_of_path

    name = board_of_path(workspaces[0], Path(dataset)) or own_name(Path(dataset), registry)
    if name not in known:
        raise unknown("board", str(dataset), known)
    return name
