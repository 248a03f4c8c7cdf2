"""The confidence limits of a score, from its variance and the number of recordings behind it."""

import numpy as np

from bench.metrics.arrays import ALPHA, Floats
from bench.metrics.replicates import Support

ROUNDING = 1e-12  # a gap or a standard error below this is rounding error
# A kind of recording with this expected count is absent from one test set in ten: -ln(0.1).
UNOBSERVED_COUNT = 2.3


def compute_limits(
    mean: float, variance: float, t: float, recording_count: int, is_fraction: bool
) -> tuple[float, float]:
    """Compute the limits for sampling variance alone: Wilson's for a fraction, otherwise symmetric ones.

    Args:
        mean: The score.
        variance: Its variance. If it is 0, as for a perfect score, each recording counts as one trial.
        t: The critical value.
        recording_count: The number of test recordings.
        is_fraction: Whether the metric lies between 0 and 1.
    """
    is_constant = variance < ROUNDING**2
    if not is_fraction:
        margin = t**2 / (recording_count + t**2) if is_constant else t * variance**0.5
        return max(mean - margin, 0.0), mean + margin
    trial_variance = max(mean * (1 - mean), 0.0)
    shrinkage = t**2 / (recording_count if is_constant or not trial_variance else trial_variance / variance)
    center = (mean + shrinkage / 2) / (1 + shrinkage)
    margin = (shrinkage * trial_variance + shrinkage**2 / 4) ** 0.5 / (1 + shrinkage)
    return max(min(center - margin, mean), 0.0), min(max(center + margin, mean), 1.0)


def compute_exact_limits(mean: float, variance: float) -> tuple[float, float]:
    """Compute the one-sided 95% Clopper-Pearson limits of the fraction `mean` that has `variance`.

    They are wider than Wilson's only near 0 and 1, where one or two errors make Wilson's too narrow.
    """
    from scipy.special import betaincinv  # imported here, so that scoring alone does not load scipy

    if variance < ROUNDING**2 or not 0 < mean < 1:
        return mean, mean
    trial_count = mean * (1 - mean) / variance
    successes, failures = mean * trial_count, (1 - mean) * trial_count
    return float(betaincinv(successes, failures + 1, ALPHA)), 1 - float(
        betaincinv(failures, successes + 1, ALPHA)
    )


def compute_min_margins(
    mean: float, class_scores: Floats | None, support: Support, is_average_precision: bool
) -> tuple[float, float]:
    """Compute how far below and above `mean` the recordings that the test set lacks may put the true score.

    A sample of n positives may miss a fraction `UNOBSERVED_COUNT / (n + 1)` of the population, which the
    jackknife cannot detect and which may score 0 or 1. A macro average applies this to its k smallest
    classes, and takes the largest effect over k.

    Args:
        mean: The score.
        class_scores: Each class's score for a macro average, or None.
        support: The numbers of independent positives.
        is_average_precision: Whether to allow for unobserved negatives that outscore one class's positives.
    """
    sizes, scores = np.array([support.total]), np.array([min(mean, 1.0)])
    if class_scores is not None:
        sizes, scores = support.by_class, class_scores
    is_present = (sizes > 0) & np.isfinite(scores)
    if not is_present.any():
        return 0.0, 0.0
    order = np.argsort(sizes[is_present], kind="stable")
    sizes, scores = sizes[is_present][order], scores[is_present][order]
    # Classes of equal size enter together, so that the order of the classes does not matter.
    is_last_of_size = np.append(np.diff(sizes) > 1e-9, True)
    fractions = _compute_unobserved_fraction(np.minimum(sizes.cumsum(), support.total)) * is_last_of_size
    below, above = (float((fractions * each.cumsum()).max()) for each in (scores, 1 - scores))
    if is_average_precision:
        # With f negatives per positive on top, precision at recall r loses f / (r + f), integrated here.
        fractions = _compute_unobserved_fraction(sizes)
        below = max(below, float((scores * fractions * np.log1p(1 / fractions)).max()))
    return below / len(sizes), above / len(sizes)


def _compute_unobserved_fraction(sample_sizes: Floats) -> Floats:
    return np.minimum(UNOBSERVED_COUNT / (sample_sizes + 1), 1)
