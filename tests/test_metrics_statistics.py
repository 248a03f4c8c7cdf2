import numpy as np
import pytest
from metrics_simulation import SETTINGS, TASKS, World, simulate
from scipy import stats

from bench.metrics import (
    ClipScores,
    Estimate,
    Events,
    can_rank,
    count_detections,
    difference,
    rank,
    resample,
)


def accuracy(*seeds, groups=None):
    """The estimate for seeds that each get the marked clips right."""
    results = [ClipScores(np.zeros(len(right)), np.eye(2)[1 - np.array(right, int)]) for right in seeds]
    return resample(results, np.arange(len(seeds[0])) if groups is None else groups)["accuracy"]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("setting", SETTINGS)
def test_intervals_cover_and_only_real_gaps_are_found(setting, task):
    for name, rates in simulate(task, SETTINGS[setting], TASKS[task], trials=400).items():
        assert 0.92 <= rates["covered"] <= 0.98, name
        assert rates["separated"] <= 0.06, name
        assert rates["found"] >= 0.8, name


def test_one_seed_gives_the_paired_t_test():
    a, b = np.random.default_rng(0).random((2, 80)) < [[0.8], [0.6]]
    ours, theirs = difference(accuracy(a), accuracy(b)), stats.ttest_rel(a * 1.0, b * 1.0)
    assert (ours.low, ours.high, ours.p) == pytest.approx((*theirs.confidence_interval(), theirs.pvalue))


def test_seeds_alone_give_welchs_test():
    a, b = np.array([0.7, 0.74, 0.8]), np.array([0.6, 0.61, 0.65, 0.66, 0.7])
    estimates = [Estimate(x.mean(), 0, 1, len(x), x.var(ddof=1) / len(x), np.zeros(100)) for x in (a, b)]
    assert difference(*estimates).p == pytest.approx(stats.ttest_ind(a, b, equal_var=False).pvalue)


def test_copies_of_a_clip_in_one_recording_add_no_certainty():
    right = np.arange(30) % 3 > 0
    once, copied = accuracy(right), accuracy(right.repeat(8), groups=np.arange(30).repeat(8))
    assert (copied.low, copied.high) == pytest.approx((once.low, once.high))


def test_recordings_names_do_not_matter():
    right = np.random.default_rng(0).random(300) < 0.7
    assert accuracy(right).low == accuracy(right, groups=np.arange(300)[::-1].astype(str)).low


def test_a_perfect_score_on_few_clips_is_uncertain():
    perfect, hopeless = accuracy([1] * 20), accuracy([0] * 20)
    assert (perfect.low, perfect.mean, perfect.high) == pytest.approx((0.82, 1, 1), abs=0.005)
    assert (hopeless.low, hopeless.mean, hopeless.high) == pytest.approx((0, 0, 0.18), abs=0.005)
    events = Events(np.arange(20), np.zeros(20), np.zeros(20), np.ones(20))
    estimates = resample([count_detections(events, events, np.full(20, 10.0), 1, [events])], np.arange(20))
    errors = estimates.pop("segment_error_rate")
    assert (errors.low, errors.high) == pytest.approx((0, 0.18), abs=0.005)
    expected = [0.82] * 4 + [0.71] * 2  # on one class, PSDS takes the t of a 99% interval
    assert [estimate.low for estimate in estimates.values()] == pytest.approx(expected, abs=0.005)


def test_one_recording_separates_nothing():
    good, bad = (accuracy([right] * 50, groups=np.zeros(50)) for right in (1, 0))
    assert (good.low, good.high, difference(good, bad).p, rank([good, bad]).best) == (0, 1, 1, [1, 1])


@pytest.mark.parametrize(("recordings", "expected"), [(2, [1, 1]), (5, [1, 1]), (6, [1, 2])])
def test_a_clean_sweep_is_worth_no_more_than_a_sign_test(recordings, expected):
    good, bad = accuracy([1] * recordings), accuracy([0] * recordings)
    assert difference(good, bad).p == pytest.approx(2 / 2**recordings)
    assert rank([good, bad]).best == expected


def test_equal_models_share_a_rank():
    strong, middling, weak = (accuracy(np.arange(100) < right) for right in (95, 60, 20))
    assert rank([middling, strong, weak, strong]).best == [3, 1, 4, 1]
    assert rank([middling, strong, weak, strong], lower_is_better=True).best == [2, 3, 1, 3]
    assert (rank([]).best, rank([weak]).best, difference(weak, weak).p) == ([], [1], 1)


def test_more_rows_need_stronger_evidence():
    ahead, behind = accuracy(np.arange(100) < 67), accuracy(np.arange(100) < 60)
    assert rank([ahead, behind]).best == [1, 2]
    others = [accuracy(np.random.default_rng(seed).permutation(100) < 62) for seed in range(30)]
    assert rank([ahead, behind, *others]).best == [1] * 32
    assert rank([ahead] + [behind] * 30).best == [1] + [2] * 30  # a copy is no further comparison


def test_the_mean_is_the_seeds_mean():
    world = World(np.random.default_rng(0), 150)
    seeds = world.model("clips", [1.0, 1.5])
    for name, estimate in resample(seeds, world.groups).items():
        assert estimate.mean == pytest.approx(np.mean([seed.metrics()[name] for seed in seeds]))
        assert estimate.low < estimate.mean < estimate.high


def test_different_test_sets_cannot_be_compared():
    with pytest.raises(ValueError, match="same clips"):
        difference(accuracy([1, 0, 1]), accuracy([1, 0]))


@pytest.mark.parametrize(
    ("recordings", "rows", "possible"), [(5, 2, False), (6, 2, True), (5, 10, False), (6, 10, True)]
)
def test_a_table_knows_whether_any_gap_could_separate_its_rows(recordings, rows, possible):
    labels = np.arange(recordings) % 2
    right, wrong = (
        resample([ClipScores(labels, np.eye(2)[said])], np.arange(recordings))["accuracy"]
        for said in (labels, 1 - labels)
    )
    estimates = [right] * (rows - 1) + [wrong]
    assert can_rank(estimates) == (rank(estimates).best[-1] > 1) == possible
