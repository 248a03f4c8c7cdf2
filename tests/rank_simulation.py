"""How often a board of ten rows separates any two that are equal. Run it for docs/statistics.md."""

import sys
from itertools import product

import numpy as np
from metrics_simulation import CLASSES, SKILL, World

from bench.metrics import Events, count_detections, rank, resample

ROWS, THRESHOLDS = 10, (1.6, 1.2, 0.8, 0.4)
METRICS = {"clips": ("accuracy", "map"), "events": ("segment_f1_micro", "event_f1_micro", "psds1", "psds2")}


def detections(world, scores, random):
    """One event a class a minute-long clip, if its score passes. A lower score is also timed worse."""
    clip, label = np.indices(scores.shape).reshape(2, -1)
    onset = 5.0 + 12 * label
    slip = random.normal(0, 0.5, len(clip)) / (1 + np.maximum(scores.ravel(), 0) ** 2)
    reference, found = (
        Events(clip, label, onset, onset + 2).take(world.truth.ravel()),
        Events(clip, label, onset + slip, onset + slip + 2),
    )
    points = [found.take(scores.ravel() > threshold) for threshold in THRESHOLDS]
    return count_detections(reference, points[2], np.full(len(scores), 60.0), CLASSES, points)


def simulate(task, groups, seeds, trials, gap=0.0):
    """By metric: the share of boards that separate an equal pair, and of unequal pairs that are separated.

    Half of the rows have `gap` more skill. With one seed, the trained models themselves are equal.
    """
    random, seen = np.random.default_rng([groups, seeds]), {name: [] for name in METRICS[task]}
    is_better = (np.arange(ROWS) % 2 == 1) & bool(gap)
    is_equal = is_better[:, None] == is_better
    for _ in range(trials):
        world, rows = World(random, groups), []
        for skill in SKILL + gap * is_better:
            runs = world.model("clips", random.normal(skill, 0.15 * (seeds > 1), seeds))
            rows.append(
                resample(
                    runs if task == "clips" else [detections(world, run.scores, random) for run in runs],
                    world.groups,
                )
            )
        for name, outcomes in seen.items():
            beats = rank([row[name] for row in rows]).beats
            outcomes.append([beats[is_equal].any(), beats[is_better][:, ~is_better].mean() if gap else 0])
    return {name: np.mean(outcomes, 0) for name, outcomes in seen.items()}


if __name__ == "__main__":
    for groups, seeds in product(map(int, sys.argv[2:] or (6, 10, 100)), (1, 3)):
        found = {
            name: own[0]
            for task in METRICS
            for name, own in simulate(task, groups, seeds, int(sys.argv[1])).items()
        }
        print(
            f"| {groups} | {seeds} |", " | ".join(f"{share:.1%}" for share in found.values()), "|", flush=True
        )
