"""Synthetic test sets with known population metrics, for tests/metrics_coverage.py."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from bench.metrics import ClipScores, DetectionCounts, TagScores
from bench.metrics.intersections import CROSS, FALSE, HIT
from bench.metrics.psds import MOST_FALSE_AN_HOUR, Sweep

POPULATION_SCORE_COUNT = 30_000_000  # limit on clips x classes of the sample that stands for the population
POPULATION_CLIP_COUNT = 200_000
CLIP_SECONDS, EVENT_SEGMENTS = 10.0, 2
FALSE_CANDIDATES_PER_HOUR = 150
CROSS_TRIGGER_PROBABILITY = 0.2


@dataclass(frozen=True)
class Scenario:
    """A score distribution.

    Attributes:
        separation: The mean score of positives minus that of negatives, for noise of unit scale.
        class_spread: The classes' separations range over `separation` plus or minus this value.
        is_heavy_tailed: Whether the noise is Student's t with 2 degrees of freedom instead of normal.
        clips_per_recording: Clips of one recording share their labels and 70% of the noise variance.
    """

    separation: float
    class_spread: float = 0.0
    is_heavy_tailed: bool = False
    clips_per_recording: int = 1

    def get_separations(self, class_count):
        """Return each class's separation, in an order that is unrelated to the class sizes."""
        quantiles = (np.arange(class_count) * 0.618 + 0.2) % 1
        return self.separation + self.class_spread * (2 * quantiles - 1)

    def sample_noise(self, rng, recording_count, *shape):
        """Return noise of shape [clips, *shape]."""
        noise = rng.standard_normal((recording_count, *shape), np.float32)
        if self.clips_per_recording > 1:
            noise = noise.repeat(self.clips_per_recording, axis=0)
            noise = 0.7**0.5 * noise + 0.3**0.5 * rng.standard_normal(noise.shape, np.float32)
        if self.is_heavy_tailed:
            noise /= np.sqrt(rng.standard_exponential(noise.shape, np.float32) + 1e-12)
        return noise

    def compute_survival(self, threshold):
        """Return the probability that the noise exceeds `threshold`."""
        return special.stdtr(2, -threshold) if self.is_heavy_tailed else special.ndtr(-threshold)

    def compute_threshold(self, survival):
        """Invert `compute_survival`."""
        if self.is_heavy_tailed:
            return (1 - 2 * survival) / np.sqrt(2 * survival * (1 - survival))
        return -special.ndtri(survival)


SCENARIOS = {
    "weak": Scenario(1.0),
    "strong": Scenario(3.5, class_spread=0.5),
    "heavy-tailed": Scenario(5.0, class_spread=4.0, is_heavy_tailed=True),
    "clustered": Scenario(2.0, class_spread=1.0, clips_per_recording=2),
}


