"""Tagging, as planning, boards and prediction see it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.data.labels.writing import class_list, listed_classes
from bench.metrics import Events, Evidence, Scoring, TagScores
from bench.metrics.arrays import Bools, Floats
from bench.tasks.clips.task import CHANCE, Classification
from bench.tasks.task import Decoding, Metric, Task

if TYPE_CHECKING:
    from bench.data.corpus import Corpus
    from bench.data.labels.predictions import Predictions
    from bench.plugins.model import Model
    from bench.plugins.regime import Regime
    from bench.tasks.objective import Objective


class Tagging(Classification):
    name = "tags"
    evidence = TagScores
    metrics = {
        "map": Metric("mAP", "ap"),
        "roc_auc": Metric("ROC AUC", "ap"),
        "lwlrap": Metric("lwlrap", "ap"),
        "f1_micro": Metric("micro F1", "f1"),
        "f1_macro": Metric("macro F1", "f1"),
    }
    main_metrics = ("map", "f1_micro")
    selectors = ("loss", *metrics)
    gains_from_crops = False

    sections = ("other metrics", "classes", "cost", "mistakes")
    shares_name = "class shares"
    methods = (
        "The F1 scores use a threshold for each class, chosen on validation. The class-shares row gives "
        "every clip the classes' shares of the training clips as its scores, and those over a half as tags. "
        f"{CHANCE}"
    )
    clip_errors = "mean false and missed tags"

    def recipe_changes(self, model: type[Model]) -> dict[str, Any]:
        # A tag may be heard for a moment alone, which a short crop or a time mask would take away.
        whole = {"crop_seconds": 10.0, "score_seconds": None, "time_mask": 0.0}
        return whole | {"loss": "bce", "label_smoothing": 0.0, "select_by": None}

    def refusal(self, recipe: Mapping[str, Any]) -> str:
        return "Tagging needs loss=bce: with ce, a clip's classes compete." if recipe["loss"] != "bce" else ""

    def whole_clips(self, corpus: Corpus, regime: Regime | None) -> Bools:
        return np.ones(len(corpus.clips), bool)

    def objective(self) -> type[Objective[Any]]:
        from bench.tasks.tags.objective import TagObjective

        return TagObjective

    def rescored(self, tested: Evidence, scores: Any, tags: Bools) -> Evidence:
        assert isinstance(tested, TagScores)
        return TagScores(tested.truth, scores, tags)

    def by_clip(self, tested: Evidence) -> TagScores:
        assert isinstance(tested, TagScores)
        return tested

    agreed, confusion, may_answer = Task.agreed, Task.confusion, Task.may_answer

    def named_in(self, answer: str, classes: Sequence[str]) -> list[str]:
        return listed_classes(answer, classes)

    def true_classes(self, tested: Evidence, classes: Sequence[str]) -> list[str]:
        assert isinstance(tested, TagScores)
        return [class_list(compress(classes, tags), classes) for tags in tested.truth]

    def answers(self, classes: Sequence[str], scores: Any, decoding: Decoding) -> dict[str, Any]:
        return {
            "labels": [class_list(compress(classes, tags), classes) for tags in scores > decoding.thresholds]
        }

    def read_evidence(
        self, reader: Predictions, path: Path, truth: Events, durations: Floats | None, scoring: Scoring
    ) -> Evidence:
        scores, decisions = reader.tag_scores(path)
        return TagScores(truth.presence(*scores.shape), scores, decisions)
