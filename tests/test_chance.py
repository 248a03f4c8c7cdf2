import numpy as np
import pytest
from made_up_records import add_run

import bench
from bench.metrics import ClipScores, Events, count_detections
from bench.metrics.chance import always_on, by_chance
from bench.records.workspace import Workspace


def test_chance_is_what_random_scores_get(tmp_path):
    labels, rng = np.arange(80) % 10, np.random.default_rng(5)
    found = by_chance(lambda scores: ClipScores(labels, scores), 80, 10)["map"]
    drawn = np.array([ClipScores(labels, rng.random((80, 10))).metrics()["map"] for _ in range(300)])
    assert found.mean == pytest.approx(drawn.mean(), abs=0.006) and found.mean > 0.13
    assert 0.9 < ((found.low < drawn) & (drawn < found.high)).mean() < 0.99
    add_run(Workspace(tmp_path))
    references = [row["model"] for row in bench.leaderboard(workspace=tmp_path) if row["reference"]]
    assert references == ["majority class", "chance"]


@pytest.mark.parametrize("seed", range(5))
def test_always_on_is_what_such_a_detector_gets(seed):
    rng = np.random.default_rng(seed)
    durations, clip = np.r_[4.0, rng.uniform(0.5, 9, 11)], rng.integers(12, size=20)
    truth = Events(clip, rng.integers(3, size=20), *np.sort(rng.random((2, 20)), axis=0) * durations[clip])
    every = np.repeat(np.arange(12), 3)
    real = count_detections(
        truth, Events(every, np.arange(36) % 3, np.zeros(36), durations[every]), durations, 3
    )
    derived = always_on(count_detections(truth, truth, durations, 3), durations, 1.0).metrics()
    assert all(
        derived[name] == pytest.approx(value) for name, value in real.metrics().items() if "segment" in name
    )
