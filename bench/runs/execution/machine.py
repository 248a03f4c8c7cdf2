"""Where a command's runs go: getting workers ready, timing runs, and choosing how many go at once."""

import platform
import shlex
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from bench.cache import keep_within_limit, limit_bytes
from bench.cores import usable_cores
from bench.devices.choice import available_devices, gpu_memories
from bench.features.cache import cached, clip_names
from bench.files import writable_cache
from bench.memo import remembered
from bench.plugins.registry import Registry
from bench.runs.execution import sharing
from bench.runs.execution.agenda import Entry, in_order
from bench.runs.execution.local import LocalPool
from bench.runs.job import Message, Pool
from bench.runs.planning.grid import Planned
from bench.runs.settings import Settings
from bench.training.pace import Pace

LONG_GRID_SECONDS = 3600


class Machine:
    """This one, or a Ray cluster. Its first worker starts at once, and loads torch while the data is read."""

    def __init__(
        self, settings: Settings, registry: Registry, meanwhile: Callable[[], None] = lambda: None
    ) -> None:
        limit_bytes()  # a bad one should stop us now
        self._settings, self._registry, self._meanwhile, self._stack = (
            settings,
            registry,
            meanwhile,
            ExitStack(),
        )
        self._stack.callback(keep_within_limit)
        self.local, self.jobs = LocalPool(), settings.jobs
        self._stack.callback(self.local.close)
        if not settings.ray:
            self.local.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def ask[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Call what needs torch. The worker has it loaded, so the driver need not."""
        if "torch" in sys.modules or self._settings.ray:
            return function(*arguments)
        answer: T = self.local.ask(function, arguments, self._meanwhile)
        return answer

    @cached_property
    def devices(self) -> list[str]:
        return self.ask(available_devices, self._settings.device)

    def ready_for(self, every: Sequence[Entry], pending: Sequence[Entry]) -> tuple[Pool, dict[str, float]]:
        """The pool, and the seconds that a run of each kind should take in it, if worth knowing."""
        writable_cache("features")
        if self._settings.ray:
            from bench.runs.execution.cluster import RayPool

            cluster = RayPool(self._settings.ray, self._settings.device, self.jobs, len(pending))
            self._stack.callback(cluster.leave)
            return cluster, {}
        _ = self.devices  # a bad --device should stop us before the features
        self.compute_features([entry.choices[0] for entry in pending])
        # From the whole grid, and not from what is left: the thread count can change a result's last digits.
        may_share = not self.jobs and len(every) > 1 and usable_cores() > 1
        paces = self._paces(every if may_share else pending, may_share)
        timed = in_order(
            [entry for entry in every if entry.kind in paces], {kind: paces[kind].seconds for kind in paces}
        )
        loads = {
            entry.kind: sharing.Load(paces[entry.kind].seconds, entry.choices[0].model.heavy)
            for entry in timed
        }
        jobs = self.jobs or self.best_jobs([loads[entry.kind] for entry in timed])
        self.local.share(self.devices, jobs, len(pending))
        counts = Counter(entry.kind for entry in pending)
        waits = {kind: jobs * pace.encoding / counts[kind] for kind, pace in paces.items() if counts[kind]}
        return self.local, {kind: self.when_shared(loads[kind], jobs) + waits[kind] for kind in waits}

    def _paces(self, entries: Sequence[Entry], may_share: bool) -> dict[str, Pace]:
        """By kind. Nothing is timed where that could change neither the order nor the number of jobs."""
        kinds = {entry.kind: entry.choices[0] for entry in entries if not entry.record.error}
        if len(kinds) < 2 and (not may_share or all(run.model.is_solved for run in kinds.values())):
            return {}
        return {kind: self._usual_pace(kind, run) for kind, run in kinds.items()}

    def best_jobs(self, loads: Sequence[sharing.Load]) -> int:
        if self.devices[0].startswith("cuda"):
            return sharing.on_gpus(len(loads), self.ask(gpu_memories, self.devices), usable_cores())
        return sharing.on_the_cpu(loads, usable_cores()) if self.devices == ["cpu"] and loads else 1

    def when_shared(self, load: sharing.Load, jobs: int) -> float:
        if self.devices == ["cpu"]:
            return load.shared(jobs, usable_cores())
        return load.seconds * -(-jobs // len(self.devices))

    def timed(self, run: Planned, allowance: float = 0.0, jobs: int = 1) -> Message:
        """Its last message, with its pace or its error. It has the threads that one of `jobs` would."""
        self.local.share(self.devices, jobs, 1)
        *_, last = self.local.run(replace(run.job, timing=allowance), Path())
        return last

    def compute_features(self, runs: Sequence[Planned]) -> None:
        """Those that the cache lacks, from one decoding for all models."""
        corpus, models = (
            runs[0].job.corpus,
            {run.model.feature_keys: run for run in runs if not run.record.error},
        )
        names = clip_names(corpus)
        lacking = [
            run for keys, run in models.items() if any(not cached(key).names() >= set(names) for key in keys)
        ]
        # If this fails, each run computes its own features, and the one at fault fails with the cause.
        with suppress(Exception):
            if lacking:
                from bench.features.extraction import Extraction
                from bench.features.identity import restore

                specs = [run.record.spec for run in lacking]
                built = [self._registry.build("model", spec.model.name, spec.model.options) for spec in specs]
                ends = [
                    restore(spec.front_ends, (), model.front_ends())
                    for spec, model in zip(specs, built, strict=True)
                ]
                Extraction([end for each in ends for end in each]).features(
                    corpus.paths, names, progress=True
                )

    def advice(self, seconds: float) -> str:
        """Quicker commands, for a long grid."""
        settings = self._settings
        if seconds <= LONG_GRID_SECONDS or settings.budget or settings.protocol == "paper":
            return ""
        plain: dict[str, Any] = {
            "epochs": None,
            "lr": (),
            "quick": False,
            "weights": "default",
            "batch_size": None,
        }
        own = {
            owner: values for owner, values in settings.set.items() if owner in self._registry.names("regime")
        }
        probe = plain | {"models": ("yamnet",), "method": ("probe",), "set": own}
        where = f" --workspace {shlex.quote(str(settings.workspace))}" * (settings.workspace != Path())
        commands = [
            settings.model_copy(update=change).command() + where for change in ({"budget": 1800.0}, probe)
        ]
        return "\n  ".join(
            ["That is long. Ctrl-C keeps what has finished, and these would be quicker:", *commands]
        )

    def _usual_pace(self, kind: str, run: Planned) -> Pace:
        """Remembered, so that the same grid is shared out in the same way."""
        about = [kind, run.record.spec.split.data, self.devices[0], usable_cores(), platform.node()]
        fresh: list[Pace] = []

        def measure() -> str:
            fresh.extend(filter(None, [self.timed(run).pace]))
            return fresh[0].model_dump_json(exclude={"encoding"}) if fresh else ""

        known = remembered("pace", about, measure)
        return fresh[0] if fresh else Pace.model_validate_json(known or "{}")
