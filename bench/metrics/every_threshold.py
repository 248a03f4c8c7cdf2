"""What PSDS counts at every threshold that frame scores allow (Ebbers et al., arXiv:2201.13148).

As the threshold falls, detections appear, grow and merge. They form a tree with at most a node for each
cell, so the work follows the number of cells, and not cells times thresholds.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bench.metrics.arrays import Array, Bools, Floats, Ints, narrowed, tally
from bench.metrics.events import Events, spread
from bench.metrics.intersections import CROSS, FALSE, HIT, SCENARIOS, Scenario, by_onset, overlaps
from bench.metrics.tolerance import is_inside_clip, meets_criterion

Changes = tuple[Ints, Ints | int, Ints, Ints | int]  # clips, kinds, places among the thresholds, amounts


class FrameScores(NamedTuple):
    """Cells in order of clip and time. Within a clip, each starts where the one before it ends."""

    clip: Ints
    onset: Floats
    offset: Floats
    scores: Array  # [cells, classes]

    def above(self, thresholds: float | Floats) -> Events:
        """Each run of cells that pass their class's threshold."""
        active, joined = (self.scores > thresholds).T, self.clip[1:] == self.clip[:-1]
        goes_on = active[:, 1:] & active[:, :-1] & joined
        label, first = np.nonzero(active & ~np.pad(goes_on, ((0, 0), (1, 0))))
        last = np.nonzero(active & ~np.pad(goes_on, ((0, 0), (0, 1))))[1]
        return Events(self.clip[first], label, self.onset[first], self.offset[last])


def count_at_every_threshold(
    reference: Events, frames: FrameScores, durations: Floats, most_false: float
) -> dict[str, tuple[Array, Array]]:
    """For each scenario, changes as `count_changes` gives them, and the score at which each happens.

    Thresholds that give a class over `most_false` false positives are off the chart, and are not kept apart.
    """
    reference, (cells, classes) = by_onset(reference), frames.scores.shape
    pairs = overlaps(reference, Events(frames.clip, 0 * frames.clip, frames.onset, frames.offset))
    covered = np.zeros((cells + 1, classes))  # seconds of each class's events, before each cell
    np.add.at(covered, (pairs[1] + 1, reference.label[pairs[0]]), pairs[2])
    covered.cumsum(0, out=covered)
    found: dict[str, list[tuple[Array, Array]]] = {name: [] for name in SCENARIOS}
    for label in range(classes):
        tree, own = _Tree(frames, label), reference.label[pairs[0]] == label
        own_pairs = pairs[0][own], pairs[1][own], pairs[2][own]
        for name, scenario in SCENARIOS.items():
            judge = _Judge(tree, reference, own_pairs, covered, durations, scenario, most_false)
            found[name].append(judge.changes())
    return {
        name: (narrowed(np.hstack([each[0] for each in parts])), np.hstack([each[1] for each in parts]))
        for name, parts in found.items()
    }


class _Tree:
    """Every detection of one class: its cells, and where among the falling thresholds it exists."""

    def __init__(self, frames: FrameScores, label: int) -> None:
        self.label, scores = label, frames.scores[:, label]
        falling, place = np.unique(-scores, return_inverse=True)
        self.thresholds, self.cell_places = -falling, place
        left = _reach(place, frames.clip)
        right = len(place) - _reach(place[::-1], frames.clip[::-1])[::-1]
        _, cell, self.node_of_cell = np.unique(left * (len(place) + 1) + right, True, True)
        self.left, self.right, self.birth, self.clip = left[cell], right[cell], place[cell], frames.clip[cell]
        self.onset, self.offset = frames.onset[self.left], frames.offset[self.right - 1]
        beside = np.stack([self.left - 1, self.right]).clip(0, len(place) - 1)
        is_beside = (frames.clip[beside] == self.clip) & (place[beside] > self.birth)
        places = np.where(is_beside, place[beside], len(falling))
        self.death = places.min(0)  # past the last place, for a whole clip
        self.parent = np.where(is_beside.any(0), self.node_of_cell[np.choose(places.argmin(0), beside)], -1)


def _reach(places: Ints, clips: Ints) -> Ints:
    """For each cell, the first of the run of its clip's cells that ends in it and scores no lower."""
    index = np.arange(len(places))
    start = np.maximum.accumulate(np.where(np.diff(clips, prepend=-1) != 0, index, 0))
    worst = [places]  # of the 1, 2, 4... cells that end in each
    while (size := 2 ** (len(worst) - 1)) * 2 <= (index - start).max():
        worst.append(np.maximum(worst[-1], worst[-1][np.maximum(index - size, 0)]))
    for power in reversed(range(len(worst))):
        index = index - 2**power * ((index - 2**power >= start) & (worst[power][index - 1] <= places))
    return index


