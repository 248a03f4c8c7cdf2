"""Clips that hold the same stretch of sound: at another gain or rate, through a codec, or cut elsewhere."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.data.audio.sketch import MOMENT, PRINTS_A_SECOND, Moments
from bench.metrics.arrays import Ints

Prints = NDArray[np.uint32]

LEAST_BITS = 8  # set in a print that is worth looking up
NEIGHBOURS = 3  # of the clips with one print, each is tried against so many, which keeps the work linear
LEAST_SHARED = round(0.15 * PRINTS_A_SECOND)
STRETCH = round(0.25 * PRINTS_A_SECOND)
# Differing bits over set bits. Unrelated sounds give about 0.55.
MOST_MISMATCH, MOST_IN_A_STRETCH = 0.25, 0.4
# Two clips that are both too short for LEAST_SHARED must agree almost exactly.
MIN_SHARED_IF_SHORT, MAX_MISMATCH_IF_SHORT = 4, 0.03
MOST_UNLIKE = 0.1  # of the stretches, so that mixtures which share one event are no copies

# A set's thinned fingerprints hold about so many moments, and each clip's at least so many.
THINNED_SET_MOMENTS, MIN_THINNED_CLIP_MOMENTS = 2**18, 48
MIN_THINNING_STEP = 4  # prints that are closer than this come from nearly the same samples
THINNED_MOMENT = np.dtype([("index", "<u4"), ("moment", MOMENT)])


class Copy(NamedTuple):
    first: int
    second: int
    is_whole: bool  # whether each is nearly all of the other


def find_copies(moments: Sequence[Moments]) -> list[Copy]:
    """Pairs that share a print exactly, and then agree all along their overlap."""
    found, prints = [], [clip["print"] for clip in moments]
    for first, second, shift in _candidates(prints).tolist():
        a, b = moments[first][max(shift, 0) :], moments[second][max(-shift, 0) :]
        sounding = max(np.count_nonzero(prints[first]), np.count_nonzero(prints[second]))
        shared, is_even = _agreement(a[: len(b)], b[: len(a)], is_short=bool(sounding < LEAST_SHARED))
        if shared:
            found.append(Copy(first, second, is_even and bool(shared > 0.8 * sounding)))
    return found


def thin_moments(moments: Sequence[Moments]) -> list[bytes]:
    """Return evenly spaced audible moments of each clip: a fingerprint that is small enough to store."""
    audible = [np.flatnonzero(clip["print"]) for clip in moments]
    step = max(MIN_THINNING_STEP, sum(map(len, audible)) // THINNED_SET_MOMENTS)
    fingerprints = []
    for clip, indices in zip(moments, audible, strict=True):
        indices = indices[:: max(1, min(step, len(indices) // MIN_THINNED_CLIP_MOMENTS))]
        thinned = np.empty(len(indices), THINNED_MOMENT)
        thinned["index"], thinned["moment"] = indices, clip[indices]
        fingerprints.append(thinned.tobytes())
    return fingerprints


def expand_moments(fingerprint: bytes) -> Moments:
    """Return the moments of a `thin_moments` fingerprint for `find_copies`, with the omitted ones silent."""
    thinned = np.frombuffer(fingerprint, THINNED_MOMENT)
    moments = np.zeros(int(thinned["index"].max(initial=0)) + 1, MOMENT)
    moments[thinned["index"]] = thinned["moment"]
    return moments


def _candidates(prints: Sequence[Prints]) -> Ints:
    """[pairs, 3]: two clips, and the commonest shift between their equal prints."""
    starts = np.cumsum([0, *map(len, prints)])
    every = np.concatenate(prints)
    useful = np.bitwise_count(every) >= LEAST_BITS
    useful[1:] &= every[1:] != every[:-1]
    pairs = [np.zeros((0, 3), np.int64)]
    for part in range(parts := 1 + len(every) // 2**22):  # by value, to bound the memory
        places = np.flatnonzero(useful & (every % (2 * parts + 1) % parts == part))
        places = places[np.argsort(every[places], kind="stable")]
        for step in range(1, NEIGHBOURS + 1):
            equal = every[places[step:]] == every[places[:-step]]
            here, there = places[:-step][equal], places[step:][equal]
            first, second = (starts.searchsorted(at, "right") - 1 for at in (here, there))
            shift = (here - starts[first]) - (there - starts[second])
            pairs.append(np.stack([first, second, shift], 1)[first != second])
    found = np.concatenate(pairs)
    found = found[np.lexsort(found.T[::-1])]
    opens = np.flatnonzero(np.diff(found, axis=0, prepend=-1).any(1))
    found, votes = found[opens], np.diff(opens, append=len(found))
    found = found[np.lexsort((-votes, found[:, 1], found[:, 0]))]
    return found[np.diff(found[:, :2], axis=0, prepend=-1).any(1)]


def _agreement(first: Moments, second: Moments, is_short: bool) -> tuple[int, bool]:
    """How many moments are heard in both, if they agree, and whether no stretch agrees much less."""
    heard = (first["print"] != 0) & (second["print"] != 0)
    a, b = first["print"][heard], second["print"][heard]
    differing, bits = np.bitwise_count(a ^ b), np.bitwise_count(a) + np.bitwise_count(b)
    min_shared, max_mismatch = (
        (MIN_SHARED_IF_SHORT, MAX_MISMATCH_IF_SHORT) if is_short else (LEAST_SHARED, MOST_MISMATCH)
    )
    if len(a) < min_shared or bits.mean() < LEAST_BITS or differing.sum() > max_mismatch * bits.sum():
        return 0, False
    stretches = np.arange(0, max(1, len(a) - STRETCH + 1), STRETCH)
    here, there = first["band"][heard], second["band"][heard]
    other_band = (abs(abs(here) - abs(there)) > 1) & (np.maximum(here, there) > 0)
    wrong, right, moved = (
        np.add.reduceat(each, stretches, dtype=np.int64) for each in (differing, bits, other_band)
    )
    is_unlike = (wrong > MOST_IN_A_STRETCH * right) | (moved > 0.6 * np.diff(stretches, append=len(a)))
    mismatch = wrong / right
    is_even = not is_unlike.any() and mismatch.max() < 0.1 + 2 * np.median(mismatch)
    return len(a) * bool(is_unlike.mean() <= MOST_UNLIKE), bool(is_even)
