"""The tolerances of the detection metrics, and the typical event length that their defaults follow."""

from math import log
from typing import NamedTuple

import numpy as np

from bench.metrics.events import Events

SHORTEST_USUAL = 0.3  # seconds; a set whose median event is shorter takes the nearest of `SHORT`
SHORT = (0.2, 0.1, 0.05, 0.02, 0.01)


class Scoring(NamedTuple):
    """The defaults are DCASE's."""

    segment: float = 1.0  # seconds
    collar: float = 0.2  # seconds, at the onset and the offset
    collar_share: float = 0.2  # of the reference event's length, at the offset, where that is more

    @classmethod
    def fitted(cls, reference: Events, **given: float | None) -> "Scoring":
        """A collar is no longer than the typical event, or a detection beside a short one would match it."""
        usual = cls(collar=min(cls().collar, typical_length(reference) or 1))
        return usual._replace(**{name: value for name, value in given.items() if value is not None})

    def changes(self) -> dict[str, float]:
        return {name: value for name, value in self._asdict().items() if value != self._field_defaults[name]}

    def text(self) -> str:
        collar = f"{1000 * self.collar:g} ms"
        return (
            f"Segment scores use {self.segment:g} s segments. Events match within {collar} at the onset, and "
            f"within {collar} or {100 * self.collar_share:g}% of the length at the offset."
        )


USUAL = Scoring()


def typical_length(events: Events) -> float | None:
    """The median in a few coarse steps, so that one more clip seldom changes it. None unless it is short."""
    lengths = (events.offset - events.onset)[events.offset > events.onset]
    if not len(lengths) or (median := float(np.median(lengths))) >= SHORTEST_USUAL:
        return None
    return min(SHORT, key=lambda step: abs(log(step / median)))
