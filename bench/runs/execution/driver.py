"""Running grids. The driver alone writes records."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import NamedTuple

from filelock import Timeout

from bench.console import note, note_once
from bench.data.splitting.splits import Split
from bench.errors import InputError
from bench.files import lock, remove
from bench.records.record import Record, leak_text, seen_text
from bench.records.workspace import Workspace
from bench.runs.execution.agenda import Agenda, Entry, entries, in_order
from bench.runs.execution.machine import Machine
from bench.runs.execution.progress import GridProgress, clock
from bench.runs.execution.reuse import finished_run, reuse
from bench.runs.job import CHECKPOINT_FILE, Message, Pool, Stopped
from bench.runs.planning.grid import Grid, Planned
from bench.tasks import TASKS

_ONE_GROUP = (
    "The test clips of {} are all of one group, so every interval will be 0 to 1. Use --splits folds."
)


class Hooks(NamedTuple):
    show: Callable[[Record, Path, bool], None]  # hears of each state of a run, and whether it was interrupted
    row_done: Callable[[], None]


def introduce(grid: Grid, pending: Sequence[Entry], reused: int) -> None:
    """What a user should know before the wait."""
    note(
        f"{grid.corpus.name}: {len(grid.corpus.clips):,} clips. Runs: {len(pending):,} to do, {reused:,} "
        "reused."
    )
    records, by_split = (
        [entry.record for entry in pending],
        {r.record.spec.split.name: r.record.data for r in grid.runs},
    )
    texts = [
        "\n".join(grid.corpus.account),
        *grid.notes,
        *(text for each in records for text in each.data.notes),
    ]
    texts += [f"Split {name}. {leak_text([data])}" for name, data in by_split.items() if data.leaked]
    texts += [f"{each.spec.title()} {seen_text(each.seen)}" for each in records if each.seen]
    texts += [f"{each.spec.model.name}: {each.describe_overlap()}" for each in records if each.overlap]
    texts += [_ONE_GROUP.format(split.name) for split in grid.prepared.splits if _has_one_group(grid, split)]
    if any(entry.leaders for entry in pending):
        texts.append(
            "The first seed tries every learning rate, and the others take the one that validates best."
        )
    for text in dict.fromkeys(texts):
        note(text)


def _has_one_group(grid: Grid, split: Split) -> bool:
    """Among its test clips, unless they are pooled with the other folds'."""
    is_pooled = split.folds is not None and len(grid.prepared.splits) >= grid.runs[0].record.spec.split.folds
    return not is_pooled and grid.corpus.clips["recording"].iloc[split.test].nunique() < 2


def what_is_left(grid: Grid, workspace: Workspace) -> tuple[list[Entry], list[Entry], dict[str, Record]]:
    """All the entries, those still to do, and the finished runs by id."""
    done = {run.record.id: found for run in grid.runs if (found := reuse(workspace, run))}
    every = entries(grid.runs, done.get)
    return every, [entry for entry in every if len(entry.choices) > 1 or entry.record.id not in done], done


def run_grid(
    grid: Grid, workspace: Workspace, machine: Machine, hooks: Hooks, quietly: bool = False
) -> dict[str, str]:
    """Run what is not finished yet. Returns the cause of each failure, by run."""
    every, pending, done = what_is_left(grid, workspace)
    if not quietly:
        introduce(grid, pending, len(every) - len(pending))
    if not pending:
        return {}
    pool, seconds = machine.ready_for(every, pending)
    progress = GridProgress({entry.record.id: entry.kind for entry in pending}, pool.slots, machine.advice)
    progress.expect(seconds)
    return _Driver(workspace, pool, hooks, progress, done).run(Agenda(in_order(pending, seconds)))


