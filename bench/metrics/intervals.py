"""95% intervals that allow for other source recordings and other training seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bench.metrics.arrays import ALPHA, Array, Floats, Ints, ratio, tally
from bench.metrics.clips import ClipScores
from bench.metrics.detection import DetectionCounts
from bench.metrics.limits import compute_exact_limits, compute_limits, compute_min_margins
from bench.metrics.replicates import BiasRange, Replicates, Support, measure_support
from bench.metrics.tags import TagScores

Evidence = ClipScores | TagScores | DetectionCounts

UNBOUNDED = {"segment_error_rate"}  # every other metric is a fraction
STEPPED = {"psds1", "psds2"}  # one false positive can move a whole curve
MOST_BLOCKS = 100


@dataclass(frozen=True, eq=False)
class Estimate:
    """A metric's mean over seeds, its interval, and what a paired test needs.

    `low` and `high` are NaN where the test set is too small for an interval.
    """

    mean: float
    low: float
    high: float
    seeds: int
    seed_variance: float = field(repr=False)  # of the mean, beyond what `influence` holds
    influence: Floats = field(repr=False)  # by block; the squares add up to the jackknife's variance
    is_smooth: bool = True  # False where a few blocks can hide much of the variance from the jackknife
    bias: BiasRange = field(default=BiasRange(), repr=False)  # of `mean`; the interval allows for it
    min_margin: float = field(default=0.0, repr=False)  # the larger result of `compute_min_margins`

    @property
    def has_interval(self) -> bool:
        return math.isfinite(self.low + self.high)


def resample(seeds: Sequence[Evidence], groups: Array) -> dict[str, Estimate]:
    """Estimate each metric from one result a training seed on the same clips.

    `groups` names each clip's source recording.
    """
    if not seeds:
        raise ValueError("An estimate needs at least one run.")
    recordings, recording_count = _index_recordings(groups)
    # The last block is empty, so it gives the score on all clips.
    blocks, count = recordings % MOST_BLOCKS, min(recording_count, MOST_BLOCKS) + 1
    if any(len(seed) != len(groups) for seed in seeds):
        raise ValueError(f"Expected {len(groups)} clips in each run, got {[len(seed) for seed in seeds]}.")
    support = measure_support(seeds[0].count_positives(), recordings)
    runs = [seed.compute_replicates(blocks, count, support) for seed in seeds]
    return {
        name: replace(
            _estimate([run[name] for run in runs], recording_count, support, name not in UNBOUNDED),
            is_smooth=name not in STEPPED,
        )
        for name in runs[0]
        if all(name in run for run in runs)
    }


def share_interval(part: Floats, whole: Floats, groups: Ints) -> tuple[float, float, float]:
    """The ratio of two sums over clips and its interval, over the recordings in them. NaN for 0 of 0."""
    used = tally(groups, 0, whole) > 0
    part, whole = tally(groups, 0, part)[used], tally(groups, 0, whole)[used]
    if not len(whole):
        return np.nan, np.nan, np.nan
    left_out = ratio(part.sum() - np.append(part, 0), whole.sum() - np.append(whole, 0))
    support = measure_support(whole[:, None], np.arange(len(whole)))
    estimate = _estimate([Replicates(left_out)], len(whole), support, is_fraction=True)
    return estimate.mean, estimate.low, estimate.high


def freedom(
    recording_variance: Floats | float, blocks: int, seed_variance: Floats | float, seed_degrees: Floats | int
) -> Floats:
    """Degrees of freedom of the two variances' sum: their own, in a harmonic mean weighted by share.

    Satterthwaite's rule squares the shares. It then trusts three seeds that happen to agree, and
    covers under 92% of the time where seeds matter most.
    """
    share = ratio(seed_variance, recording_variance + seed_variance)
    return np.asarray(1 / ((1 - share) / (blocks - 1) + share / np.maximum(seed_degrees, 1)))


def critical(degrees: Floats | float, tail: float = ALPHA / 2) -> float:
    """The value that Student's t exceeds with probability `tail`."""
    from scipy.special import stdtrit  # here, so that scoring alone never waits for scipy

    return -float(stdtrit(degrees, tail))


def _index_recordings(groups: Array) -> tuple[Ints, int]:
    """Return each clip's recording index, and the number of recordings."""
    _, first, recording = np.unique(groups, return_index=True, return_inverse=True)
    # Shuffled, since tables are often sorted by class; RandomState's stream is fixed for good.
    shuffled = np.random.RandomState(0).permutation(len(first))
    return shuffled[first.argsort().argsort()][recording], len(first)


def _estimate(
    runs: Sequence[Replicates], recording_count: int, support: Support, is_fraction: bool
) -> Estimate:
    """Combine the replicates of `runs`, one for each seed, into a mean and its interval."""
    scores = np.array([run.values for run in runs])
    each, left_out = scores[:, -1], scores[:, :-1]
    seeds, count = left_out.shape
    mean, has_interval = float(each.mean()), all(run.has_interval for run in runs)
    if count < 2:  # the variance is unknown, so only the range of a fraction limits the score
        low, high = (0.0, 1.0) if is_fraction and has_interval else (math.nan, math.nan)
        return Estimate(mean, low, high, seeds, 0.0, np.zeros(count))
    by_seed = (left_out.mean(axis=1, keepdims=True) - left_out) * np.sqrt((count - 1) / count)
    influence = by_seed.mean(axis=0)
    seed_variance = 0.0
    if seeds > 1:
        # Seeds also differ by luck on single recordings, which the jackknife has counted already.
        luck = by_seed.var(axis=0, ddof=1).sum()
        seed_variance = max(float(each.var(ddof=1) - luck), 0.0) / seeds
    bias = BiasRange(*np.mean([run.bias for run in runs], axis=0).tolist())
    if not has_interval:
        return Estimate(mean, math.nan, math.nan, seeds, seed_variance, influence, bias=bias)

    recording_variance = float((influence**2).sum())
    variance = recording_variance + seed_variance
    t = critical(freedom(recording_variance, count, seed_variance, seeds - 1), runs[0].tail)
    class_scores = [run.class_scores for run in runs if run.class_scores is not None]
    below, above = compute_min_margins(
        mean, np.mean(class_scores, axis=0) if class_scores else None, support, runs[0].is_average_precision
    )
    below, above = runs[0].margin_factor * below, runs[0].margin_factor * above
    limits = compute_limits(mean, variance, t, recording_count, is_fraction)
    exact_limits = compute_exact_limits(mean, variance) if is_fraction else ()
    # The bias shifts each limit, but never closer to `mean` than the minimum margin.
    low = min(min(*limits, *exact_limits, mean - below) - bias.high, mean - below)
    high = max(max(*limits, *exact_limits, mean + above) - bias.low, mean + above)
    low, high = max(low, 0.0), min(high, max(mean, 1.0)) if is_fraction else high
    return Estimate(mean, low, high, seeds, seed_variance, influence, bias=bias, min_margin=max(below, above))
