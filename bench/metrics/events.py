"""Timed events as parallel arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bench.metrics.arrays import Array, Bools, Floats, Ints

_COLUMNS = {"clip": np.int64, "label": np.int64, "onset": np.float64, "offset": np.float64}


@dataclass(frozen=True, eq=False)
class Events:
    """Events of many clips. `clip` and `label` are indices; times are seconds from the clip's start."""

    clip: Ints
    label: Ints
    onset: Floats
    offset: Floats

    def __post_init__(self) -> None:
        for name, dtype in _COLUMNS.items():
            object.__setattr__(self, name, np.asarray(getattr(self, name), dtype))
        if not self.clip.shape == self.label.shape == self.onset.shape == self.offset.shape:
            raise ValueError("Events need one clip, label, onset and offset each.")

    def __len__(self) -> int:
        return len(self.clip)

    def take(self, which: Array | slice) -> Self:
        """The events that a mask or an index picks."""
        return type(self)(self.clip[which], self.label[which], self.onset[which], self.offset[which])

    @classmethod
    def join(cls, parts: Sequence["Events"]) -> Self:
        """All the parts' events, with their clip indices unchanged."""
        columns = ([getattr(part, name) for part in parts] or [[]] for name in _COLUMNS)
        return cls(*map(np.concatenate, columns))

    def presence(self, clips: int, classes: int) -> Bools:
        """[clips, classes]: whether each clip has each class."""
        present = np.zeros((clips, classes), bool)
        present[self.clip, self.label] = True
        return present

    def merged(self) -> Self:
        """Overlapping events of a class in a clip joined, sorted by clip, class and onset.

        Events that only touch stay apart.
        """
        if not len(self):
            return self
        track = self.clip * (self.label.max() + 1) + self.label
        starts = stamps(track, self.onset)
        order = np.argsort(starts, kind="stable")
        starts = starts[order]
        reach = np.maximum.accumulate(stamps(track, self.offset)[order])
        opens = np.append(True, (starts[1:] >= reach[:-1]) & (starts[1:] != starts[:-1]))
        first = order[opens]
        offset = reach.imag[np.append(opens[1:], True)]
        return type(self)(self.clip[first], self.label[first], self.onset[first], offset)


def stamps(track: Ints, time: Floats) -> NDArray[np.complex128]:
    """(track, time) pairs that numpy can sort and search, since it orders complex numbers that way.

    Laying the tracks end to end on one axis would round the times, and move events across a collar.
    """
    pairs = np.empty(len(track), np.complex128)
    pairs.real, pairs.imag = track, time
    return pairs


def spread(first: Array, stop: Array) -> tuple[Ints, Ints]:
    """Every (i, j) with `first[i] <= j < stop[i]`, in order."""
    sizes = np.maximum(stop - first, 0)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) + (stop - np.cumsum(sizes))[owner]
