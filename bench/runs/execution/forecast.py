"""`--dry-run` and `--forecast`: a grid as rows, without training it."""

from math import ceil
from typing import Any

from bench.records.workspace import Workspace
from bench.runs.execution.agenda import Entry, entries
from bench.runs.execution.machine import Machine
from bench.runs.execution.reuse import finished_run
from bench.runs.planning.grid import Grid

TO_DO, IF_CHOSEN, FINISHED = "to do", "to do if its learning rate wins", "finished"


def planned_rows(
    grid: Grid, workspace: Workspace, machine: Machine | None = None
) -> tuple[list[dict[str, Any]], float]:
    """The rows; and with a machine to time them on, the seconds that those to do take one after another."""
    found = {run.record.id: finished_run(workspace, grid.corpus.name, run.record.id) for run in grid.runs}
    done = {run_id: stored.record for run_id, stored in found.items() if stored}
    every, rows, total = entries(grid.runs, done.get), [], 0.0
    expected = _expected(every, machine) if machine else {}
    for entry in every:
        seconds = expected.get(entry, 0.0)
        for run in entry.choices:
            state = FINISHED if run.record.id in done else IF_CHOSEN if len(entry.choices) > 1 else TO_DO
            fault = run.record.error or (seconds if isinstance(seconds, str) and state != FINISHED else "")
            rows.append({"run": run.record.id, **run.record.spec.outline(), "state": fault or state})
            if machine:
                rows[-1]["seconds"] = None if fault or isinstance(seconds, str) else ceil(seconds)
        total += (rows[-1].get("seconds") or 0) * (rows[-1]["state"] != FINISHED)
    return rows, total


def _expected(every: list[Entry], machine: Machine) -> dict[Entry, float | str]:
    """The seconds of each with a device to itself, or why it would fail. A kind's first has its encoding."""
    sound = [entry for entry in every if not entry.record.error]
    if sound:
        machine.compute_features([entry.choices[0] for entry in sound])
    firsts = {entry.kind: entry for entry in reversed(sound)}
    timed, expected = {kind: machine.timed(entry.choices[0]) for kind, entry in firsts.items()}, {}
    for entry in sound:
        first, pace, recipe = firsts[entry.kind], timed[entry.kind].pace, entry.record.spec.recipe
        scale = (
            1 if recipe.get("steps") else entry.record.data.sizes["train"] / first.record.data.sizes["train"]
        )
        found: float | str = (
            pace.seconds * scale + pace.encoding * (entry is first) if pace else timed[entry.kind].error
        )
        expected[entry] = found
    return expected
