"""PSDS's comparisons of times, which ignore floating-point error such as 0.1 + 0.2 > 0.3.

The segment and event metrics have no tolerance, since sed_eval defines them and has none.
"""

import numpy as np

from bench.metrics.arrays import Bools, Floats

# Seconds. Half of the sixth decimal, to which sed_scores_eval rounds, and far less than one audio sample.
TIME_TOLERANCE = 5e-7


def meets_criterion(overlap: Floats, length: Floats, criterion: float) -> Bools:
    """Return whether `overlap` is at least the fraction `criterion` of `length`. Both are in seconds."""
    required = criterion * length
    # The limit on the tolerance keeps an event of a few microseconds from passing with no overlap.
    return np.asarray(overlap >= required - np.minimum(TIME_TOLERANCE, required / 2))


def is_inside_clip(onset: Floats, offset: Floats, duration: Floats) -> Bools:
    """Return whether an event overlaps its clip, which lasts `duration` seconds."""
    return np.asarray((onset < duration - TIME_TOLERANCE) & (offset > TIME_TOLERANCE))
