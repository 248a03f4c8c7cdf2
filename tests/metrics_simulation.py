"""Simulated benchmarks with a known truth. Run this file for the table in docs/statistics.md."""

import sys
from dataclasses import dataclass

import numpy as np

from bench.metrics import ClipScores, DetectionCounts, difference, rank, resample

CLASSES = 4
SEGMENTS = 10
SEEDS = 3
SKILL = 1.5


@dataclass(frozen=True)
class Setting:
    recordings: int
    seed_spread: float  # standard deviation of skill between training seeds
    gap: float  # the better model's extra skill


SETTINGS = {
    "seeds": Setting(recordings=150, seed_spread=0.25, gap=1.6),
    "balanced": Setting(recordings=80, seed_spread=0.15, gap=0.8),
    "recordings": Setting(recordings=40, seed_spread=0.03, gap=0.8),
}


class World:
    """Recordings of one to six clips. Those of one recording share a class, a difficulty and noise."""

    def __init__(self, random, recordings):
        self.random, self.recordings = random, recordings
        self.groups = np.repeat(np.arange(recordings), random.integers(1, 7, recordings))
        self.labels = random.integers(CLASSES, size=recordings)[self.groups]
        self.truth = self.labels[:, None] == np.arange(CLASSES)
        self.noise = self.by_recording(0.6) + self.by_clip(0.4)
        self.active = random.integers(1, SEGMENTS, self.truth.shape) * self.truth

    def by_recording(self, spread):
        return self.random.normal(0, spread, (self.recordings, CLASSES))[self.groups]

    def by_clip(self, spread):
        return self.random.normal(0, spread, self.truth.shape)

    def model(self, task, skills):
        """A result for each seed. A model has its own strong and weak recordings, whatever the seed."""
        noise = self.noise + self.by_recording(0.4)
        scores = [skill * self.truth + noise + self.by_recording(0.3) + self.by_clip(0.3) for skill in skills]
        return [ClipScores(self.labels, each) if task == "clips" else self.detect(each) for each in scores]

    def detect(self, scores):
        chance = 1 / (1 + np.exp(2 * (1 - scores)))
        hits = self.random.binomial(self.active, chance)
        false = self.random.binomial(SEGMENTS - self.active, 0.2 * chance)
        counts = np.stack([hits, self.active, hits + false], axis=-1)
        return DetectionCounts(counts, counts, (self.active - hits + false).sum(axis=1))


def true_values(task, setting):
    """The metrics on a very large test set, averaged over the seeds' distribution by quadrature."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(3)
    world = World(np.random.default_rng(0), 60_000)
    scores = [seed.metrics() for seed in world.model(task, SKILL + setting.seed_spread * nodes)]
    return {name: np.average([score[name] for score in scores], weights=weights) for name in scores[0]}


def simulate(task, setting, names, trials):
    """For each metric, how often the interval covers, equal models are separated, and a gap is found."""
    random, truth = np.random.default_rng(1), true_values(task, setting)
    seen = {name: {"covered": [], "separated": [], "found": [], "gap": []} for name in names}

    def estimate(world, skill):
        return resample(world.model(task, random.normal(skill, setting.seed_spread, SEEDS)), world.groups)

    for trial in range(trials):
        world = World(random, setting.recordings)
        a, b = estimate(world, SKILL), estimate(world, SKILL)
        better = estimate(world, SKILL + setting.gap) if trial % 8 == 0 else None
        for name, outcomes in seen.items():
            outcomes["covered"] += [model[name].low <= truth[name] <= model[name].high for model in (a, b)]
            outcomes["separated"].append(rank([a[name], b[name]]).beats.any())
            if better:
                outcomes["found"].append(rank([a[name], better[name]]).best == [2, 1])
                outcomes["gap"].append(difference(better[name], a[name]).mean)
    return {name: {key: np.mean(each) for key, each in outcomes.items()} for name, outcomes in seen.items()}


TASKS = {"clips": ("accuracy", "map"), "events": ("segment_f1_micro",)}

if __name__ == "__main__":
    for title, setting in SETTINGS.items():
        for task, names in TASKS.items():
            for name, rates in simulate(task, setting, names, int(sys.argv[1])).items():
                print(
                    f"| {title} | `{name}` | {rates['covered']:.1%} | {rates['separated']:.1%} "
                    f"| {rates['gap']:.2f} | {rates['found']:.0%} |"
                )