def count_recordings(task, sizes):
    """Return the number of test recordings, for `sizes` positive recordings in each class."""
    if task == "clips":
        return int(sizes.sum())
    return int(max(sizes.sum() // (2 if task == "tags" else 8), 4 * sizes.max()))


def sample_truth(rng, sizes, recording_count):
    """Return [recordings, classes] labels, with `sizes` positives placed independently in each class."""
    truth = np.zeros((recording_count, len(sizes)), bool)
    for label, size in enumerate(sizes):
        truth[rng.choice(recording_count, size, replace=False), label] = True
    return truth


def sample_clips(rng, scenario, sizes):
    """Return softmax scores, which make the classes dependent."""
    labels = np.repeat(np.arange(len(sizes)), sizes * scenario.clips_per_recording)
    logits = scenario.sample_noise(rng, sizes.sum(), len(sizes))
    logits[np.arange(len(labels)), labels] += scenario.get_separations(len(sizes))[labels]
    return ClipScores(labels, special.softmax(logits, axis=1))


def sample_tags(rng, scenario, sizes):
    truth = sample_truth(rng, sizes, count_recordings("tags", sizes))
    scores = scenario.sample_noise(rng, *truth.shape)
    truth, separations = (
        truth.repeat(scenario.clips_per_recording, axis=0),
        scenario.get_separations(len(sizes)),
    )
    scores += truth * separations.astype(np.float32)
    return TagScores(truth, scores, scores > 0.5 + 0.6 * separations)


def get_timing_probabilities(scenario, class_count):
    """Return the probability that a detected event meets the strict and the lenient timing criteria."""
    strict = special.expit(scenario.get_separations(class_count) - 1)
    return {"psds1": strict, "psds2": np.sqrt(strict)}


def sample_events(rng, scenario, sizes):
    """Return the counts of a detector with one scored candidate per event, and Poisson false candidates.

    The counts are built directly, in the stored form for every threshold, because frame scores for 200
    classes would be too slow.
    """
    class_count, repeats = len(sizes), scenario.clips_per_recording
    truth = sample_truth(rng, sizes, count_recordings("events", sizes))
    recording, label = np.nonzero(truth)
    clip, label = (recording[:, None] * repeats + np.arange(repeats)).ravel(), label.repeat(repeats)
    truth, separations = truth.repeat(repeats, axis=0), scenario.get_separations(class_count)
    scores = scenario.sample_noise(rng, len(recording)) + separations[label]
    timing = rng.random(len(recording)).repeat(repeats)
    is_timed = {
        name: timing < p[label] for name, p in get_timing_probabilities(scenario, class_count).items()
    }

    false_count = rng.poisson(FALSE_CANDIDATES_PER_HOUR * CLIP_SECONDS / 3600 * truth.size / repeats)
    false_label = rng.integers(class_count, size=false_count).repeat(repeats)
    false_clip = (
        rng.integers(len(truth) // repeats, size=(false_count, 1)) * repeats + np.arange(repeats)
    ).ravel()
    false_scores = scenario.sample_noise(rng, false_count)
    target = rng.integers(len(clip), size=len(false_clip))
    is_cross = (rng.random(len(target)) < CROSS_TRIGGER_PROBABILITY) & (label[target] != false_label)

    def tabulate(clips, labels, kinds, candidate_scores, mask):
        return np.stack(np.broadcast_arrays(clips, labels, kinds, 0, 1))[:, mask], candidate_scores[mask]

    changes, thresholds = {}, {}
    for name in is_timed:
        parts = [
            tabulate(clip, label, HIT, scores, is_timed[name]),
            tabulate(false_clip, false_label, FALSE, false_scores, slice(None)),
            tabulate(
                clip[target], false_label, CROSS + label[target], false_scores, is_cross & (name == "psds2")
            ),
        ]
        changes[name], thresholds[name] = map(np.hstack, zip(*parts, strict=True))

    def count(clips, labels, mask):
        cells = (clips * class_count + labels)[mask]
        return np.bincount(cells, minlength=truth.size).reshape(truth.shape).astype(np.int8)

    is_detected = scores > 0.5 + 0.4 * separations[label]
    detected, matched = count(clip, label, is_detected), count(clip, label, is_detected & is_timed["psds1"])
    false = count(false_clip, false_label, false_scores > 0.5 + 0.4 * separations[false_label])
    positives = truth.astype(np.int8)
    hits = detected + matched  # a mistimed detection overlaps one of the event's two segments
    durations = np.full(len(truth), CLIP_SECONDS)
    return DetectionCounts(
        np.stack([hits, EVENT_SEGMENTS * positives, hits + false], axis=-1),
        np.stack([matched, positives, detected + false], axis=-1),
        (EVENT_SEGMENTS * positives - hits + false).sum(axis=1),
        Sweep(0, durations, positives, EVENT_SEGMENTS * positives, changes, thresholds),
    )


def compute_event_truth(scenario, sizes):
    """Compute the population metrics of `sample_events` from expected counts."""
    separations, timing = scenario.get_separations(len(sizes)), get_timing_probabilities(scenario, len(sizes))
    hours, threshold = count_recordings("events", sizes) * CLIP_SECONDS / 3600, 0.5 + 0.4 * separations
    detected = sizes * scenario.compute_survival(threshold - separations)
    false = FALSE_CANDIDATES_PER_HOUR * hours * scenario.compute_survival(threshold)
    matched = detected * timing["psds1"]
    hits = detected + matched
    truth = {
        "segment_error_rate": (EVENT_SEGMENTS * sizes - hits + false).sum() / (EVENT_SEGMENTS * sizes.sum())
    }
    for kind, true_positives, total in (
        ("segment", hits, EVENT_SEGMENTS * sizes + hits + false),
        ("event", matched, sizes + detected + false),
    ):
        truth[f"{kind}_f1_micro"] = 2 * true_positives.sum() / total.sum()
        truth[f"{kind}_f1_macro"] = (2 * true_positives / total).mean()
    cross_cost = 0.5 * CROSS_TRIGGER_PROBABILITY * hours / (sizes.sum() * EVENT_SEGMENTS / 3600)
    rates = MOST_FALSE_AN_HOUR * (np.arange(4000)[:, None] + 0.5) / 4000
    for name, cost in (("psds1", 1), ("psds2", 1 + cross_cost)):
        thresholds = scenario.compute_threshold(rates / cost / FALSE_CANDIDATES_PER_HOUR)
        recall = timing[name] * scenario.compute_survival(thresholds - separations)
        truth[name] = np.maximum(recall.mean(axis=1) - recall.std(axis=1), 0).mean()
    return truth


SAMPLERS = {"clips": sample_clips, "tags": sample_tags, "events": sample_events}


def compute_truth(task, scenario, sizes):
    """Return each metric's population value, at the class proportions of `sizes`."""
    if task == "events":
        return compute_event_truth(scenario, sizes)
    proportions = sizes // np.gcd.reduce(sizes) * 2
    return _score_population(task, scenario, tuple(proportions.tolist()))


@cache
def _score_population(task, scenario, proportions):
    sizes = np.array(proportions)
    clip_count = min(POPULATION_CLIP_COUNT, POPULATION_SCORE_COUNT // len(sizes))
    independent = Scenario(scenario.separation, scenario.class_spread, scenario.is_heavy_tailed)
    population_sizes = sizes * (clip_count // count_recordings(task, sizes))
    return SAMPLERS[task](np.random.default_rng(0), independent, population_sizes).metrics()
