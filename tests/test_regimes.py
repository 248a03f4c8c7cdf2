import json
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TINY, cli, event_set, trainer_for, write_sound, write_table

import bench
from bench.metrics import Events
from bench.surveys.labels import quality
from bench.tasks.events.labelling import apply_regime
from bench.tasks.events.regimes import Point, Segmented, Strong, Weak

DURATIONS = np.array([10.0, 7.3, 2.0])
seeds = st.integers(0, 9999)


def random_events(seed):
    rng = np.random.default_rng(seed)
    clip = rng.integers(3, size=12)
    onset = rng.uniform(0, DURATIONS[clip] - 0.05)
    return Events(clip, rng.integers(3, size=12), onset, onset + rng.uniform(0.05, 4, 12)).merged()


def figures(regime, seed):
    events = random_events(seed)
    return quality(regime, apply_regime(regime, events, DURATIONS, seed), events, DURATIONS)


@given(seeds, st.sampled_from([Strong(), Weak(), Point(), Point(inside=True), Segmented()]))
def test_spans_stay_in_their_clip_keep_its_classes_and_follow_the_seed(seed, regime):
    events = random_events(seed)
    spans, again = (apply_regime(regime, events, DURATIONS, seed).spans for _ in range(2))
    assert (spans.onset >= 0).all() and (spans.offset <= DURATIONS[spans.clip]).all()
    assert set(zip(spans.clip, spans.label, strict=True)) == set(zip(events.clip, events.label, strict=True))
    np.testing.assert_array_equal(spans.onset, again.onset)


@given(seeds)
def test_what_each_regime_cannot_lose(seed):
    assert figures(Strong(), seed)["precision"] == figures(Strong(), seed)["recall"] == 1
    assert figures(Weak(), seed)["recall"] == 1
    assert figures(Point(inside=True), seed)["precision"] == 1
    assert figures(Segmented(threshold=2), seed)["recall"] <= figures(Segmented(), seed)["recall"]


def test_real_clicks_become_windows_and_segments():
    times = np.array([0.2, 3.1, 3.4, 10.0])
    clicks = Events(np.zeros(4, int), np.zeros(4, int), times, times)

    def spans(regime):
        found = apply_regime(regime, clicks, DURATIONS, 0, simulate=False).spans
        return np.stack([found.onset, found.offset], 1).round(6).tolist()

    assert spans(Point()) == [[0, 0.7], [2.6, 3.9], [9.5, 10]]
    assert spans(Segmented()) == [[0, 0.5], [3, 3.5], [9.5, 10]]
    assert spans(Segmented(threshold=2)) == [[3, 3.5]]


def test_the_known_figures_on_desed(shared):
    def measured(*options):
        found = json.loads(
            cli("data", "labels", shared / "data/desed/synthetic.tsv", "--json", *options).stdout
        )
        return {
            name: pytest.approx((row["precision"], row["recall"]), abs=0.02) for name, row in found.items()
        }

    strict, paper = measured(), measured("--protocol", "paper", "--set", "segmented.threshold=2")
    assert (strict["weak"], strict["point"], strict["segmented"]) == ((0.25, 1), (0.69, 0.41), (0.81, 0.76))
    assert (paper["point"], paper["segmented"]) == ((1, 0.46), (0.80, 0.52))


def test_the_command_counts_marks_and_draws_a_clip(tmp_path):
    found = json.loads(
        cli("data", "labels", event_set(tmp_path, 10), "--json", "--plot", tmp_path / "a.png").stdout
    )
    marks = {name: row["marks_per_clip"] for name, row in found.items()}
    assert marks == {"strong": 1.8, "weak": 0.9, "point": 0.9, "point-masked": 0.9, "segmented": 9.0}
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("settings", [{"labels": "weak"}, {"task": "tags"}])
def test_a_label_without_a_time_is_trained_with_its_whole_clip(tmp_path, settings):
    rng, rows = np.random.default_rng(0), []
    for number, seconds in enumerate([1, 1.5, 2, 4, 9, 13, 27] * 4):
        label = ["low", "high"][number % 2]
        write_sound(tmp_path / f"{number}.wav", seconds, [(seconds - 0.5, seconds, label)], rng)
        rows.append([f"{number}.wav", seconds - 0.5, seconds, label])
    table = write_table(tmp_path / "t.csv", "filename,onset,offset,event_label", rows)
    trainer = trainer_for(dataset=table, models="tiny", plugin=TINY, groups="none", **settings)
    frames, met = trainer.objective.frames, []
    for step, windows in enumerate(islice(trainer.sampler.batches(rng), trainer.sampler.steps_per_epoch)):
        assert [len(set(row)) for row in frames.positions(windows)] == frames.lengths[windows.clips].tolist()
        assert trainer.step(windows, step, rng).isfinite()
        met += windows.clips.tolist()
    assert sorted(met) == sorted(trainer.objective.split.train)


def test_weak_labels_on_very_long_clips_are_refused(tmp_path):
    table = event_set(tmp_path, 6, seconds=301)
    rows = bench.run(
        dataset=table, models="tiny", plugin=TINY, labels="strong,weak", dry_run=True, groups="none"
    )
    assert [row["state"][:12] for row in rows] == ["to do", "A clip whose"]
