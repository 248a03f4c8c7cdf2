"""A seeded subset of tests/metrics_coverage.py, and the rules that widen an interval."""

from dataclasses import replace

import numpy as np
import pytest
from metrics_coverage import MIN_COVERAGE, Cell, measure_gap_coverage, simulate_cell, summarize_trials
from metrics_populations import SCENARIOS, compute_event_truth, sample_clips, sample_events

from bench.metrics import ClipScores, Estimate, TagScores, difference, rank, resample
from bench.metrics.replicates import BiasRange, measure_support


def measure_cell(cell):
    return summarize_trials(cell, *simulate_cell(cell, seed=1, effort=1))


@pytest.mark.parametrize(
    ("cell", "metric"),
    [
        (Cell("clips", 50, "8", "weak"), "map"),
        (Cell("clips", 2, "2 to 100", "weak"), "balanced_accuracy"),
        (Cell("tags", 10, "4", "weak"), "map"),
        (Cell("events", 50, "4", "weak"), "psds1"),
    ],
    ids=str,
)
def test_intervals_cover_where_the_jackknife_variance_alone_does_not(cell, metric):
    results = measure_cell(cell)
    assert results[metric].plain_coverage < MIN_COVERAGE
    assert {name: each.coverage for name, each in results.items() if not each.coverage >= MIN_COVERAGE} == {}


def test_intervals_of_large_classes_stay_narrow():
    results = measure_cell(Cell("clips", 2, "100", "weak"))
    for name in ("accuracy", "balanced_accuracy", "f1_macro", "map"):
        assert results[name].width < 1.05 * results[name].plain_width, name


def test_difference_covers_the_gap_between_scores_of_unequal_bias():
    weak, strong = (simulate_cell(Cell("clips", 20, "4", name), 1, 1) for name in ("weak", "strong"))
    assert np.mean(measure_gap_coverage(weak, strong, "map")) >= MIN_COVERAGE


def test_expected_event_counts_agree_with_a_large_sample():
    scenario, sizes = SCENARIOS["clustered"], np.array([4000, 2000, 1000])
    sampled = sample_events(np.random.default_rng(0), scenario, sizes).metrics()
    assert sampled == pytest.approx(compute_event_truth(scenario, sizes), abs=0.03)


def test_gap_that_bias_explains_separates_nothing():
    influence = np.random.default_rng(0).normal(0, 0.0005, (2, 100))
    first, second = (
        Estimate(mean, 0, 1, 1, 0.0, row) for mean, row in zip((0.35, 0.3), influence, strict=True)
    )
    assert rank([first, second]).best == [1, 2]
    biased = replace(first, bias=BiasRange(0.045, 0.055))
    gap = difference(biased, second)
    assert rank([biased, second]).best == [1, 1] and gap.p > 0.05 and gap.low < 0 < gap.mean < gap.high


def test_two_perfect_systems_may_still_differ():
    labels = np.arange(20) % 2
    perfect = resample([ClipScores(labels, np.eye(2)[labels])], np.arange(20))["accuracy"]
    gap = difference(perfect, perfect)
    assert gap.low < -0.1 and gap.high > 0.1 and gap.p == 1


def test_negatives_do_not_make_two_positives_certain():
    truth = (np.arange(1000) < 2)[:, None]
    estimates = resample([TagScores(truth, truth, truth)], np.arange(1000))
    assert all(estimate.mean == 1 and estimate.low < 0.3 for estimate in estimates.values())


def test_interval_does_not_depend_on_the_order_of_classes():
    sizes, order = np.array([2, 2, 2, 5, 30]), np.array([3, 1, 4, 0, 2])
    original = sample_clips(np.random.default_rng(0), SCENARIOS["weak"], sizes)
    permuted = ClipScores(order.argsort()[original.labels], original.scores[:, order])
    first, second = (resample([each], np.arange(sizes.sum())) for each in (original, permuted))
    for name, estimate in first.items():
        assert (estimate.low, estimate.high) == pytest.approx((second[name].low, second[name].high))


@pytest.mark.parametrize("recording_count", [2, 3, 12])
@pytest.mark.parametrize("scores", [np.ones((12, 4)), np.eye(4)[np.arange(12) % 3]], ids=["tied", "perfect"])
def test_interval_holds_the_score_with_ties_and_an_absent_class(scores, recording_count):
    estimates = resample([ClipScores(np.arange(12) % 3, scores)], np.arange(12) % recording_count)
    assert all(0 <= each.low <= each.mean <= each.high <= 1 + 1e-12 for each in estimates.values())


@pytest.mark.parametrize(("recording_count", "expected"), [(1, 1), (2, 2), (3, 6), (10, 60)])
def test_support_limits_the_positives_of_few_recordings(recording_count, expected):
    support = measure_support(np.ones((60, 1), bool), np.arange(60) % recording_count)
    assert (support.by_class[0], support.total) == pytest.approx((expected, expected))
