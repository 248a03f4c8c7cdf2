"""A class's threshold for a wanted precision or rate of false alarms, and what a threshold then does."""

from math import ceil, log
from typing import NamedTuple

import numpy as np

from bench.metrics.arrays import ALPHA, Array, Bools, Floats, ratio

NEVER = 1.0  # no probability passes it
UNSURE = 0.5  # with no validation score to show that it is safe, a threshold goes no lower


class Curve(NamedTuple):
    """What a system detects of one class at each of its scores, from the highest down."""

    scores: Floats
    hits: Floats
    false: Floats
    positives: int

    @classmethod
    def of_clips(cls, scores: Array, truth: Bools, answered: Bools) -> "Curve":
        falling, place = np.unique(-scores[answered].astype(np.float64), return_inverse=True)
        hits, false = (np.bincount(place, side[answered], len(falling)).cumsum() for side in (truth, ~truth))
        return cls(-falling, hits.astype(np.float64), false.astype(np.float64), int(truth.sum()))

    def above(self, threshold: float) -> tuple[int, int]:
        """Hits and false alarms."""
        passed = int((self.scores > threshold).sum())
        return (int(self.hits[passed - 1]), int(self.false[passed - 1])) if passed else (0, 0)


class Wanted(NamedTuple):
    precision: float | None = None
    false_alarms: float | None = None  # an hour, for each class

    def threshold(self, curve: Curve, hours: float) -> float:
        """One that finds the most, halfway to the next score seen: new clips may score under all of these."""
        fits = ratio(curve.hits, curve.hits + curve.false) >= (self.precision or 0)
        fits &= curve.false <= (np.inf if self.false_alarms is None else self.false_alarms * hours)
        if not (found := curve.hits * fits).any():
            return NEVER
        last, following = np.append(curve.scores, 0)[found.argmax() :][:2]
        halfway = (last + max(following, UNSURE)) / 2
        return float(min(np.nextafter(np.float32(last), np.float32(-1)), np.float32(halfway)))

    def doubt(self, hits: int, false: int, hours: float) -> str:
        """How much validation has of what would vouch for a threshold, with no error. Empty if enough."""
        if self.precision and hits + false < (needed := ceil(log(ALPHA) / log(min(self.precision, 0.999)))):
            return f"{hits + false} of {needed} detections"
        if self.false_alarms is not None and hours < (least := -log(ALPHA) / max(self.false_alarms, 0.01)):
            return f"{60 * hours:,.0f} of {60 * least:,.0f} minutes"
        return ""
