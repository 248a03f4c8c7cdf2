"""`--budget`: a grid in a given time.

The models run from the cheapest to the dearest. Each is timed and given its settings just before it starts,
so it gets what the others have left, and an error in one forecast is made up by the next.
"""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bench.console import note
from bench.errors import InputError
from bench.files import digest, slug, write_text
from bench.plugins.registry import Registry
from bench.records.workspace import Workspace
from bench.runs.execution import sharing
from bench.runs.execution.agenda import Entry
from bench.runs.execution.driver import Hooks, introduce, run_grid, what_is_left
from bench.runs.execution.machine import Machine
from bench.runs.execution.progress import clock
from bench.runs.planning import shortening
from bench.runs.planning.grid import Grid, Planned, plan
from bench.runs.settings import Settings
from bench.tasks import TASKS
from bench.training.pace import Pace
from bench.values import Value, duration_text

CLOSING_SECONDS, CLOSING_SHARE = 2.5, 0.01  # for the board and MLflow, and against being late
TIMING_SHARE, MOST_TIMING_SECONDS = 0.04, 15.0


class Decisions(Value):
    """Kept in the workspace, so that the same command has the same runs. Keys are `MODEL METHOD`."""

    jobs: int = 0
    settings: dict[str, dict[str, Any]] = {}
    left_out: dict[str, str] = {}
    spent: dict[str, float] = {}


@dataclass
class Part:
    """One model under one method."""

    name: str
    entries: list[Entry]
    pace: Pace = field(default_factory=Pace)  # of its longest run, in the pool as it will be shared

    @property
    def longest(self) -> Planned:
        return max((entry.choices[0] for entry in self.entries), key=lambda run: len(run.job.split.train))

    @property
    def typical_crop(self) -> float:
        """The mean training window, or 0 where a shorter one would save nothing."""
        job, model = self.longest.job, self.longest.model
        crops = np.minimum(job.corpus.durations[job.split.train], model.recipe.crop_seconds)
        return (
            float(crops.mean()) if TASKS[job.spec.task].gains_from_crops and model.method == "train" else 0.0
        )

    def least_seconds(self) -> float:
        crops = shortening.shorter_crops(self.typical_crop)
        pace = shortening.at_crop(self.pace, self.typical_crop, crops[-1]) if crops else self.pace
        return shortening.least_seconds(self.longest.model, pace)


