"""From detection scores to events: class-wise median filters and thresholds, and their tuning."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bench.metrics import Events, FrameScores, Scoring, count_detections
from bench.metrics.arrays import Floats, f1, ratio
from bench.tasks.events.timing import Timing
from bench.tasks.task import Decoding

Cells = NDArray[np.float32]  # one clip's probabilities: [cells, classes]
# Nearest to 0.5 first, so that a tie keeps the plain setting.
THRESHOLDS = np.array([0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.15, 0.1, 0.9, 0.05, 0.95, 0.02, 0.99, 0.999])
WORST_ERROR_RATE = 0.9  # past 1, saying nothing would be better
# In summed F1, times the class's clips squared, for a step of 1 in a threshold's logit or in the filters.
DEPARTURE_COST = 3.0


def plain_decoding(classes: int) -> Decoding:
    return Decoding((0.5,) * classes, (1,) * classes)


def tuned_decoding(
    scores: Sequence[Cells], reference: Events, durations: Floats, timing: Timing, scoring: Scoring
) -> Decoding:
    """The setting with the best sum of segment F1 and event F1 over all classes.

    A class departs from it where its own gain outweighs the distance. More clips add to the gain.
    """
    classes = scores[0].shape[1]
    smoothed = (smooth(scores, durations, (cells,) * classes, timing) for cells in timing.medians)
    tried = [
        count_detections(reference, frames.above(threshold), durations, classes, scoring=scoring)
        for frames in smoothed
        for threshold in THRESHOLDS
    ]
    segments, events = (
        np.array([getattr(each, kind).sum(0) for each in tried]) for kind in ("segments", "events")
    )
    errors = np.array([each.segment_errors.sum() for each in tried])
    shared = _merit(segments.sum(1), events.sum(1), errors).argmax()
    median, threshold = np.divmod(np.arange(len(tried)), len(THRESHOLDS))
    logit = np.log(THRESHOLDS / (1 - THRESHOLDS))[threshold]
    distance = (logit - logit[shared]) ** 2 + (median - median[shared]) ** 2
    clips = reference.presence(len(scores), classes).sum(0)
    own = _merit(segments, events, np.maximum(segments[..., 1], segments[..., 2]) - segments[..., 0])
    best = (clips**2 * own - DEPARTURE_COST * distance[:, None]).argmax(0)
    return Decoding(
        tuple(THRESHOLDS[threshold[best]].tolist()), tuple(timing.medians[i] for i in median[best])
    )


def _merit(segments: Floats, events: Floats, errors: Floats) -> Floats:
    excess = np.maximum(ratio(errors, segments[..., 1]) - WORST_ERROR_RATE, 0)
    return np.asarray(f1(segments) + f1(events) - 5 * excess)


def decode_events(scores: Sequence[Cells], durations: Floats, decoding: Decoding, timing: Timing) -> Events:
    return smooth(scores, durations, decoding.median_cells, timing).above(np.array(decoding.thresholds))


def mean_scores(events: Events, scores: Sequence[Cells], timing: Timing) -> Floats:
    """Each detection's mean probability over its cells."""
    first = np.rint(events.onset / timing.cell).astype(int)
    last = np.maximum(np.ceil(events.offset / timing.cell - 1e-6).astype(int), first + 1)
    spans = zip(events.clip, first, last, events.label, strict=True)
    return np.array([scores[clip][a:b, label].mean() for clip, a, b, label in spans], np.float64).round(4)


def smooth(scores: Sequence[Cells], durations: Floats, medians: Sequence[int], timing: Timing) -> FrameScores:
    """All clips' cells end to end, through each class's median filter."""
    lengths, reach = np.array([len(clip) for clip in scores]), max(medians) // 2
    clip = np.repeat(np.arange(len(scores)), lengths)
    place = np.arange(len(clip)) - (np.cumsum(lengths) - lengths)[clip]
    values = np.concatenate(scores)
    if reach:
        from scipy.ndimage import median_filter

        padded = np.concatenate([np.pad(cells, ((reach, reach), (0, 0)), "edge") for cells in scores])
        inside = np.arange(len(clip)) + reach * (2 * clip + 1)
        for label, cells in enumerate(medians):
            values[:, label] = median_filter(padded[:, label], cells)[inside]
    onset, offset = ((cell * timing.cell).round(6) for cell in (place, place + 1))
    return FrameScores(clip, onset, np.minimum(offset, durations[clip]), values)
