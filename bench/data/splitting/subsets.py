"""Parts of a training side. For one seed they are nested: a larger one holds every smaller one."""

import numpy as np

from bench.data.corpus import Corpus
from bench.metrics.arrays import Floats, Ints

FEWEST_CLIPS = 2


def share_of(corpus: Corpus, train: Ints, share: float, seed: int) -> Ints:
    """Whole groups, with the classes in about their usual shares, and each in at least one group."""
    events, rng = corpus.events_of(train), np.random.default_rng([seed, 1])
    group = np.unique(corpus.clips["likely_in_part"].to_numpy()[train], return_inverse=True)[1]
    sizes = np.bincount(group)
    # A group goes by its rarest class, and one without labels by a class of its own.
    rarity = np.bincount(events.label, minlength=len(corpus.classes)).argsort(kind="stable").argsort()
    kind = np.full(len(sizes), len(corpus.classes))
    np.minimum.at(kind, group[events.clip], rarity[events.label])
    turn = np.zeros(len(sizes))  # the share of its class that comes before a group's middle
    for members in (rng.permutation(np.flatnonzero(kind == each)) for each in np.unique(kind)):
        turn[members] = (sizes[members].cumsum() - sizes[members] / 2) / sizes[members].sum()
        turn[members[0]] = 0
    order = np.lexsort((rng.random(len(sizes)), turn))
    taken = sizes[order].cumsum()
    count = 1 + max(np.abs(taken - share * len(train)).argmin(), taken.searchsorted(FEWEST_CLIPS))
    return train[np.isin(group, order[: max(count, int((turn == 0).sum()))])]


def within_time(seconds: Floats, allowed: float, seed: int) -> Ints:
    """The places of the recordings that a person gets through, who takes them in a random order."""
    order = np.random.default_rng([seed, 2]).permutation(len(seconds))
    return np.sort(order[seconds[order].cumsum() <= allowed])
