"""What a system gets on given clips without listening to them."""

from collections.abc import Callable

import numpy as np

from bench.metrics.arrays import Floats
from bench.metrics.detection import DetectionCounts
from bench.metrics.intervals import Estimate, Evidence, critical

FEWEST_DRAWS, MOST_DRAWS = 5, 100


def by_chance(scored: Callable[[Floats], Evidence], clips: int, classes: int) -> dict[str, Estimate]:
    """Each metric's mean under random scores, and the range that holds 95% of their draws.

    Average precision is above a class's share for random scores, and the more so the fewer its clips.
    """
    rng = np.random.RandomState(0)  # its stream is fixed for good
    draws = min(max(3_000_000 // (classes * (clips + 2000)), FEWEST_DRAWS), MOST_DRAWS)
    each = [scored(rng.random_sample((clips, classes))).metrics() for _ in range(draws)]
    estimates = {}
    for name in each[0]:
        values = np.array([draw[name] for draw in each])
        mean, margin = float(values.mean()), critical(draws - 1) * float(values.std(ddof=1))
        estimates[name] = Estimate(mean, max(mean - margin, 0), min(mean + margin, 1), draws, 0, np.zeros(0))
    return estimates


def always_on(tested: DetectionCounts, durations: Floats, segment: float) -> DetectionCounts:
    """The segment counts of a detector that finds every class throughout. Its event counts are empty."""
    true = tested.segments[..., 1].astype(np.int64)
    found = np.broadcast_to(np.ceil(durations / segment - 1e-9).astype(np.int64)[:, None], true.shape)
    hits = np.minimum(true, found)
    errors = (true + found - 2 * hits).sum(axis=1)
    return DetectionCounts(np.stack([hits, true, found], axis=-1), np.zeros_like(tested.events), errors)
