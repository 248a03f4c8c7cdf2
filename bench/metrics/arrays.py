"""Array types and the few operations that every metric shares."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Array = NDArray[Any]

ALPHA = 0.05  # the error rate of every interval and test


def ratio(top: ArrayLike, bottom: ArrayLike) -> Floats:
    """`top / bottom`, and 0 where there is nothing to divide by."""
    bottom = np.asarray(bottom)
    return np.asarray(np.divide(top, np.where(bottom > 0, bottom, np.inf)))


def f1(counts: Array) -> Floats:
    """F1 from [..., 3] counts of hits, reference items and detected items."""
    return ratio(2 * counts[..., 0], counts[..., 1] + counts[..., 2])


def macro(values: Floats, present: Bools) -> Floats:
    """The mean of [K, classes] values over the classes that are present."""
    return ratio((values * present).sum(axis=-1), present.sum(axis=-1))


def tally(index: Array, size: int, weights: Array | None = None) -> Floats:
    """The sum of the weights, or the count, at each index."""
    return np.bincount(index, weights, size).astype(np.float64, copy=False)


def without_blocks(values: Array, blocks: Ints, count: int) -> Floats:
    """The sum of [N, ...] values over clips with each block left out in turn: [count, ...]."""
    width = int(np.prod(values.shape[1:]))
    flat = values.ravel()
    nonzero = np.flatnonzero(flat != 0)  # counts by clip and class are sparse
    clip, column = np.divmod(nonzero, max(width, 1))
    inside = tally(blocks[clip] * width + column, count * width, flat[nonzero]).reshape(
        count, *values.shape[1:]
    )
    return np.asarray(inside.sum(axis=0) - inside)


def checked_blocks(blocks: ArrayLike, clips: int, count: int | None) -> tuple[Ints, int]:
    """Each clip's block, and how many blocks there are."""
    numbers = np.asarray(blocks, np.int64)
    if numbers.shape != (clips,):
        raise ValueError(f"Expected a block for each of {clips} clips, got shape {numbers.shape}.")
    return numbers, max(count or 0, int(numbers.max(initial=-1)) + 1)


def whole(clips: int) -> tuple[Ints, int]:
    """Blocks of which the last is empty, so that leaving it out scores every clip."""
    return np.zeros(clips, np.int64), 2


def narrowed(counts: Array) -> Array:
    """Whole numbers in the smallest signed type that holds them, to store."""
    largest = int(np.abs(counts).max(initial=0))
    return counts.astype(np.min_scalar_type(-largest - 1))
