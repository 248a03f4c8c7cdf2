"""A long recording as consecutive windows, each of which a clip model takes as a clip."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bench.features.frames import Features
from bench.metrics.arrays import Floats, Ints
from bench.metrics.events import spread


class Cut(NamedTuple):
    file: Ints
    onset: Floats
    offset: Floats
    features: list[Features]


def in_windows(features: Sequence[Features], durations: Floats, seconds: float) -> Cut:
    """A file's last window may be shorter. It is judged with the sound before it, to the full length."""
    counts = np.ceil(durations / seconds - 0.01).astype(np.int64).clip(1)
    file, number = spread(np.zeros_like(counts), counts)
    onset, is_last = (number * seconds).round(6).astype(np.float64), number == counts[file] - 1
    offset = np.where(is_last, durations[file], (number + 1) * seconds).round(6)
    step = features[0].front_end.frame_seconds
    firsts, size = np.rint(np.maximum(offset - seconds, 0) / step).astype(np.int64), 1 + round(seconds / step)
    cut = [
        Features(
            each.front_end,
            [
                each.clips[at][min(first, len(each.clips[at]) - 1) :][:size]
                for at, first in zip(file, firsts, strict=True)
            ],
        )
        for each in features
    ]
    return Cut(file, onset, offset, cut)
