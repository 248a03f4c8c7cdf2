"""Detections against the reference, by segment and by event. Both sides come in merged.

Everything works on interval ends, so the cost follows the number of events, not the hours of audio.
"""

import numpy as np

from bench.metrics.arrays import Floats, Ints, tally
from bench.metrics.events import Events, spread, stamps
from bench.metrics.scoring import Scoring


def in_segments(events: Events, seconds: float) -> Events:
    """Events widened to whole segments, which times then count. Each is claimed once for a class."""
    onset, offset = (
        time if seconds == 1 else (time / seconds).round(9) for time in (events.onset, events.offset)
    )
    start, stop = np.floor(onset), np.ceil(offset)
    follows = (events.clip[1:] == events.clip[:-1]) & (events.label[1:] == events.label[:-1])
    start[1:] = np.where(follows, np.maximum(start[1:], stop[:-1]), start[1:])
    return Events(events.clip, events.label, start, stop).take(stop > start)


def segment_counts(reference: Events, detections: Events, clips: int, classes: int) -> Floats:
    """Hit, reference and detected segments, [clips, classes, 3], from the results of `in_segments`."""
    size = clips * classes
    tracks = [_tracks(side, classes) for side in (reference, detections)]
    true = tally(tracks[0], size, reference.offset - reference.onset)
    found = tally(tracks[1], size, detections.offset - detections.onset)
    hits = (true + found - _imbalance(reference, detections, tracks, size)) / 2
    return np.stack([hits, true, found], axis=-1).reshape(clips, classes, 3)


def segment_errors(reference: Events, detections: Events, counts: Floats) -> Floats:
    """Each clip's substitutions, deletions and insertions.

    In one segment they add up to the larger side's number of classes, less the hits.
    """
    hits, true, found = counts.sum(axis=1).T
    imbalance = _imbalance(reference, detections, [reference.clip, detections.clip], len(counts))
    return np.asarray((true + found + imbalance) / 2 - hits)


def event_counts(reference: Events, detections: Events, clips: int, classes: int, scoring: Scoring) -> Floats:
    """Matched, reference and detected events: [clips, classes, 3]."""
    true, found = _tracks(reference, classes), _tracks(detections, classes)
    onsets = stamps(found, detections.onset)
    reach = scoring.collar + 1e-6  # the search is generous; the comparison below decides
    ours, theirs = spread(
        np.searchsorted(onsets, stamps(true, reference.onset - reach)),
        np.searchsorted(onsets, stamps(true, reference.onset + reach)),
    )
    onset, offset = reference.onset[ours], reference.offset[ours]
    slack = np.maximum(scoring.collar, scoring.collar_share * (offset - onset))
    close = np.abs(onset - detections.onset[theirs]) <= scoring.collar
    close &= np.abs(offset - detections.offset[theirs]) <= slack
    matched = true[_matched(ours[close], theirs[close])]
    counts = [tally(tracks, clips * classes) for tracks in (matched, true, found)]
    return np.stack(counts, axis=-1).reshape(clips, classes, 3)


def _matched(ours: Ints, theirs: Ints) -> Ints:
    """The reference events of a largest one-to-one matching among sorted candidate pairs.

    Merged events are disjoint, so each one's candidates are consecutive and never lie before its
    predecessor's. Giving each its earliest free candidate is then optimal.
    """
    contested = (np.bincount(ours)[ours] > 1) | (np.bincount(theirs)[theirs] > 1)
    won, last_ours, last_theirs = [], -1, -1
    for event, candidate in zip(ours[contested].tolist(), theirs[contested].tolist(), strict=True):
        if event > last_ours and candidate > last_theirs:
            won.append(event)
            last_ours, last_theirs = event, candidate
    return np.concatenate([ours[~contested], np.array(won, np.int64)])


def _tracks(events: Events, classes: int) -> Ints:
    return events.clip * classes + events.label


def _imbalance(reference: Events, detections: Events, tracks: list[Ints], size: int) -> Floats:
    """For each track, the integral over time of |active reference events - active detections|."""
    track = np.concatenate(tracks).repeat(2)
    time = np.concatenate(
        [np.stack([side.onset, side.offset], 1).ravel() for side in (reference, detections)]
    )
    step = np.concatenate([np.tile([1, -1], len(reference)), np.tile([-1, 1], len(detections))])
    order = np.argsort(stamps(track, time), kind="stable")
    # Every track ends level, so the jump in time to the next track weighs nothing.
    level = np.abs(np.cumsum(step[order]))
    return tally(track[order][:-1], size, level[:-1] * np.diff(time[order]))
