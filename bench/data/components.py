"""Joining groups that overlap."""

import numpy as np

from bench.metrics.arrays import Ints


def joined(*groupings: Ints) -> Ints:
    """The finest grouping that keeps the groups of each whole."""
    firsts = [np.unique(numbers, return_index=True, return_inverse=True)[1:] for numbers in groupings]
    clips = np.arange(len(groupings[0]))
    return linked(len(clips), np.hstack([[clips, first[inverse]] for first, inverse in firsts]))


def linked(clips: int, pairs: Ints) -> Ints:
    """A number for each clip, equal along every chain of `pairs`, which is [2, any]."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(clips, clips))
    return np.asarray(connected_components(links)[1], np.int64)


def list_members(groups: Ints) -> list[Ints]:
    """Return the indices of each group, in order of the groups' numbers."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
