"""Classification, as planning, boards and prediction see it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bench.metrics import ClipScores, Events, Evidence, Scoring, TagScores, resample
from bench.metrics.arrays import Array, Bools, Floats, Ints
from bench.metrics.chance import by_chance
from bench.plugins.recipe import Recipe
from bench.tasks.task import Decoding, Metric, Task

if TYPE_CHECKING:
    from pandas import DataFrame

    from bench.data.corpus import Corpus
    from bench.data.labels.predictions import Predictions
    from bench.data.splitting.splits import Split
    from bench.plugins.dataset import TaskName
    from bench.plugins.model import Model
    from bench.tasks.objective import Objective
    from bench.tasks.task import References

CHANCE = "The chance row is the mean of random scores on the same clips, and the range of 95% of their draws."


class Classification(Task):
    name: ClassVar[TaskName] = "clips"
    evidence: ClassVar[type[Evidence]] = ClipScores
    metrics = {
        "accuracy": Metric("accuracy", "recall"),
        "balanced_accuracy": Metric("balanced accuracy", "recall"),
        "f1_macro": Metric("macro F1", "f1"),
        "map": Metric("mAP", "ap"),
        "map_11point": Metric("mAP (11-point)", "ap"),
        "map_allpoint": Metric("mAP (all-point)", "ap"),
    }
    headline = selector = "map"
    main_metrics = ("accuracy", "map")
    selectors = ("loss", *metrics)
    solves_probes = gains_from_crops = True

    sections = ("other metrics", "cost", "confusions", "mistakes")
    shares_name = "majority class"
    methods = (
        "The majority-class row gives every clip the class shares of the training clips as its scores. "
        f"{CHANCE}"
    )
    clip_errors = "share of seeds that got it wrong"

    def probe_recipe(self, model: type[Model]) -> Recipe:
        return Recipe(trim_db=model.recipe.trim_db, loss=self.recipe_changes(model).get("loss", "ce"))

    def objective(self) -> type[Objective[Any]]:
        from bench.tasks.clips.objective import ClipObjective

        return ClipObjective

    def facts(self, corpus: Corpus, split: Split) -> dict[str, Any]:
        counts = np.bincount(corpus.events_of(split.train).label, minlength=len(corpus.classes))
        return {"class_shares": tuple((counts / len(split.train)).tolist())}

    def references(
        self, folds: Sequence[tuple[Evidence, Sequence[float]]], groups: Array, scoring: Scoring
    ) -> References:
        kind: Any = self.evidence
        tested = kind.join([evidence for evidence, _ in folds])
        shares = np.concatenate([np.tile(own, (len(evidence), 1)) for evidence, own in folds])
        return {
            self.shares_name: resample([self.rescored(tested, shares, shares > 0.5)], groups),
            "chance": by_chance(
                lambda drawn: self.rescored(tested, drawn, drawn > 1 - shares), *shares.shape
            ),
        }

    def rescored(self, tested: Evidence, scores: Any, tags: Bools) -> Evidence:
        assert isinstance(tested, ClipScores)
        return ClipScores(tested.labels, scores)

    def by_clip(self, tested: Evidence) -> TagScores:
        assert isinstance(tested, ClipScores)
        truth, given = (
            labels[:, None] == np.arange(tested.classes) for labels in (tested.labels, tested.predicted)
        )
        return TagScores(truth, tested.scores, given)

    def confusion(self, tested: Evidence) -> Ints | None:
        assert isinstance(tested, ClipScores)
        return tested.confusion()

    def agreed(self, scores: Array, given: Array) -> Bools:
        return np.asarray(scores.argmax(1)[:, None] == np.arange(scores.shape[1]))

    def may_answer(self, found: TagScores) -> Bools:
        return found.decisions

    def true_classes(self, tested: Evidence, classes: Sequence[str]) -> list[str]:
        assert isinstance(tested, ClipScores)
        return [classes[label] for label in tested.labels]

    def predictions(
        self,
        names: Sequence[str],
        classes: Sequence[str],
        scores: Any,
        durations: Floats,
        decoding: Decoding,
        recipe: Recipe,
    ) -> DataFrame:
        import pandas as pd

        top = {"top score" if "score" in classes else "score": scores.max(1).astype(np.float64).round(3)}
        answers = pd.DataFrame({"filename": names, **self.answers(classes, scores, decoding), **top})
        return pd.concat([answers, pd.DataFrame(scores, columns=list(classes))], axis=1)

    def answers(self, classes: Sequence[str], scores: Any, decoding: Decoding) -> dict[str, Any]:
        """The column that stands between a file's name and its scores."""
        best = scores.argmax(1)
        passes = scores.max(1) > np.array(decoding.thresholds or [-np.inf] * len(classes))[best]
        return {"label": np.where(passes, np.array(classes)[best], no_class(classes))}

    def without_scores(self, table: DataFrame) -> DataFrame:
        return table.iloc[:, [0, 1, *range(3, table.shape[1])]]

    def as_events(self, table: DataFrame, classes: Sequence[str]) -> DataFrame:
        """Windows that follow each other with one answer become one event."""
        import pandas as pd

        events: list[list[Any]] = []
        last: dict[tuple[str, str], list[Any]] = {}
        for name, onset, offset, answer, _, *scores in table.to_numpy(object).tolist():
            for label in self.named_in(answer, classes):
                score, event = round(float(scores[classes.index(label)]), 3), last.get((name, label))
                if event and event[2] == onset:
                    event[2], event[4] = offset, max(event[4], score)
                else:
                    last[name, label] = [name, onset, offset, label, score]
                    events.append(last[name, label])
        return pd.DataFrame(events, columns=["filename", "onset", "offset", "event_label", "score"])

    def named_in(self, answer: str, classes: Sequence[str]) -> list[str]:
        return [answer] if answer in classes else []

    def read_evidence(
        self, reader: Predictions, path: Path, truth: Events, durations: Floats | None, scoring: Scoring
    ) -> Evidence:
        return ClipScores(truth.label[np.argsort(truth.clip)], reader.clip_scores(path))


def no_class(classes: Sequence[str]) -> str:
    """The answer where no class passes its threshold."""
    return "(none)" if "none" in classes else "none"
