"""What PSDS counts at each operating point: hits, false positives and cross-triggers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.metrics.arrays import Array, Floats, Ints, narrowed, tally
from bench.metrics.events import Events, spread, stamps
from bench.metrics.tolerance import is_inside_clip, meets_criterion

# What a count is of. CROSS + c is a cross-trigger on class c.
HIT, FALSE, CROSS = 0, 1, 2


@dataclass(frozen=True)
class Scenario:
    dtc: float  # the share of a detection that must lie on its class
    gtc: float  # the share of a reference event that such detections must cover
    cttc: float  # the share of a false detection that must lie on another class to cross-trigger it
    alpha_ct: float  # the cost of cross-triggers


SCENARIOS = {"psds1": Scenario(0.7, 0.7, 0.3, 0.0), "psds2": Scenario(0.1, 0.1, 0.3, 0.5)}


def count_changes(
    reference: Events, points: Sequence[Events], durations: Floats, classes: int
) -> dict[str, Array]:
    """For each scenario, int[5, changes]: clip, class, kind, operating point, change from the last point.

    A clip's counts are mostly zero and seldom move between thresholds, so their changes are few.
    """
    reference = by_onset(reference)
    found: dict[str, list[Ints]] = {name: [] for name in SCENARIOS}
    for point, events in enumerate(points):
        detections = by_onset(events.merged())
        pairs = overlaps(reference, detections)
        for name, scenario in SCENARIOS.items():
            cells = _judge(reference, detections, pairs, durations, classes, scenario)
            found[name].append(cells * len(points) + point)
    shape = (len(durations), classes, CROSS + classes, len(points))
    return {name: _changes(np.concatenate(cells), shape) for name, cells in found.items()}


def by_onset(events: Events) -> Events:
    lasting = events.take(events.offset > events.onset)
    return lasting.take(np.argsort(stamps(lasting.clip, lasting.onset), kind="stable"))


def overlaps(reference: Events, detections: Events) -> tuple[Ints, Ints, Floats]:
    """Each reference event and detection that overlap, of any classes, and by how many seconds."""
    true, found = stamps(reference.clip, reference.onset), stamps(detections.clip, detections.onset)
    # Of two events that overlap, one starts inside the other.
    earlier = spread(found.searchsorted(true), found.searchsorted(stamps(reference.clip, reference.offset)))
    later = spread(
        true.searchsorted(found, "right"), true.searchsorted(stamps(detections.clip, detections.offset))
    )
    ours, theirs = np.concatenate([later[1], earlier[0]]), np.concatenate([later[0], earlier[1]])
    start = np.maximum(reference.onset[ours], detections.onset[theirs])
    return ours, theirs, np.minimum(reference.offset[ours], detections.offset[theirs]) - start


def _judge(
    reference: Events,
    detections: Events,
    pairs: tuple[Ints, Ints, Floats],
    durations: Floats,
    classes: int,
    scenario: Scenario,
) -> Ints:
    """A flat index into [clips, classes, kinds] for each hit, false positive and cross-trigger."""

    def cells(events: Events, which: Array, kind: Ints | int) -> Ints:
        return np.asarray((events.clip[which] * classes + events.label[which]) * (CROSS + classes) + kind)

    ours, theirs, seconds = pairs
    same = reference.label[ours] == detections.label[theirs]
    detection_lengths, reference_lengths = (side.offset - side.onset for side in (detections, reference))
    right = meets_criterion(tally(theirs, len(detections), seconds * same), detection_lengths, scenario.dtc)
    covered = tally(ours, len(reference), seconds * (same & right[theirs]))
    hit = meets_criterion(covered, reference_lengths, scenario.gtc)
    in_clip = is_inside_clip(detections.onset, detections.offset, durations[detections.clip])
    found = [cells(reference, hit, HIT), cells(detections, ~right & in_clip, FALSE)]
    if scenario.alpha_ct:
        stray = ~same & ~right[theirs]
        keys, index = np.unique(theirs[stray] * classes + reference.label[ours[stray]], return_inverse=True)
        overlap = tally(index, len(keys), seconds[stray])
        is_cross_trigger = meets_criterion(overlap, detection_lengths[keys // classes], scenario.cttc)
        detection, other = np.divmod(keys[is_cross_trigger], classes)
        found.append(cells(detections, detection, CROSS + other))
    return np.concatenate(found)


def _changes(cells: Ints, shape: tuple[int, int, int, int]) -> Array:
    """Flat indices into `shape`, one a counted thing, as the counts' differences along its last axis."""
    cells, counts = np.unique(cells, return_counts=True)
    point = cells % shape[-1]
    continues = (np.diff(cells, prepend=-1) == 1) & (point > 0)
    rise = counts - np.roll(counts, 1) * continues
    ends = ~np.roll(continues, -1) & (point < shape[-1] - 1)
    where = np.concatenate([cells[rise != 0], cells[ends] + 1])
    change = np.concatenate([rise[rise != 0], -counts[ends]])
    order = np.argsort(where, kind="stable")
    return narrowed(np.stack([*np.unravel_index(where[order], shape), change[order]]))