class _Judge:
    def __init__(
        self,
        tree: _Tree,
        reference: Events,
        pairs: tuple[Ints, Ints, Floats],
        covered: Floats,
        durations: Floats,
        scenario: Scenario,
        most_false: float,
    ) -> None:
        self.tree, self.reference, self.pairs, self.covered, self.scenario = (
            tree,
            reference,
            pairs,
            covered,
            scenario,
        )
        self.lengths, own = tree.offset - tree.onset, covered[:, tree.label]
        self.right: Bools = meets_criterion(own[tree.right] - own[tree.left], self.lengths, scenario.dtc)
        self.false = ~self.right & is_inside_clip(tree.onset, tree.offset, durations[tree.clip])
        size = len(tree.thresholds) + 1
        counts = (tally(tree.birth[self.false], size) - tally(tree.death[self.false], size)).cumsum()[:-1]
        on_chart = counts <= most_false
        self.kept = np.flatnonzero(on_chart | np.append(True, on_chart[:-1]))

    def changes(self) -> tuple[Array, Array]:
        """Each is moved on to the next threshold that is kept, and those that then cancel are dropped."""
        parts = [np.broadcast_arrays(*part) for part in (self._hits(), *self._mistakes())]
        clip, kind, place, amount = np.hstack(parts)
        shape = int(clip.max(initial=0)) + 1, int(kind.max(initial=0)) + 1, len(self.kept) + 1
        flat = np.ravel_multi_index((clip, kind, self.kept.searchsorted(place)), shape)
        cells, index = np.unique(flat, return_inverse=True)
        amount, (clip, kind, point) = tally(index, len(cells), amount), np.unravel_index(cells, shape)
        real = (amount != 0) & (point < len(self.kept))
        table = np.stack([clip, np.full_like(clip, self.tree.label), kind, 0 * clip, amount.astype(np.int64)])
        return table[:, real], self.tree.thresholds[self.kept[point[real]]]

    def _mistakes(self) -> Iterator[Changes]:
        tree = self.tree
        lasts = self.kept.searchsorted(tree.birth) < self.kept.searchsorted(tree.death)
        nodes = np.flatnonzero(self.false & lasts)
        kinds: list[tuple[Ints, Ints | int]] = [(nodes, FALSE)]
        if self.scenario.alpha_ct:
            nodes = np.flatnonzero(~self.right & lasts)
            shared = self.covered[tree.right[nodes]] - self.covered[tree.left[nodes]]
            shared[:, tree.label] = -1
            which, other = np.nonzero(meets_criterion(shared, self.lengths[nodes, None], self.scenario.cttc))
            kinds.append((nodes[which], CROSS + other))
        for nodes, kind in kinds:
            yield tree.clip[nodes], kind, tree.birth[nodes], 1
            yield tree.clip[nodes], kind, tree.death[nodes], -1

    def _hits(self) -> Changes:
        """A cell covers its event from its own score on, for as long as the detection around it is right."""
        tree, (events, cells, seconds) = self.tree, self.pairs
        order = np.argsort(cells, kind="stable")
        turns = np.flatnonzero((tree.parent >= 0) & (self.right != self.right[tree.parent]))
        node, at = spread(*(cells[order].searchsorted(edge[turns]) for edge in (tree.left, tree.right)))
        node, at = turns[node], order[at]
        event = np.concatenate([events, events[at]])
        place = np.concatenate([tree.cell_places[cells], tree.death[node]])
        gain = np.concatenate(
            [seconds * self.right[tree.node_of_cell[cells]], seconds[at] * (1 - 2 * self.right[node])]
        )
        order = np.lexsort((place, event))
        event, place, gain = event[order], place[order], gain[order]
        is_first, total = np.diff(event, prepend=-1) != 0, gain.cumsum()
        total -= (total - gain)[is_first][is_first.cumsum() - 1]
        length = (self.reference.offset - self.reference.onset)[event]
        is_hit = meets_criterion(total, length, self.scenario.gtc).astype(np.int64)
        return self.reference.clip[event], HIT, place, is_hit - np.roll(is_hit, 1) * ~is_first
