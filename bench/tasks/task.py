"""What a task is. It loads neither torch nor pandas until asked to train or predict, so boards stay quick."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from bench.errors import InputError
from bench.metrics.operating import Curve

if TYPE_CHECKING:
    from pandas import DataFrame

    from bench.data.corpus import Corpus
    from bench.data.labels.predictions import Predictions
    from bench.data.rows import Marks
    from bench.data.splitting.splits import Split
    from bench.metrics import Estimate, Events, Evidence, Scoring, TagScores
    from bench.metrics.arrays import Array, Bools, Floats, Ints
    from bench.plugins.dataset import TaskName
    from bench.plugins.model import Model
    from bench.plugins.recipe import Recipe
    from bench.plugins.regime import Regime
    from bench.tasks.objective import Objective

    References = dict[str, dict[str, Estimate]]  # by name and metric; the last is the one to beat


class Metric(NamedTuple):
    title: str
    by_class: str  # the measure of `Evidence.by_class` that goes with it
    lower_is_better: bool = False


class Decoding(NamedTuple):
    """How scores become answers, by class, as validation chose."""

    thresholds: tuple[float, ...] = ()
    median_cells: tuple[int, ...] = ()


class Costs(NamedTuple):
    """What each clip takes a person to label."""

    marks: Ints
    seconds: Floats


class Task(ABC):
    name: ClassVar[TaskName]
    evidence: ClassVar[type[Evidence]]  # what a run stores of its test clips
    metrics: ClassVar[Mapping[str, Metric]]  # in the order that tables show them
    headline: ClassVar[str]  # ranks a board, and picks the learning rate
    main_metrics: ClassVar[tuple[str, ...]]  # a board's main table has room for two
    selector: ClassVar[str]  # picks the checkpoint, unless the recipe names another of `selectors`
    selectors: ClassVar[tuple[str, ...]]
    solves_probes: ClassVar[bool]  # whether a probe's head is linear
    gains_from_crops: ClassVar[bool] = False  # whether a shorter crop makes an epoch shorter
    harness: ClassVar[int] = 1  # goes up when the same spec would give another result

    sections: ClassVar[tuple[str, ...]]  # of a board's details; `bench.report.layout` has them by name
    methods: ClassVar[str] = ""  # for the paragraph that says how a board was scored
    caveat: ClassVar[str] = ""
    earlier_harness: ClassVar[str] = ""  # for a table with rows from before `harness` last went up
    clip_errors: ClassVar[str] = "mean errors"  # what `Evidence.errors_by_clip` counts, over seeds
    counted_in: ClassVar[str] = "clips"
    is_timed: ClassVar[bool] = False  # whether its predictions are events

    def default_regime(self, marks: Marks) -> str | None:
        """None where the labels pass through no regime."""
        return None

    def recipe_changes(self, model: type[Model]) -> dict[str, Any]:
        return {}

    def is_solved(self, method: str) -> bool:
        """Whether a method's head has a closed form, and so needs no training loop and no random draws."""
        return method == "probe" and self.solves_probes

    @abstractmethod
    def probe_recipe(self, model: type[Model]) -> Recipe:
        """How the head on a frozen encoder is fitted."""

    def event_seconds(self, corpus: Corpus, split: Split) -> float | None:
        """The typical length of the training side's events, where that is short."""
        return None

    def recipe_for_events(self, event_seconds: float | None) -> dict[str, Any]:
        """What that length changes in every recipe."""
        return {}

    def scoring(self, reference: Events, given: Mapping[str, float]) -> dict[str, float]:
        """How the metrics' tolerances differ from the usual ones."""
        if given:
            raise InputError(
                f"--{next(iter(given)).replace('_', '-')} is for timed events, which these labels are not."
            )
        return {}

    def settings_text(self, scoring: Mapping[str, float], recipe: Mapping[str, Any]) -> str:
        """For a board: what follows from the data, in how it was scored."""
        return ""

    def scoring_seconds(self, corpus: Corpus) -> float:
        """Roughly what the metrics of a finished run take."""
        return 0.0

    def labelling_costs(
        self, corpus: Corpus, split: Split, regime: Regime | None, seed: int, event_seconds: float | None
    ) -> Costs | None:
        """Of the training clips. None where the labels pass through no regime."""
        return None

    def refusal(self, recipe: Mapping[str, Any]) -> str:
        """Why this task cannot train with a recipe; empty if it can."""
        return ""

    def whole_clips(self, corpus: Corpus, regime: Regime | None) -> Bools:
        """The clips whose label may rest on any one moment, so that training must not cut them."""
        return np.zeros(len(corpus.clips), bool)

    def check_size(self, corpus: Corpus, split: Split, event_seconds: float | None) -> None:
        """Refuse a split whose scores would not fit in memory."""
        return None

    def training_labels(
        self, corpus: Corpus, split: Split, regime: Regime | None, seed: int, recipe: Recipe
    ) -> Events:
        """What the training clips are labelled with, numbered as in `split.train`."""
        return corpus.events_of(split.train)

    @abstractmethod
    def objective(self) -> type[Objective[Any]]:
        """The task in torch: its network, targets, loss and evaluation."""

    @abstractmethod
    def facts(self, corpus: Corpus, split: Split) -> dict[str, Any]:
        """The fields of a record's data facts that are this task's own, further `notes` among them."""

    @abstractmethod
    def references(
        self, folds: Sequence[tuple[Evidence, Sequence[float]]], groups: Array, scoring: Scoring
    ) -> References:
        """What systems that never listen get, from each fold's test results and training class shares."""

    @abstractmethod
    def by_clip(self, tested: Evidence) -> TagScores:
        """Which classes each clip has, and which it was given, with their scores."""

    def class_counts(self, tested: Evidence) -> Array:
        """[clips, classes, 3]: right, true and given, in units of `counted_in`."""
        found = self.by_clip(tested)
        return np.stack([found.truth & found.decisions, found.truth, found.decisions], -1)

    def confusion(self, tested: Evidence) -> Ints | None:
        """Clips by true class and predicted class, where each clip has one of either."""
        return None

    def agreed(self, scores: Array, given: Array) -> Bools:
        """What several runs answer together, from their mean scores and the share that gave each class."""
        return np.asarray(given > 0.5)

    def operating_curves(self, tested: Evidence) -> list[Curve]:
        found = self.by_clip(tested)
        columns = zip(found.scores.T, found.truth.T, self.may_answer(found).T, strict=True)
        return [Curve.of_clips(*column) for column in columns]

    def may_answer(self, found: TagScores) -> Bools:
        """The classes that a clip would be given under a low enough threshold."""
        return np.ones_like(found.decisions)

    def true_classes(self, tested: Evidence, classes: Sequence[str]) -> list[str]:
        """Each test clip's label in words, where it has one."""
        return []

    @abstractmethod
    def predictions(
        self,
        names: Sequence[str],
        classes: Sequence[str],
        scores: Any,
        durations: Floats,
        decoding: Decoding,
        recipe: Recipe,
    ) -> DataFrame:
        """What `predict` returns, from the network's scores for those files."""

    @abstractmethod
    def without_scores(self, table: DataFrame) -> DataFrame:
        """Predictions without the one score of each row."""

    def exported(self, decoding: Decoding, recipe: Recipe) -> dict[str, Any]:
        """What an exported model says of how its scores become answers."""
        return {"thresholds": decoding.thresholds}

    def as_events(self, table: DataFrame, classes: Sequence[str]) -> DataFrame:
        """Predictions along time, with their scores, as a table of events."""
        return table

    def prediction_text(self, table: DataFrame, names: Sequence[str]) -> str:
        from bench.data.labels.writing import table_text

        rows = (
            [float(f"{cell:.6g}") if isinstance(cell, float) else cell for cell in row]
            for row in table.to_numpy(object)
        )
        return table_text([list(table.columns), *rows])

    @abstractmethod
    def read_evidence(
        self, reader: Predictions, path: Path, truth: Events, durations: Floats | None, scoring: Scoring
    ) -> Evidence:
        """Another system's predictions at `path`, against the true labels of the reader's clips."""
