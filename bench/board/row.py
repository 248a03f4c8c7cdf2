"""One line of a leaderboard: the runs that differ only in seed, fold and learning rate."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.board.progress import is_still_improving
from bench.board.versions import VersionStatus
from bench.metrics import Estimate, Evidence, resample
from bench.records.record import Cost, Record, StoredEvidence
from bench.records.spec import RunSpec
from bench.records.workspace import Stored
from bench.tasks import TASKS

IMPROVING, OVERLAP = "‡", "§"


@dataclass(eq=False)
class Row:
    seeds: list[list[Stored]]  # the runs that are scored: for each seed, its folds in order
    tried: list[Record]  # every finished run, at any rate
    failed: list[Record]
    settings: dict[str, str] = field(default_factory=dict)  # what sets its model apart
    regime_settings: dict[str, str] = field(default_factory=dict)
    named_settings: dict[str, str] = field(default_factory=dict)  # those of them that its name has room for
    system: str = ""  # its name without the regime
    name: str = ""  # unique in its table
    rank: int | None = None  # the best that it could hold
    rank_worst: int | None = None
    version: VersionStatus = field(default_factory=VersionStatus)

    @cached_property
    def records(self) -> list[Record]:
        return [run.record for folds in self.seeds for run in folds]

    @property
    def first(self) -> Record:
        return (self.records or self.failed)[0]

    @property
    def spec(self) -> RunSpec:
        return self.first.spec

    @property
    def model(self) -> str:
        return self.spec.model.name

    @property
    def trained(self) -> str:
        return self.model + " probe" * (self.spec.method == "probe")

    @property
    def regime(self) -> str:
        return with_settings(self.spec.labels, self.regime_settings)

    @property
    def rates(self) -> list[float]:
        """The rate chosen, or one for each fold where the folds chose differently."""
        chosen = [rate(run.record) for folds in self.seeds[:1] for run in folds]
        known = [value for value in chosen if value is not None]
        return known if len(set(known)) > 1 else known[:1]

    @property
    def rates_tried(self) -> list[float]:
        return sorted({value for value in map(rate, self.tried) if value is not None}, reverse=True)

    @cached_property
    def still_improving(self) -> bool:
        return is_still_improving(self.records)

    @property
    def is_quick(self) -> bool:
        return self.first.is_quick

    @property
    def is_provisional(self) -> bool:
        """Whether it has one seed, and another might score otherwise. A solved head has no random draws."""
        is_solved = TASKS[self.spec.task].is_solved(self.spec.method)
        return len(self.seeds) == 1 and not (is_solved and self.spec.train_share == 1)

    @property
    def is_unfinished(self) -> bool:
        """Whether its score says too little of its method for a share or a verdict."""
        return self.is_quick or self.still_improving

    @property
    def marks(self) -> str:
        return IMPROVING * self.still_improving + OVERLAP * bool(self.first.overlap)

    @property
    def training_clips(self) -> int:
        return round(fmean(record.data.sizes["train"] for record in self.records or self.failed))

    @property
    def label_seconds(self) -> float | None:
        """What a person would spend on one run's training labels."""
        spent = [record.effort.seconds for record in self.records if record.effort]
        return fmean(spent) if spent else None

    @property
    def seen(self) -> int:
        """The test clips that its starting weights had been trained on."""
        return sum(run.record.seen for folds in self.seeds[:1] for run in folds)

    @cached_property
    def cost(self) -> Cost | None:
        """The cost of one run: mean times, and the highest memory."""
        costs = [cost for record in self.records if (cost := record.result.cost)]
        if not costs:
            return None
        pooled = {
            "training_seconds": fmean(cost.training_seconds for cost in costs),
            "latency_seconds": fmean(cost.latency_seconds for cost in costs),
            "peak_memory_bytes": max(cost.peak_memory_bytes for cost in costs),
            "hardware": " and ".join(unique(cost.hardware for cost in costs)),
            "latency_hardware": " and ".join(
                unique(cost.latency_hardware or f"{cost.hardware}, {cost.precision}" for cost in costs)
            ),
            "export_bytes": next(filter(None, (cost.export_bytes for cost in costs)), None),
            "precision": " and ".join(unique(cost.precision for cost in costs)),
        }
        return costs[0].model_copy(update=pooled)

    @cached_property
    def tested(self) -> list[list[StoredEvidence]]:
        return [[run.tested for run in folds] for folds in self.seeds]

    @cached_property
    def evidence(self) -> list[Evidence]:
        """For each seed, its results on every test clip."""
        return [join([fold.evidence for fold in folds]) for folds in self.tested]

    @property
    def groups(self) -> NDArray[np.str_]:
        return np.concatenate([fold.groups for fold in self.tested[0]])

    @property
    def filenames(self) -> NDArray[np.str_]:
        return np.concatenate([fold.filenames for fold in self.tested[0]])

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return resample(self.evidence, self.groups) if self.seeds else {}

    def by_class(self, measure: str) -> list[float]:
        """A class-wise measure, as the mean over seeds."""
        mean = np.mean([seed.by_class()[measure] for seed in self.evidence], axis=0)
        return [float(value) for value in mean]


def rate(record: Record) -> float | None:
    value = record.spec.recipe.get("lr")
    return None if value is None else float(value)


def unique[T](items: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(items))


def pairs(settings: dict[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())


def with_settings(name: str, settings: dict[str, str]) -> str:
    return f"{name} ({pairs(settings)})" if settings else name


def join(folds: list[Evidence]) -> Evidence:
    kind: Any = type(folds[0])  # the runs of a row share a task
    return folds[0] if len(folds) == 1 else kind.join(folds)