class Budget:
    def __init__(
        self, grid: Grid, settings: Settings, registry: Registry, machine: Machine, started: float
    ) -> None:
        assert settings.budget
        self.grid, self.settings, self.registry, self.machine = grid, settings, registry, machine
        self.workspace, self.seconds = Workspace(settings.workspace.absolute()), settings.budget
        key = digest([settings.budget, sorted(run.record.id for run in grid.runs)])
        self.file, self.decided = (
            self.workspace.runs / slug(grid.corpus.name) / ".budgets" / f"{key}.json",
            Decisions(),
        )
        with suppress(OSError, ValueError):
            self.decided = Decisions.model_validate_json(self.file.read_bytes())
        earlier = sum(self.decided.spent.values())
        self.deadline = started + self.seconds * (1 - CLOSING_SHARE) - CLOSING_SECONDS - earlier
        every, self.pending, _ = what_is_left(grid, self.workspace)
        self.run_ids: set[str] = set()
        self._is_preview = False
        self.parts: dict[str, Part] = {}
        for entry in every:
            name = f"{entry.record.spec.model.name} {entry.record.spec.method}"
            self.parts.setdefault(name, Part(name, [])).entries.append(entry)

    def run(self, hooks: Hooks) -> dict[str, str]:
        """Returns the cause of each failure, by run."""
        undecided, failures = self._undecided(), dict[str, str]()
        grids = {name: self._grid(name, own) for name, own in self.decided.settings.items()}
        left = [what_is_left(grid, self.workspace) for grid in grids.values()]
        pending = [entry for _, own, _ in left for entry in own] + [
            e for part in undecided for e in part.entries
        ]
        introduce(self.grid, pending, sum(len(every) - len(own) for every, own, _ in left))
        self._time_roughly(undecided)
        for name, grid in grids.items():
            failures |= self._run(name, grid, hooks)
        while undecided := self._affordable(self._undecided()):
            part = undecided[0]
            if (own := self._fit(part, self._share(undecided))) is not None:
                self._decide(settings=self.decided.settings | {part.name: own})
                how = ", ".join(f"{key}={value:g}" for key, value in own.items()) or "its whole recipe"
                note(f"{_title(part.name)}: {how}.")
                failures |= self._run(part.name, self._grid(part.name, own), hooks)
        texts = list(self.decided.left_out.values())
        if not self.decided.settings:
            self.file.unlink(missing_ok=True)
            raise InputError("\n".join([f"Nothing fits into {duration_text(self.seconds)}.", *texts]))
        for text in texts:
            note(text)
        return failures

    def preview(self) -> Grid:
        """The runs as they were decided, or else as they would be by a rough timing."""
        self._is_preview, chosen = True, dict(self.decided.settings)
        self._time_roughly(self._undecided())
        while undecided := self._affordable(self._undecided()):
            part, share = undecided[0], self._share(undecided)
            if (own := self._fit(part, share)) is not None:
                chosen[part.name] = own
                self._decide(settings=chosen)
                self.deadline -= min(share, part.pace.seconds) * self._turns(part) + part.pace.encoding
        runs = [run for name, own in chosen.items() for run in self._grid(name, own).runs]
        return replace(self.grid, runs=runs, notes=(*self.grid.notes, *self.decided.left_out.values()))

    def _undecided(self) -> list[Part]:
        decided = {*self.decided.settings, *self.decided.left_out}
        parts = [part for name, part in self.parts.items() if name not in decided]
        return sorted(parts, key=lambda part: part.pace.seconds + part.pace.encoding / self._turns(part))

    def _time_roughly(self, parts: list[Part]) -> None:
        """Chooses the number of jobs too: one for all, so that the rows' costs can be compared."""
        machine, jobs = self.machine, self.settings.jobs or self.decided.jobs
        if to_do := [part for part in parts if any(entry in self.pending for entry in part.entries)]:
            machine.compute_features([part.longest for part in to_do])
        for part in to_do:
            part.pace = Pace() if part.longest.record.error else machine.timed(part.longest).pace or Pace()
        share = max(0, self.deadline - time.monotonic()) / max(1, sum(len(part.entries) for part in parts))
        loads = {
            part.name: sharing.Load(min(part.pace.seconds, share), part.longest.model.heavy) for part in to_do
        }
        choices: Counter[int] = Counter()
        for part in to_do:
            choices[machine.best_jobs([loads[part.name]] * len(part.entries))] += round(
                loads[part.name].seconds * len(part.entries)
            )
        machine.jobs = jobs = jobs or max(choices, key=choices.__getitem__, default=1)
        self.decided = self.decided.model_copy(update={"jobs": jobs})
        for part in to_do:
            slower = machine.when_shared(sharing.Load(1, part.longest.model.heavy), jobs)
            part.pace = part.pace.model_copy(
                update={key: slower * getattr(part.pace, key) for key in ("update", "validation")}
            )

    def _turns(self, part: Part) -> int:
        return -(-len(part.entries) // max(1, self.decided.jobs))

    def _share(self, parts: list[Part]) -> float:
        """The seconds for each run of those that cannot have all they want."""
        left = self.deadline - time.monotonic() - sum(part.pace.encoding for part in parts)
        turns = sum(map(self._turns, parts))
        for part in sorted(parts, key=lambda part: part.pace.seconds)[:-1]:
            if part.pace.seconds < left / turns:
                left, turns = left - part.pace.seconds * self._turns(part), turns - self._turns(part)
        return left / turns

    def _affordable(self, parts: list[Part]) -> list[Part]:
        """Without those that cannot learn in their share, the dearest going first."""
        while needy := [part for part in parts if part.least_seconds() > max(0, self._share(parts))]:
            dearest = max(
                needy, key=lambda part: part.least_seconds() + part.pace.encoding / self._turns(part)
            )
            self._leave_out(dearest, dearest.least_seconds(), self._share(parts))
            parts = [part for part in parts if part is not dearest]
        return parts

    def _fit(self, part: Part, share: float) -> dict[str, Any] | None:
        """Its settings, from a closer timing. None if that shows it cannot learn."""
        model, own = part.longest.model, dict[str, Any]()
        if not part.pace.updates or 1.5 * part.pace.seconds < share:
            return own
        fewest = shortening.fewest_updates(model, part.pace)
        if crop := shortening.best_crop(part.pace, part.typical_crop, share, fewest):
            own["crop_seconds"] = crop
        pace, before = (
            shortening.at_crop(part.pace, part.typical_crop, crop) if crop else part.pace,
            time.monotonic(),
        )
        if not self._is_preview:
            allowance = min(TIMING_SHARE * share * self._turns(part), MOST_TIMING_SECONDS)
            longest = max(self._grid(part.name, own).runs, key=lambda run: len(run.job.split.train))
            pace = self.machine.timed(longest, max(allowance, 1.0), self.decided.jobs).pace or pace
            share -= (time.monotonic() - before) / sum(map(self._turns, self._undecided()))
        found = shortening.shortened(pace, share)
        if found.updates < 0.7 * fewest:
            self._leave_out(part, shortening.least_seconds(model, pace), share)
            return None
        return own | found.settings

    def _leave_out(self, part: Part, least: float, share: float) -> None:
        whole = (part.pace.seconds * self._turns(part)) + part.pace.encoding
        text = (
            f"{_title(part.name)} is left out: it needs "
            f"{clock(least * self._turns(part) + part.pace.encoding)} to learn anything, and its share is "
            f"{clock(max(share, 0) * self._turns(part))}. Its whole recipe takes {clock(whole)}."
        )
        self._decide(left_out=self.decided.left_out | {part.name: text})

    def _grid(self, name: str, own: dict[str, Any]) -> Grid:
        model, method = name.rsplit(" ", 1)
        kept = {
            owner: values for owner, values in self.settings.set.items() if owner not in self._others(model)
        }
        overrides = kept | ({model: kept.get(model, {}) | own} if own else {})
        ordinary = {"models": (model,), "method": (method,), "set": overrides, "budget": None}
        grid = plan(
            self.settings.model_copy(update=ordinary), self.registry, self.machine.ask, self.grid.prepared
        )
        chosen = {"budget": self.seconds if own else None}
        mine = [run for run in grid.runs if run.record.spec.model.name == model]
        return replace(grid, runs=[replace(run, record=run.record.model_copy(update=chosen)) for run in mine])

    def _others(self, model: str) -> set[str]:
        return {name.rsplit(" ", 1)[0] for name in self.parts} - {model}

    def _run(self, name: str, grid: Grid, hooks: Hooks) -> dict[str, str]:
        started, earlier = time.monotonic(), self.decided.spent.get(name, 0)
        self.run_ids |= {run.record.id for run in grid.runs}
        try:
            return run_grid(grid, self.workspace, self.machine, hooks, quietly=True)
        finally:
            self._decide(spent=self.decided.spent | {name: earlier + time.monotonic() - started})
            if self._undecided():
                hooks.row_done()

    def _decide(self, **changes: object) -> None:
        self.decided = self.decided.model_copy(update=changes)
        if not self._is_preview:
            write_text(self.file, self.decided.model_dump_json(indent=1))


def _title(name: str) -> str:
    return name.removesuffix(" train")
