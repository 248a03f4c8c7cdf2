"""Select some clips and classes of a run's test results, for each task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bench.metrics import ClipScores, DetectionCounts, Evidence, TagScores
from bench.metrics.arrays import Array, Bools, Ints, ratio
from bench.metrics.intersections import CROSS
from bench.metrics.psds import Sweep

# Stored as one sum over the classes, so it cannot be computed for a subset of them.
METRICS_OF_ALL_CLASSES = ("segment_error_rate",)
_TIME_TOLERANCE_SECONDS = 1e-6


@dataclass(frozen=True)
class Subset:
    """Indices into the test results of one version of a dataset."""

    clips: Ints
    columns: Ints  # of the selected classes
    class_names: Sequence[str]  # all the classes of that version


def has_selected_label(evidence: Evidence, subset: Subset) -> Bools:
    """Return, for each clip of `subset`, whether the selected classes can express its label."""
    if isinstance(evidence, ClipScores):
        return np.isin(evidence.labels[subset.clips], subset.columns)
    return np.ones(len(subset.clips), bool)


def find_relabeled_clips(a: Evidence, subset_a: Subset, b: Evidence, subset_b: Subset) -> Bools:
    """Return whether each clip's class differs, or its tags or events of the selected classes do."""
    labels_a, labels_b = _extract_labels(a, subset_a), _extract_labels(b, subset_b)
    is_relabeled = np.zeros(len(subset_a.clips), bool)
    for name in labels_a.keys() & labels_b.keys():
        first, second = labels_a[name], labels_b[name]
        differs = (
            abs(first - second) > _TIME_TOLERANCE_SECONDS if first.dtype.kind == "f" else first != second
        )
        is_relabeled |= differs.any(axis=tuple(range(1, differs.ndim)))
    return is_relabeled


def select_subset(
    evidence: Evidence, subset: Subset, reference: Evidence, reference_subset: Subset
) -> Evidence:
    """Return `subset` of `evidence`, with the labels of `reference_subset` of `reference`.

    Detection counts keep their own labels, so the caller must exclude relabeled clips.
    """
    cells = np.ix_(subset.clips, subset.columns)
    if isinstance(evidence, DetectionCounts):
        return DetectionCounts(
            evidence.segments[cells],
            evidence.events[cells],
            evidence.segment_errors[subset.clips],
            _select_sweep(evidence.sweep, subset) if evidence.sweep else None,
            None if evidence.durations is None else evidence.durations[subset.clips],
        )
    if isinstance(evidence, TagScores):
        truth = _extract_labels(reference, reference_subset)["tags"]
        return TagScores(truth, evidence.scores[cells], evidence.decisions[cells])
    assert isinstance(reference, ClipScores)
    labels = _invert_selection(reference_subset.columns, reference.classes)[
        reference.labels[reference_subset.clips]
    ]
    scores: Array = evidence.scores[cells]
    are_probabilities = evidence.scores.min() >= 0 and np.allclose(evidence.scores.sum(axis=1), 1, atol=1e-3)
    if len(subset.columns) < evidence.classes and are_probabilities:
        scores = ratio(scores, scores.sum(axis=1, keepdims=True))
    return ClipScores(labels, scores)


def _extract_labels(evidence: Evidence, subset: Subset) -> dict[str, Array]:
    """Return what `evidence` stores about the true labels, as arrays with one entry for each clip."""
    if isinstance(evidence, ClipScores):
        return {"class": np.array(subset.class_names)[evidence.labels[subset.clips]]}
    cells = np.ix_(subset.clips, subset.columns)
    if isinstance(evidence, TagScores):
        return {"tags": evidence.truth[cells]}
    arrays = {
        "segments": evidence.segments[..., 1],
        "events": evidence.events[..., 1],
        "seconds": evidence.sweep.seconds if evidence.sweep else None,
        "times": evidence.reference_times,
    }
    return {name: values[cells] for name, values in arrays.items() if values is not None}


def _select_sweep(sweep: Sweep, subset: Subset) -> Sweep:
    clip_indices = _invert_selection(subset.clips, len(sweep.durations))
    class_indices = _invert_selection(subset.columns, sweep.events.shape[1])
    kind_indices = np.concatenate([np.arange(CROSS), np.where(class_indices < 0, -1, CROSS + class_indices)])
    changes, thresholds = {}, {}
    for scenario, stored in sweep.changes.items():
        clip, label, kind, point, change = stored.astype(np.int64)
        renumbered = np.stack([clip_indices[clip], class_indices[label], kind_indices[kind], point, change])
        is_selected = (renumbered[:3] >= 0).all(axis=0)
        changes[scenario] = renumbered[:, is_selected]
        if sweep.thresholds:
            thresholds[scenario] = sweep.thresholds[scenario][is_selected]
    cells = np.ix_(subset.clips, subset.columns)
    return replace(
        sweep,
        durations=sweep.durations[subset.clips],
        events=sweep.events[cells],
        seconds=sweep.seconds[cells],
        changes=changes,
        thresholds=thresholds or None,
    )


def _invert_selection(selected: Ints, count: int) -> Ints:
    """Return the index in `selected` of each integer below `count`, or -1 if it is absent."""
    indices = np.full(count, -1)
    indices[selected] = np.arange(len(selected))
    return indices
