"""Sharing out clips with groups kept whole and classes kept in proportion.

scikit-learn's grouped splitters cut into equal folds alone, and take one label a clip.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.files import digest
from bench.metrics import Events
from bench.metrics.arrays import Bools, Ints

Counts = list[dict[int, int]]  # for each group, its clips with each class
ALL = -1  # stands for all clips, as if they were a class


def cut(
    groups: NDArray[Any],
    contents: Sequence[str],
    events: Events,
    share: float,
    previous: tuple[Bools, Bools] | None = None,
) -> NDArray[np.bool_]:
    """Which clips to hold out. With two groups or more, neither side is empty.

    A group's lot is a hash of its first clip's `contents`, so other clips that come or go change few sides.
    `previous` is the clips that were held out before, and those that were kept. A group with clips of just
    one of the two stays on that side, even if a side is then empty.
    """
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    lots = np.array([int(digest(contents[clip]), 16) / 2**64 for clip in first.tolist()])
    order = np.lexsort((first, abs(lots - share)))  # those that fell nearest the line are the first to move
    group = order.argsort()[group]
    was_held, was_kept = (
        np.isin(np.arange(len(lots)), group[side]) for side in previous or [np.zeros(len(group), bool)] * 2
    )
    held = np.where(was_held == was_kept, (lots < share)[order], was_held).tolist()
    counts, movable = _count(group, events), np.flatnonzero(was_held == was_kept).tolist()
    # Class by class, so that a new clip unsettles its own class alone; together only if roundings add up.
    by_class = [{name: n for name, n in own.items() if name != ALL} or own for own in counts]
    _even_out(by_class, held, share, movable)
    if abs(np.array(held)[group].mean() - share) > 0.05 * min(share, 1 - share):
        _even_out(counts, held, share, movable)
    _spread_classes(counts, held, set(movable))
    return np.asarray(np.array(held)[group], bool)


def deal(groups: NDArray[np.str_], events: Events, hands: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Each clip's hand, of several equal ones. Groups go, rarest class first, where it is scarcest."""
    group, names = pd.factorize(groups)
    present, label = np.unique(events.label, return_inverse=True)
    has = np.zeros((len(names), len(present)), bool)
    has[group[events.clip], label] = True
    rarity = np.where(has, has.sum(0), np.inf)
    held, hand = np.zeros((hands, has.shape[1]), int), np.zeros(len(names), np.int64)
    for one in sorted(rng.permutation(len(names)), key=lambda one: rarity[one].min()):
        hand[one] = np.lexsort((held.sum(1), held[:, rarity[one].argmin()]))[0]
        held[hand[one]] += has[one]
    return hand[group]


def home_folds(groups: NDArray[Any], folds: NDArray[np.str_]) -> NDArray[np.str_]:
    """For each clip, the fold that has most of its group, or the first of equals."""
    sizes = pd.DataFrame({"group": groups, "fold": folds}).value_counts().reset_index()
    homes = sizes.sort_values(["count", "fold"], ascending=[False, True]).drop_duplicates("group")
    return homes.set_index("group")["fold"].reindex(groups).to_numpy(str)


def _count(group: Ints, events: Events) -> Counts:
    counts = [{ALL: clips} for clips in np.bincount(group).tolist()]
    clip, label = np.unique(np.stack([events.clip, events.label]), axis=1)
    for (one, name), clips in Counter(zip(group[clip].tolist(), label.tolist(), strict=True)).items():
        counts[one][name] = clips
    return counts


def _even_out(counts: Counts, held: list[bool], share: float, movable: list[int]) -> None:
    """Move each group that lowers the chi-squared distance from the wanted counts, until none does."""
    totals, excess = Counter[int](), defaultdict[int, float](float)
    for own, is_held in zip(counts, held, strict=True):
        for name, clips in own.items():
            totals[name] += clips
            excess[name] += clips * (is_held - share)
    has_moved = True
    while has_moved:
        has_moved = False
        for one in movable:
            own, sign = counts[one], -1 if held[one] else 1
            if sum(n * (2 * sign * excess[name] + n) / totals[name] for name, n in own.items()) < -1e-9:
                held[one], has_moved = not held[one], True
                for name, clips in own.items():
                    excess[name] += sign * clips


def _spread_classes(counts: Counts, held: list[bool], movable: set[int]) -> None:
    """Give the held side each class that the other can spare; then give the kept side every class."""
    having: dict[int, list[int]] = defaultdict(list)
    for one, own in enumerate(counts):
        for name in own:
            having[name].append(one)
    kept = Counter(name for own, is_held in zip(counts, held, strict=True) if not is_held for name in own)

    def move_smallest(among: list[int]) -> None:
        if among := [one for one in among if one in movable]:
            one = min(among, key=lambda one: counts[one][ALL])
            held[one] = not held[one]
            kept.update(dict.fromkeys(counts[one], -1 if held[one] else 1))

    for name, groups in sorted(having.items(), reverse=True):
        if kept[name] == len(groups):
            move_smallest([one for one in groups if all(kept[other] > 1 for other in counts[one])])
    for name, groups in sorted(having.items(), reverse=True):
        if not kept[name]:
            move_smallest(groups)
    if not any(held) and len(held) > 1:
        move_smallest(having[ALL])