class _Driver:
    def __init__(
        self, workspace: Workspace, pool: Pool, hooks: Hooks, progress: GridProgress, done: dict[str, Record]
    ) -> None:
        self.workspace, self.pool, self.hooks, self.progress, self.done = (
            workspace,
            pool,
            hooks,
            progress,
            done,
        )
        self.failures: dict[str, str] = {}
        self.stopping = Event()

    def run(self, agenda: Agenda) -> dict[str, str]:
        with self.progress.display, ThreadPoolExecutor(self.pool.slots) as threads:
            try:
                for thread in as_completed(
                    [threads.submit(self._work, agenda) for _ in range(self.pool.slots)]
                ):
                    thread.result()
            except BaseException as error:
                self.stopping.set()
                agenda.clear()
                self.pool.close()
                raise KeyboardInterrupt if isinstance(error, Stopped) else error from None
        return self.failures

    def _work(self, agenda: Agenda) -> None:
        while entry := agenda.take():
            if not (run := entry.chosen(self.done.get)):
                self.progress.finish(entry.record.id, f"{entry.record.spec.title()}: no learning rate worked")
            elif not self._claim(entry, run):
                note_once("Another command is at work on some of these runs.")
                agenda.put_off(entry)
                continue
            if agenda.end(entry):
                self.hooks.row_done()

    def _claim(self, entry: Entry, run: Planned) -> bool:
        """Do a run under its lock. False if another process has it. The second try waits for it."""
        record, slot = run.record, entry.record.id
        folder = self.workspace.run_folder(record.spec.dataset, record.id)
        while not self.stopping.is_set():
            try:
                with lock(folder).acquire(timeout=0.5 if entry.is_held else 0):
                    if stored := finished_run(self.workspace, record.spec.dataset, record.id):
                        how = "reused" if record.id in self.done else "done by another command"
                        self.done[record.id] = stored.record
                        self.progress.finish(slot, f"{record.spec.title()}: {how}")
                    else:
                        self._do(slot, run, folder)
                return True
            except Timeout:
                if not entry.is_held:
                    return False
            except (OSError, InputError) as error:  # a full disk, most often
                self._failed(slot, record, f"Its record could not be written: {error}")
                return True
        return True

    def _do(self, slot: str, run: Planned, folder: Path) -> None:
        record, title = run.record.model_copy(update={"started": time.time()}), run.record.spec.title()
        if (folder / CHECKPOINT_FILE).exists() and (before := self.workspace.read_run(folder)):
            record = record.model_copy(
                update={"curves": before.record.curves, "started": before.record.started}
            )
        self._save(record, folder)
        last = Message(error=record.error)
        if not record.error:
            try:
                with closing(self.pool.run(replace(run.job, per_gpu=self.pool.per_gpu), folder)) as messages:
                    for last in messages:
                        if last.curves is not None:
                            record = record.model_copy(update={"curves": last.curves})
                            self._save(record, folder)
                        if last.encoded is not None:
                            self.progress.encoding(slot, title, last.encoded)
                        elif not last.is_last:
                            self.progress.advance(slot, title, last.done, _state(record))
            except (Stopped, OSError):
                self.hooks.show(record, folder, True)
                raise
        record = record.model_copy(update={"ended": time.time()})
        if last.outcome is None:
            self._save(record.model_copy(update={"status": "failed", "error": last.error}), folder)
            self._failed(slot, record, last.error)
            return
        self.done[record.id] = record.model_copy(update={"status": "finished", "outcome": last.outcome})
        self._save(self.done[record.id], folder)
        for leftover in [folder / CHECKPOINT_FILE, folder / "traceback.txt", *folder.glob(".partial-*")]:
            remove(leftover)
        metric = TASKS[record.spec.task].headline
        took = clock(last.outcome.cost.training_seconds if last.outcome.cost else 0)
        score = (
            "" if record.spec.fitted_from else f"validation {metric} {last.outcome.validation[metric]:.3f}, "
        )
        self.progress.finish(slot, f"{title}: {score}{took} ({record.id})")

    def _save(self, record: Record, folder: Path) -> None:
        record.write(folder)
        self.hooks.show(record, folder, False)

    def _failed(self, slot: str, record: Record, cause: str) -> None:
        self.failures[f"{record.spec.title()} ({record.id})"] = cause
        self.progress.finish(slot, f"{record.spec.title()} failed: {cause}")


def _state(record: Record) -> str:
    if not record.curves or record.spec.fitted_from:
        return ""
    metric, point = TASKS[record.spec.task].headline, record.curves[-1]
    return f"epoch {point['epoch']:.0f}, validation {metric} {point[f'val_{metric}']:.3f}"
