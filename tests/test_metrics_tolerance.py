"""Times that meet a PSDS criterion exactly, at positions with any rounding error."""

import numpy as np
import pytest

from bench.metrics import Events, FrameScores, count_detections
from bench.metrics.intersections import CROSS, FALSE, HIT

CLIP_COUNT = 500
STARTS = 1 + 0.013 * np.arange(CLIP_COUNT)
DURATIONS = np.full(CLIP_COUNT, 3600.0)
MICROSECONDS = 2e-6  # a difference that a table with six decimals can state


def make_events(onset, offset, label=0):
    """Return one event in each clip, at `STARTS` plus `onset` and `offset`, as a table would state them."""
    times = (np.round(STARTS + time, 6) for time in (onset, offset))
    return Events(np.arange(CLIP_COUNT), np.full(CLIP_COUNT, label), *times)


def count_outcomes(reference, detections, scenario, kind, source):
    """Count PSDS outcomes of `kind` for class-0 `detections`, given as an event table or as frame scores."""
    points = [detections]
    if source == "frames":
        edges = np.stack([0 * STARTS, detections.onset, detections.offset, DURATIONS], axis=1)
        scores = np.tile([[0.0, 0.0], [1.0, 0.0], [0.0, 0.0]], (CLIP_COUNT, 1))
        clips = np.arange(CLIP_COUNT).repeat(3)
        points = FrameScores(clips, edges[:, :-1].ravel(), edges[:, 1:].ravel(), scores)
    sweep = count_detections(reference, detections, DURATIONS, 2, points).sweep
    _, labels, kinds, _, amounts = sweep.changes[scenario]
    is_active = sweep.thresholds[scenario] == 1 if sweep.thresholds else True
    return amounts[(labels == 0) & (kinds == kind) & is_active].sum()


@pytest.mark.parametrize("source", ["table", "frames"])
@pytest.mark.parametrize(("scenario", "criterion"), [("psds1", 0.7), ("psds2", 0.1)])
@pytest.mark.parametrize(("shortfall", "expected"), [(0, CLIP_COUNT), (MICROSECONDS, 0)])
def test_exact_overlap_meets_gtc_and_dtc(source, scenario, criterion, shortfall, expected):
    whole, part = make_events(0, 3), make_events(0, 3 * criterion - shortfall)
    assert count_outcomes(whole, part, scenario, HIT, source) == expected
    assert count_outcomes(part, whole, scenario, HIT, source) == expected
    assert count_outcomes(part, whole, scenario, FALSE, source) == CLIP_COUNT - expected


@pytest.mark.parametrize("source", ["table", "frames"])
@pytest.mark.parametrize(("shortfall", "expected"), [(0, CLIP_COUNT), (MICROSECONDS, 0)])
def test_exact_overlap_meets_cttc(source, shortfall, expected):
    other_class = make_events(0, 0.9 - shortfall, label=1)
    assert count_outcomes(other_class, make_events(0, 3), "psds2", CROSS + 1, source) == expected


@pytest.mark.parametrize("source", ["table", "frames"])
def test_tolerance_does_not_accept_a_tiny_detection_without_overlap(source):
    assert (
        count_outcomes(make_events(0, 1), make_events(2, 2 + MICROSECONDS), "psds2", FALSE, source)
        == CLIP_COUNT
    )


def test_overlaps_of_several_detections_sum_to_gtc():
    detections = Events.join([make_events(0, 0.1), make_events(0.2, 0.4), make_events(0.6, 1)])
    assert count_outcomes(make_events(0, 1), detections, "psds1", HIT, "table") == CLIP_COUNT


def test_detection_that_starts_at_the_end_of_its_clip_is_not_a_false_positive():
    reference, detections = Events([0], [0], [0], [0.1]), Events([0, 0], [0, 0], [0, 0.3], [0.1, 1])
    assert count_detections(reference, detections, [0.1 + 0.2], 1, [detections]).metrics()["psds1"] == 1
