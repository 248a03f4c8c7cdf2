"""Measure the coverage and the width of every metric's interval. Prints the tables of docs/statistics.md.

Usage: python tests/metrics_coverage.py [--tasks TASK ...] [--classes N ...] [--seed N] [--effort X]
"""

import argparse
import sys
from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from metrics_populations import SAMPLERS, SCENARIOS, compute_truth, count_recordings

from bench.metrics import difference, resample
from bench.metrics.intervals import UNBOUNDED, critical
from bench.metrics.limits import compute_limits

CLASS_COUNTS = (2, 10, 50, 200)
SIZE_PATTERNS = {  # the number of positive recordings of each class
    "2": lambda class_count: np.full(class_count, 2),
    "4": lambda class_count: np.full(class_count, 4),
    "8": lambda class_count: np.full(class_count, 8),
    "100": lambda class_count: np.full(class_count, 100),
    "2 to 100": lambda class_count: np.geomspace(2, 100, class_count).round().astype(int),
    "one 2, others 20": lambda class_count: np.array([2] + [20] * (class_count - 1)),
}
MIN_COVERAGE = 0.90
SUFFICIENT_COVERAGE = 0.92


@dataclass(frozen=True)
class Cell:
    task: str
    class_count: int
    size_pattern: str
    scenario: str

    @property
    def sizes(self):
        return SIZE_PATTERNS[self.size_pattern](self.class_count)


@dataclass(frozen=True)
class Result:
    """One metric in one cell. `plain_*` is for the interval from the jackknife's variance alone."""

    trial_count: int
    shown_count: int  # the trials that have an interval; coverage and width are over these
    coverage: float
    plain_coverage: float
    width: float
    plain_width: float


def sample_estimates(cell, rng, trial_count):
    """Return `resample`'s estimates for each of `trial_count` test sets."""
    scenario = SCENARIOS[cell.scenario]
    groups = np.arange(count_recordings(cell.task, cell.sizes)).repeat(scenario.clips_per_recording)
    return [resample([SAMPLERS[cell.task](rng, scenario, cell.sizes)], groups) for _ in range(trial_count)]


def summarize_trials(cell, trials, truth):
    """Return a `Result` for each metric in `truth`."""
    recording_count, results = count_recordings(cell.task, cell.sizes), {}
    for name, true_value in truth.items():
        estimates = [trial[name] for trial in trials if trial[name].has_interval]
        if not estimates:
            results[name] = Result(len(trials), 0, *[np.nan] * 4)
            continue
        t, is_fraction = critical(len(estimates[0].influence) - 1), name not in UNBOUNDED
        plain = [
            compute_limits(e.mean, (e.influence**2).sum(), t, recording_count, is_fraction) for e in estimates
        ]
        low, high = np.array([[(e.low, e.high) for e in estimates], plain]).T
        is_covered = (low <= true_value) & (true_value <= high)
        results[name] = Result(
            len(trials), len(estimates), *is_covered.mean(axis=0), *(high - low).mean(axis=0)
        )
    return results


def simulate_cell(cell, seed, effort):
    """Return the trials and the population values of `cell`.

    Large cells start with fewer trials. The count is then doubled, up to three times, while any metric's
    coverage is below `SUFFICIENT_COVERAGE`, so that the precision goes to the cells that may fail.
    """
    scenario = SCENARIOS[cell.scenario]
    truth = compute_truth(cell.task, scenario, cell.sizes)
    rng = np.random.default_rng([seed, *str(cell).encode()])
    clip_count = count_recordings(cell.task, cell.sizes) * scenario.clips_per_recording
    trial_count = round(effort * np.clip(6_000_000 / (cell.class_count * (clip_count + 2000)), 20, 100))
    trials = sample_estimates(cell, rng, trial_count)
    for _ in range(3):
        if not any(
            each.coverage < SUFFICIENT_COVERAGE for each in summarize_trials(cell, trials, truth).values()
        ):
            break
        trials += sample_estimates(cell, rng, len(trials))
    return trials, truth


def measure_gap_coverage(first, second, name):
    """Return whether `difference` covers the true gap, for each trial of two `simulate_cell` results."""
    (first_trials, first_truth), (second_trials, second_truth) = first, second
    gaps = [difference(a[name], b[name]) for a, b in zip(first_trials, second_trials, strict=False)]
    return [
        gap.low <= first_truth[name] - second_truth[name] <= gap.high for gap in gaps if np.isfinite(gap.low)
    ]


def print_row(*values):
    print("|", " | ".join(map(str, values)), "|")


def print_header(*titles):
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_tables(results, gap_coverages):
    """Print `results` and `gap_coverages`, which are both keyed by (task, metric)."""
    print_header(
        "task",
        "metric",
        "cells",
        "plain: below 90%",
        "below 90%",
        "lowest",
        "mean",
        "width ratio",
        "gap coverage",
    )
    for (task, name), by_cell in results.items():
        shown = [result for result in by_cell.values() if result.shown_count]
        coverages = np.array([result.coverage for result in shown])
        ratios = [
            each.width / each.plain_width for each in shown if each.plain_coverage >= SUFFICIENT_COVERAGE
        ]
        median, high = np.percentile(ratios or [np.nan], [50, 90])
        print_row(
            task,
            f"`{name}`",
            len(shown),
            sum(result.plain_coverage < MIN_COVERAGE for result in shown),
            (coverages < MIN_COVERAGE).sum(),
            f"{coverages.min():.0%}",
            f"{coverages.mean():.1%}",
            f"{median:.2f} ({high:.2f})",
            f"{np.mean(gap_coverages[task, name]):.1%} ({np.percentile(gap_coverages[task, name], 5):.0%})",
        )
    for is_listed in (
        lambda name, result: result.coverage < MIN_COVERAGE,
        lambda name, result: name == "map",
    ):
        print_header(
            "task",
            "metric",
            "classes",
            "positives",
            "scores",
            "trials",
            "plain",
            "coverage",
            "plain width",
            "width",
        )
        for (task, name), by_cell in results.items():
            for cell, result in by_cell.items():
                if is_listed(name, result):
                    print_row(
                        *(task, f"`{name}`", cell.class_count, cell.size_pattern, cell.scenario),
                        *(result.shown_count, f"{result.plain_coverage:.0%}", f"{result.coverage:.0%}"),
                        *(f"{result.plain_width:.3f}", f"{result.width:.3f}"),
                    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", nargs="+", choices=SAMPLERS, default=list(SAMPLERS))
    parser.add_argument("--classes", nargs="+", type=int, default=CLASS_COUNTS, help="Numbers of classes.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--effort", type=float, default=1.0, help="Factor on the number of trials.")
    options = parser.parse_args()
    results, gap_coverages = defaultdict(dict), defaultdict(list)
    for task, class_count, size_pattern in product(options.tasks, options.classes, SIZE_PATTERNS):
        unclustered = []
        for scenario in SCENARIOS:
            cell = Cell(task, class_count, size_pattern, scenario)
            trials, truth = simulate_cell(cell, options.seed, options.effort)
            print(f"{cell}: {len(trials)} trials", file=sys.stderr)
            for name, result in summarize_trials(cell, trials, truth).items():
                results[task, name][cell] = result
            unclustered += [(trials, truth)] * (SCENARIOS[scenario].clips_per_recording == 1)
        for pair, name in product(combinations(unclustered, 2), truth):
            if is_covered := measure_gap_coverage(*pair, name):
                gap_coverages[task, name].append(np.mean(is_covered))
    print_tables(results, gap_coverages)


if __name__ == "__main__":
    main()
