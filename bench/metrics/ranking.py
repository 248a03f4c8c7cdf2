"""Which of several systems differ, with one error rate for all pairs: a step-down max-T test.

The null distribution comes from sign flips of the blocks' jackknife pseudo-values (Westfall and Young,
1993). Unlike a Bonferroni-like correction, it knows that the pairs share their systems and their clips.
Where the flips alone separate equal systems too often, a pair must also pass Holm's correction of its t-test.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.metrics.arrays import ALPHA, Bools, Floats, ratio
from bench.metrics.comparison import block_count, paired_tests
from bench.metrics.intervals import MOST_BLOCKS, Estimate

FLIPS = 2048
FEWEST_BLOCKS = 6  # with five, winning on every one happens by chance once in 16
SEEDS_MATTER_FROM = 20  # blocks; with fewer, their own variance hides that of the seeds
PAIRS_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class Ranking:
    beats: Bools  # [systems, systems]
    p: Floats  # of each pair, adjusted for all of them

    @property
    def best(self) -> list[int]:
        """The best rank that each system could hold."""
        return [1 + int(losses) for losses in self.beats.sum(0)]

    @property
    def worst(self) -> list[int]:
        return [len(self.beats) - int(wins) for wins in self.beats.sum(1)]


def rank(estimates: Sequence[Estimate], lower_is_better: bool = False) -> Ranking:
    count = len(estimates)
    p, first_and_second = np.ones((count, count)), np.triu_indices(count, 1)
    if count > 1 and block_count(estimates) > 1:
        p[first_and_second] = p[first_and_second[::-1]] = _adjusted(estimates)
    means = np.array([estimate.mean for estimate in estimates]) * (-1 if lower_is_better else 1)
    return Ranking((p <= ALPHA) & (means[:, None] > means), p)


def can_rank(estimates: Sequence[Estimate]) -> bool:
    """Whether any gap could separate two of these systems."""
    return len(estimates) < 2 or block_count(estimates) >= FEWEST_BLOCKS


def _adjusted(estimates: Sequence[Estimate]) -> Floats:
    from scipy.special import stdtrit

    blocks = block_count(estimates)
    pseudo = np.array([each.mean + each.influence * np.sqrt(blocks * (blocks - 1)) for each in estimates])
    # The seeds' spread enters here: each pair counts as the t of the blocks alone that has its own p-value.
    own = paired_tests(estimates, floored=False).p
    t = -stdtrit(blocks - 1, np.maximum(own, 1e-100) / 2)
    observed = ratio(t, np.sqrt(blocks - 1 + t**2))  # the mean difference over its root mean square
    signs, (first, second) = _signs(blocks), np.triu_indices(len(estimates), 1)
    order, highest, p = np.argsort(observed, kind="stable"), np.zeros(len(signs)), np.zeros(len(observed))
    for start in range(0, len(order), PAIRS_AT_ONCE):
        pairs = order[start : start + PAIRS_AT_ONCE]
        gaps = pseudo[first[pairs]] - pseudo[second[pairs]]
        flipped = ratio(np.abs(gaps @ signs.T) / blocks, np.sqrt((gaps**2).mean(1, keepdims=True)))
        flipped[:, 0] = 1  # the signs as they were seen
        peaks = np.maximum(np.maximum.accumulate(flipped, 0), highest)
        p[pairs], highest = (peaks >= observed[pairs, None] - 1e-9).mean(1), peaks[-1]
    holm = own[order] * np.arange(1, len(order) + 1) * _holm_factor(estimates, blocks)
    p[order] = np.maximum(p[order], np.minimum(1, holm))
    p[order[::-1]] = np.maximum.accumulate(p[order[::-1]])
    return p


def _holm_factor(estimates: Sequence[Estimate], blocks: int) -> int:
    """On Holm's p-values: the least that keeps errors near 5% in tests/rank_simulation.py. 0 is no test."""
    is_few = blocks < MOST_BLOCKS
    if len(estimates) > 2 and is_few and not estimates[0].is_smooth:
        return 3
    if len(estimates) > 2 and blocks >= SEEDS_MATTER_FROM and any(each.seeds > 1 for each in estimates):
        return 2  # a few seeds give their spread too loosely for the far tail
    return int(is_few)


def _signs(blocks: int) -> Floats:
    """Every pattern where they are few, up to a flip of all. The first flips nothing."""
    if 2 ** (blocks - 1) <= FLIPS:
        bits = np.arange(2 ** (blocks - 1))[:, None] >> np.arange(blocks) & 1
    else:  # RandomState's stream is fixed for good
        bits = np.random.RandomState(0).randint(2, size=(FLIPS, blocks)) * (np.arange(FLIPS) > 0)[:, None]
    return np.asarray(1.0 - 2 * bits)
