"""Paired tests between systems scored on the same clips."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bench.metrics.arrays import ALPHA, Floats, ratio
from bench.metrics.intervals import Estimate, critical, freedom
from bench.metrics.limits import ROUNDING


@dataclass(frozen=True)
class Difference:
    """One mean less another, its 95% interval, and the two-sided p-value of no difference.

    `low` and `high` are NaN if either score has no interval.
    """

    mean: float
    low: float
    high: float
    p: float


class PairedTests(NamedTuple):
    """The tests of all pairs. `min_gap` and `max_gap` span `gap` and its bias-corrected values."""

    gap: Floats
    min_gap: Floats
    max_gap: Floats
    error: Floats
    degrees: Floats
    p: Floats


def difference(a: Estimate, b: Estimate) -> Difference:
    """`a` less `b`, paired over recordings. Their seeds are independent and may differ in number."""
    if block_count([a, b]) < 2:
        return Difference(a.mean - b.mean, a.low - b.high, a.high - b.low, 1.0)
    gap, min_gap, max_gap, error, degrees, p = (float(values[0]) for values in paired_tests([a, b]))
    margin = critical(degrees) * error if a.has_interval and b.has_interval else np.nan
    return Difference(gap, min_gap - margin, max_gap + margin, p)


def block_count(estimates: Sequence[Estimate]) -> int:
    if len({len(estimate.influence) for estimate in estimates}) > 1:
        raise ValueError("Only systems scored on the same clips can be compared.")
    return len(estimates[0].influence)


def paired_tests(estimates: Sequence[Estimate], floored: bool = True) -> PairedTests:
    """For each pair, in `triu_indices` order."""
    from scipy.special import stdtr, stdtrit  # here, so that scoring alone never waits for scipy

    first, second = np.triu_indices(len(estimates), 1)
    mean, seed_variance, seeds = np.array([(e.mean, e.seed_variance, e.seeds) for e in estimates]).T
    influence = np.array([estimate.influence for estimate in estimates])
    count = influence.shape[1]
    paired = np.concatenate(
        [((influence[i + 1 :] - row) ** 2).sum(axis=1) for i, row in enumerate(influence)]
    )
    unpaired = seed_variance[first] + seed_variance[second]
    doubt = ratio(seed_variance**2, seeds - 1)
    degrees = freedom(paired, count, unpaired, ratio(unpaired**2, doubt[first] + doubt[second]))  # Welch
    gap = mean[first] - mean[second]
    gap[np.abs(gap) < ROUNDING] = 0
    # The two scores' biases need not cancel. Each counts as uniform over its range, which adds variance.
    bias = np.array([(0.0, *estimate.bias) for estimate in estimates])
    bias_variance = (bias[:, 2] - bias[:, 1]) ** 2 / 12
    variance = paired + unpaired + bias_variance[first] + bias_variance[second]
    # Winning on every block happens by chance once in 2 ** count, however steady the margin is.
    error = np.maximum(np.sqrt(variance), np.abs(gap) / (critical(count - 1, 0.5**count) if floored else 1e6))
    if floored:  # two systems that agree on every test clip may still differ on unobserved recordings
        min_margin = np.array([estimate.min_margin for estimate in estimates])
        margin = np.maximum(min_margin[first], min_margin[second])
        error = np.maximum(error, margin / -stdtrit(degrees, ALPHA / 2))
    # The test uses the gap that is closest to 0, with or without the estimates of bias.
    corrected = gap[:, None] - (bias[first] - bias[second])
    corrected[np.abs(corrected) < ROUNDING] = 0
    min_gap, max_gap = corrected.min(axis=1), corrected.max(axis=1)
    t = ratio(np.abs(np.clip(0, min_gap, max_gap)), error)
    return PairedTests(gap, min_gap, max_gap, error, degrees, 2 * stdtr(degrees, -t))
