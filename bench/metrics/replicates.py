"""The jackknife replicates of a metric, with the statistics that its confidence interval needs."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from bench.metrics.arrays import ALPHA, Array, Bools, Floats, Ints, f1, macro, ratio, tally


class BiasRange(NamedTuple):
    """A low and a high estimate of a score's bias: its expectation minus the population value."""

    low: float = 0.0
    high: float = 0.0


@dataclass(frozen=True, eq=False)
class Replicates:
    """One metric of one run.

    Attributes:
        values: The metric with each block left out in turn. `bias` and `class_scores` are valid only if
            the last block is empty, so that `values[-1]` is the score on all clips.
        bias: The bias of that score.
        class_scores: For a macro average, each class's score. NaN for a class that the average omits.
        is_average_precision: Whether a single high-scoring negative lowers every positive's precision.
        has_interval: False if the test set is too small to bound the population value.
        margin_factor: How much more than a mean over classes the metric moves when some classes change.
        tail: The nominal probability beyond each limit.
    """

    values: Floats
    bias: BiasRange = field(default=BiasRange())
    class_scores: Floats | None = None
    is_average_precision: bool = False
    has_interval: bool = True
    margin_factor: float = 1.0
    tail: float = ALPHA / 2

    @classmethod
    def from_classes(cls, values: Floats, present: Bools) -> Self:
        """Average `values` [blocks, classes] over the classes for which `present` is true."""
        return cls(macro(values, present), class_scores=np.where(present[-1], values[-1], np.nan))


class Support(NamedTuple):
    """The number of positives that count as independent observations.

    Positives from r recordings count as at most r * (r - 1), and at least r. A few recordings cannot show how
    alike the positives of one recording are, while with many the jackknife measures it.

    Attributes:
        by_class: The number for each class; 0 for a class without positives.
        total: The number for the positives of all classes together.
    """

    by_class: Floats
    total: float


def measure_support(positives: Array, recordings: Ints) -> Support:
    """Compute the support of `positives` [clips, classes], given each clip's index in `recordings`."""
    class_count = positives.shape[1]
    clip, label = np.nonzero(positives)
    counts = positives[clip, label]
    cells, cell_index = np.unique(recordings[clip] * class_count + label, return_inverse=True)
    cell_counts, cell_labels = tally(cell_index, len(cells), counts), cells % class_count
    totals = tally(recordings[clip], 0, counts)
    by_class = _count_observations(*(tally(cell_labels, class_count, cell_counts**power) for power in (1, 2)))
    return Support(
        by_class, _count_observations(totals.sum(keepdims=True), (totals**2).sum(keepdims=True)).item()
    )


def _count_observations(positive_count: Floats, sum_of_squares: Floats) -> Floats:
    """Apply the rule of `Support`, given the sum and the sum of squares of the positives per recording."""
    recording_count = ratio(np.square(positive_count), sum_of_squares)  # Kish's effective sample size
    return np.asarray(np.minimum(positive_count, recording_count * np.maximum(recording_count - 1, 1)))


def estimate_jackknife_bias(values: Floats) -> float:
    """Compute Quenouille's bias estimate from `values`, as in `Replicates.values`."""
    block_count = len(values) - 1
    return float((block_count - 1) * (values[:-1].mean() - values[-1])) if block_count > 1 else 0.0


def compute_macro_f1_replicates(counts: Floats) -> Replicates:
    """Compute macro F1 from `counts` [blocks, classes, 3] of true positives, positives and detections."""
    replicates = Replicates.from_classes(f1(counts), counts[..., 1] > 0)
    bias = estimate_jackknife_bias(replicates.values)
    return replace(replicates, bias=BiasRange(min(bias, 0.0), max(bias, 0.0)))
