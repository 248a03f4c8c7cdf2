"""Detection, as planning, boards and prediction see it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bench import limits
from bench.console import note
from bench.data.labels import writing
from bench.errors import InputError
from bench.metrics import (
    DetectionCounts,
    Events,
    Evidence,
    FrameScores,
    Scoring,
    TagScores,
    count_detections,
    resample,
)
from bench.metrics.arrays import Array, Bools, Floats
from bench.metrics.chance import always_on
from bench.metrics.operating import Curve
from bench.metrics.scoring import typical_length
from bench.plugins.recipe import SHORTEST_USUAL_EVENT, Recipe
from bench.tasks.events.decoding import decode_events, mean_scores
from bench.tasks.events.labelling import labelled, regimes_by_clip
from bench.tasks.events.timing import Timing
from bench.tasks.task import Costs, Decoding, Metric, Task

if TYPE_CHECKING:
    from pandas import DataFrame

    from bench.data.corpus import Corpus
    from bench.data.labels.predictions import Predictions
    from bench.data.rows import Marks
    from bench.data.splitting.splits import Split
    from bench.plugins.model import Model
    from bench.plugins.regime import Regime
    from bench.tasks.objective import Objective
    from bench.tasks.task import References


class Detection(Task):
    name = "events"
    evidence = DetectionCounts
    metrics = {
        "segment_f1_micro": Metric("segment F1", "segment_f1"),
        "segment_f1_macro": Metric("macro segment F1", "segment_f1"),
        "segment_error_rate": Metric("error rate", "segment_f1", lower_is_better=True),
        "event_f1_micro": Metric("event F1", "event_f1"),
        "event_f1_macro": Metric("macro event F1", "event_f1"),
        "psds1": Metric("PSDS1", "segment_f1"),
        "psds2": Metric("PSDS2", "segment_f1"),
    }
    headline = "segment_f1_micro"
    main_metrics = (headline, "event_f1_micro", "segment_error_rate", "psds1", "psds2")
    selector = "segment_map"  # it needs no threshold, which cheap labels would shift
    selectors = ("loss", selector, *(metric for metric in metrics if "psds" not in metric))
    solves_probes = False
    harness = 3  # classes share a threshold and a filter, and PSDS takes every threshold

    sections = ("regimes by class", "other metrics", "cost", "mistakes")
    methods = (
        "A class that is never detected scores 0. The always-on row detects every class all through every "
        "clip."
    )
    caveat = "Validation uses the strong labels under every regime, and so does the test."
    earlier_harness = (
        "Rows from an earlier version (harness 1 or 2) tuned each class's threshold on its own, and took "
        "PSDS at 50 thresholds in place of all."
    )
    counted_in, is_timed = "segments", True

    def default_regime(self, marks: Marks) -> str:
        return "point" if marks == "clicks" else marks

    def recipe_changes(self, model: type[Model]) -> dict[str, Any]:
        # A time mask would hide labelled events, and trimming would move them.
        whole = {"crop_seconds": 10.0, "score_seconds": None, "trim_db": None, "time_mask": 0.0}
        return whole | {"batch_size": 8} | dict(model.detection)

    def refusal(self, recipe: Mapping[str, Any]) -> str:
        return "trim_db is for clip labels: it would move timed events." if recipe["trim_db"] else ""

    def probe_recipe(self, model: type[Model]) -> Recipe:
        still = {"trim_db": None, "gain_db": 0, "time_mask": 0, "band_mask": 0, "label_smoothing": 0}
        return Recipe.standard(epochs=10, lr=5e-3, batch_size=8, patience=None, mixup=0.5, **still)

    def event_seconds(self, corpus: Corpus, split: Split) -> float | None:
        # Every fold is trained on in turn, and the folds of a row must have one recipe.
        clips = corpus.timed_clips
        return typical_length(
            corpus.events_of(np.setdiff1d(clips, split.test) if split.folds is None else clips)
        )

    def recipe_for_events(self, event_seconds: float | None) -> dict[str, Any]:
        if not event_seconds:
            return {}
        # A log-mel's hop shrinks with the events, and a step's memory must not grow with it.
        crop = {"crop_seconds": round(10 * event_seconds / SHORTEST_USUAL_EVENT, 6)}
        return {"event_seconds": event_seconds} | (crop if event_seconds < SHORTEST_USUAL_EVENT else {})

    def scoring(self, reference: Events, given: Mapping[str, float]) -> dict[str, float]:
        return Scoring.fitted(reference, **given).changes()

    def settings_text(self, scoring: Mapping[str, float], recipe: Mapping[str, Any]) -> str:
        timing = f" {Timing(recipe.get('event_seconds')).text()}" if recipe else ""
        return Scoring(**scoring).text() + timing

    def scoring_seconds(self, corpus: Corpus) -> float:
        return 0.3 + 1.5e-5 * float(corpus.durations.sum()) * len(corpus.classes)

    def whole_clips(self, corpus: Corpus, regime: Regime | None) -> Bools:
        assert regime is not None
        whole = np.zeros(len(corpus.clips), bool)
        for own, places, _ in regimes_by_clip(corpus, np.arange(len(whole)), regime, None):
            whole[places] = own.clip_share() > 0
        return whole

    def check_size(self, corpus: Corpus, split: Split, event_seconds: float | None) -> None:
        seconds = max(float(corpus.durations[part].sum()) for part in (split.validation, split.test))
        most = limits.DETECTION_SCORES * Timing(event_seconds).cell / len(corpus.classes)
        if seconds > most:
            raise InputError(
                f"With {len(corpus.classes):,} classes, a detector can be validated and tested on up to "
                f"{most / 3600:,.1f} hours each, and this split has {seconds / 3600:,.1f}. Keep fewer "
                "classes with --classes top:N, or hold out less with --splits."
            )

    def training_labels(
        self, corpus: Corpus, split: Split, regime: Regime | None, seed: int, recipe: Recipe
    ) -> Events:
        assert regime is not None
        return labelled(corpus, split.train, regime, seed, recipe.event_seconds)[0]

    def labelling_costs(
        self, corpus: Corpus, split: Split, regime: Regime | None, seed: int, event_seconds: float | None
    ) -> Costs:
        assert regime is not None
        return labelled(corpus, split.train, regime, seed, event_seconds)[1]

    def objective(self) -> type[Objective[Any]]:
        from bench.tasks.events.objective import EventObjective

        return EventObjective

    def facts(self, corpus: Corpus, split: Split) -> dict[str, Any]:
        used = np.concatenate(list(split.parts.values()))
        classes, events = len(corpus.classes), corpus.events_of(np.intersect1d(used, corpus.timed_clips))
        totals = np.bincount(events.label, events.offset - events.onset, classes)
        lengths = totals / np.bincount(events.label, minlength=classes).clip(1)
        return {"event_seconds": tuple(lengths.tolist()), "notes": _target_notes(corpus, split)}

    def references(
        self, folds: Sequence[tuple[Evidence, Sequence[float]]], groups: Array, scoring: Scoring
    ) -> References:
        tested = DetectionCounts.join([counts for counts, _ in folds if isinstance(counts, DetectionCounts)])
        if tested.durations is None:
            return {}
        found = resample([always_on(tested, tested.durations, scoring.segment)], groups)
        return {"always on": {name: found[name] for name in found if name.startswith("segment")}}

    def by_clip(self, tested: Evidence) -> TagScores:
        """A class's score in a clip is that of its best frame, where the record has it."""
        assert isinstance(tested, DetectionCounts)
        true, given = tested.segments[..., 1] > 0, tested.segments[..., 2] > 0
        scores = given.astype(np.float32)
        if tested.sweep and tested.sweep.thresholds:
            scores[:] = 0
            for name, changes in tested.sweep.changes.items():
                np.maximum.at(scores, tuple(changes[:2]), tested.sweep.thresholds[name])
        return TagScores(true, scores, given)

    def class_counts(self, tested: Evidence) -> Array:
        assert isinstance(tested, DetectionCounts)
        return tested.segments

    def operating_curves(self, tested: Evidence) -> list[Curve]:
        """By PSDS2's criteria, under which a detection need only touch its event."""
        assert isinstance(tested, DetectionCounts) and tested.sweep
        return tested.sweep.operating_curves("psds2")

    def predictions(
        self,
        names: Sequence[str],
        classes: Sequence[str],
        scores: Any,
        durations: Floats,
        decoding: Decoding,
        recipe: Recipe,
    ) -> DataFrame:
        timing = Timing(recipe.event_seconds)
        events = decode_events(scores, durations, decoding, timing)
        events = events.take(np.lexsort((events.onset, events.clip)))
        return writing.event_rows(events, names, classes).assign(score=mean_scores(events, scores, timing))

    def exported(self, decoding: Decoding, recipe: Recipe) -> dict[str, Any]:
        return decoding._asdict() | {"cell_seconds": Timing(recipe.event_seconds).cell}

    def without_scores(self, table: DataFrame) -> DataFrame:
        return table.drop(columns="score")

    def prediction_text(self, table: DataFrame, names: Sequence[str]) -> str:
        return writing.events_table(table, names)

    def read_evidence(
        self, reader: Predictions, path: Path, truth: Events, durations: Floats | None, scoring: Scoring
    ) -> Evidence:
        points: Sequence[Events] | FrameScores | None
        if frames := reader.frame_scores(path):
            note("PSDS uses every threshold of the frame scores; the other metrics use 0.5.")
            detections, points = frames.above(0.5), frames
            ends = np.flatnonzero(np.diff(frames.clip, append=-1))
            durations = frames.offset[ends] if durations is None else durations
        else:
            detections, points = reader.detections(path)
        if durations is None:
            if points:
                note("PSDS needs each clip's length: add --durations.")
            durations, points = np.zeros(len(reader.filenames)), None
        return count_detections(truth, detections, durations, len(reader.classes), points, scoring)


def _target_notes(corpus: Corpus, split: Split) -> list[str]:
    events = corpus.events_of(split.train)
    ends = corpus.durations[split.train][events.clip]
    # A millisecond of grace, as tables round their times.
    outside, late = int((events.onset > ends).sum()), int((events.offset > ends + 1e-3).sum())
    counted = {
        "events ran past their clip's end, and were cut in the training targets.": late - outside,
        "labels began after their clip's end, and were left out of the training targets.": outside,
    }
    return [f"{count:,} {what}" for what, count in counted.items() if count > 0]
