"""Labelling time, shares of the training side, mixed kinds of labels, and short events."""

import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    TINY,
    cli,
    clip_set,
    event_set,
    ranked,
    records,
    tag_set,
    trainer_for,
    write_sound,
    write_table,
)

import bench
from bench.data.splitting.subsets import within_time
from bench.metrics import Events, Scoring
from bench.plugins.registry import Registry
from bench.runs.planning.grid import plan
from bench.runs.settings import Settings
from bench.tasks.events.decoding import tuned_decoding
from bench.tasks.events.timing import Timing


def planned(**given):
    settings = Settings.gather(None, {"models": "tiny", "plugin": TINY} | given)
    return plan(settings, Registry(settings.plugin)).runs


def test_each_regime_gets_the_recordings_that_fit_a_persons_time(tmp_path):
    given = {"dataset": event_set(tmp_path / "set", clips=60), "groups": "none", "workspace": tmp_path}
    rows = ranked(
        bench.run(**given, models="tiny", plugin=TINY, labels="strong,weak,segmented", label_time="1m,150s")
    )
    found = {(row["labels"], row["label_seconds"]): row for row in rows}
    assert len(found) == 6 and len({row["table"] for row in rows}) == 1
    for allowed in (60, 150):  # a 3 s clip with one event takes 4 s, 7 s and 13 s
        weak, strong, segmented = (found[name, allowed] for name in ("weak", "strong", "segmented"))
        assert weak["training_clips"] > strong["training_clips"] > segmented["training_clips"]
        assert all(allowed - 13 < row["label_seconds_used"] <= allowed for row in (weak, strong, segmented))
        assert min(row["rank"] for row in (weak, strong, segmented)) == 1
    assert [row["label_seconds"] for row in rows] == [150] * 3 + [60] * 3
    assert max(row["rank_worst"] for row in rows) == 3
    page = (tmp_path / "leaderboards/events.md").read_text()
    assert "1 min of labelling" not in page.partition("at equal effort")[0]
    assert all(text in page for text in ("With 1 min", "With 150 s", "2 s a mark (assumed)", "effort-"))

    usual, slow = (planned(**given, set=own)[0].record for own in ({}, {"strong.mark_seconds": 9}))
    assert usual.id == slow.id and slow.effort.source == "given with --set"
    assert slow.effort.seconds == pytest.approx(3 * slow.data.sizes["train"] + 9 * slow.effort.marks)
    with pytest.raises(bench.InputError, match="fewer than 2 recordings"):
        planned(**given, label_time="5s")


@given(st.lists(st.floats(1, 30), min_size=1, max_size=40), st.floats(0, 500), st.integers(0, 9))
def test_more_time_only_adds_recordings(seconds, allowed, seed):
    less, more = (within_time(np.array(seconds), time, seed) for time in (allowed, 2 * allowed))
    assert set(less) <= set(more) and np.array(seconds)[less].sum() <= allowed + 1e-9


@pytest.mark.parametrize("task", ["clips", "tags", "events"])
def test_shares_are_nested_whole_groups_with_the_same_test_clips_and_enough_updates(tmp_path, task):
    if task == "clips":
        given = {"dataset": clip_set(tmp_path, recordings=20), "group_regex": r"(\w+)_"}
    elif task == "tags":
        rows = [(name, ";".join(own)) for name, own in tag_set(tmp_path, 100).items()]
        given = {
            "dataset": write_table(tmp_path / "t.csv", "filename,labels", rows),
            "group_regex": r"(\d+?)\d?\.",
        }
    else:
        given = {"dataset": event_set(tmp_path, clips=100), "group_regex": r"(\d+?)\d?\."}
    runs = planned(**given, models="crnn", train_share="0.3,0.6,1", seeds="0,2")
    whole, groups = runs[2].job.split, runs[0].job.corpus.clips["group"]
    for less, more in (pair for seed in (runs[:3], runs[3:]) for pair in pairwise(seed)):
        own, share = less.job.split, less.record.spec.train_share
        assert set(own.train) < set(more.job.split.train) and less.record.spec.split == more.record.spec.split
        assert (own.test == whole.test).all() and (own.validation == whole.validation).all()
        assert set(groups[own.train]).isdisjoint(groups[np.setdiff1d(whole.train, own.train)])
        assert len(own.train) / len(whole.train) == pytest.approx(share, abs=0.2)
    assert any(set(runs[at].job.split.train) != set(runs[at + 3].job.split.train) for at in (0, 1))
    assert trainer_for(**given, models="crnn", train_share=0.3).sampler.total_steps >= 300


def test_a_board_says_whether_more_data_would_help(tmp_path):
    given = {
        "dataset": clip_set(tmp_path / "tones", recordings=20, noise=0.6),
        "groups": "none",
        "workspace": tmp_path,
    }
    rows = ranked(bench.run(**given, models="mel-stats", train_share="0.1,1"))
    assert sorted(row["train_share"] for row in rows) == [0.1, 1] and len({row["table"] for row in rows}) == 1
    assert "mel-stats probe, from 10% to 100%: " in (tmp_path / "leaderboards/tones.md").read_text()
    assert bench.compare("mel-stats:100%", "mel-stats:10%", workspace=tmp_path)["difference"]["mean"] >= 0


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Timed events for 30 clips, tags for 20 and clicks for 20: in one table, and in three."""
    folder = tmp_path_factory.mktemp("mixed")
    events = pd.read_csv(event_set(folder, clips=70), sep="\t")
    (folder / "events.tsv").unlink()
    timed, tags, clicks = events[:30], events[30:50].dropna(), events[50:].dropna()
    times = ((clicks["onset"] + clicks["offset"]) / 2).round(3)
    timed.to_csv(folder / "strong.csv", index=False)
    tags[["filename", "event_label"]].to_csv(folder / "weak.csv", index=False)
    clicks.assign(time=times)[["filename", "time", "event_label"]].to_csv(folder / "clicks.csv", index=False)
    (one := folder / "one").mkdir()
    pd.concat([timed, tags.assign(onset=None, offset=None), clicks.assign(onset=times, offset=times)]).to_csv(
        one / "a.csv", index=False
    )
    pd.concat([pd.read_csv(file) for file in sorted(folder.glob("*.csv"))]).to_csv(one / "b.csv", index=False)
    return folder


def test_mixed_labels_read_alike_in_every_form_and_only_timed_clips_are_tested(mixed):
    forms = [
        mixed,
        ",".join(map(str, mixed.glob("*.csv"))),
        list(mixed.glob("*.csv")),
        *mixed.glob("one/*.csv"),
    ]
    grids = [planned(dataset=form, data_dir=mixed, splits="folds", groups="none") for form in forms]
    assert len({run.record.spec.split.data for runs in grids for run in runs}) == 1
    for job in (run.job for run in grids[0]):
        kinds = job.corpus.clips["marks"]
        assert set(kinds[job.split.validation]) == set(kinds[job.split.test]) == {"strong"}
        assert kinds[job.split.train].value_counts()[["weak", "clicks"]].tolist() == [18, 18]


def test_each_clip_trains_with_the_loss_that_its_labels_allow(mixed, tmp_path):
    trainer = trainer_for(dataset=mixed, models="tiny", plugin=TINY, groups="none")
    objective, kinds = trainer.objective, trainer.objective.corpus.clips["marks"].to_numpy()
    for windows, _ in zip(trainer.sampler.batches(np.random.default_rng(0)), range(8), strict=False):
        for kind, targets in zip(kinds[windows.clips], objective.targets(windows), strict=True):
            active, clip_share = targets[:, :-2].amax(1).mean().item(), targets[0, -2].item()
            assert (clip_share == 1 and active == 1) if kind == "weak" else (clip_share == 0 and active < 0.5)
    assert trainer.fit(tmp_path / "checkpoint", lambda *_: None).best_validation["segment_f1_micro"] > 0.8


def test_a_clip_with_a_timed_and_an_untimed_row_is_refused(mixed, tmp_path):
    (table := tmp_path / "slip.csv").write_text((mixed / "strong.csv").read_text() + "events0.wav,,,high\n")
    with pytest.raises(bench.InputError, match="has no onset or offset"):
        planned(dataset=table, data_dir=mixed)


@pytest.fixture(scope="module")
def chirps(tmp_path_factory):
    folder, rng, rows = tmp_path_factory.mktemp("chirps"), np.random.default_rng(0), []
    for number in range(30):
        onsets = (np.arange(4) * 0.45 + rng.uniform(0.05, 0.25, 4)).round(2)
        events = [
            (onset, round(onset + 0.08, 2), ("low", "high", "mid")[number % 5 // 2]) for onset in onsets
        ]
        write_sound(folder / f"{number}.wav", 2, events, rng)
        rows += [(f"{number}.wav", *event) for event in events]
    return write_table(folder / "chirps.csv", "filename,onset,offset,event_label", rows)


def test_a_coarse_model_times_short_events_and_the_board_names_its_settings(chirps, tmp_path):
    given = {
        "dataset": chirps,
        "models": "cnn14",
        "weights": "none",
        "quick": True,
        "epochs": 10,
        "groups": "none",
    }
    (row,) = ranked(bench.run(**given, classes="top:2", workspace=tmp_path))
    (record,) = records(tmp_path).values()
    found = pd.read_csv(next(tmp_path.glob("runs/*/*/detections.tsv")), sep="\t").dropna()
    assert record["data"]["classes"] == ["high", "low"] and row["scoring"]["collar"] == 0.1
    assert (found["offset"] - found["onset"]).median() < 0.16 and row["metrics"]["event_f1_micro"][
        "mean"
    ] > 0.7
    page = (tmp_path / "leaderboards/chirps.md").read_text()
    assert "within 100 ms" in page and "cells of 20 ms" in page
    assert bench.export(record["id"], tmp_path / "model.onnx", tmp_path)["difference"] < 1e-3
    point, segmented = (
        run.record.spec.regime.options for run in planned(dataset=chirps, labels="point,segmented")
    )
    assert (point["window"], segmented["segment"]) == (0.1, 0.05)


def test_usual_events_keep_the_usual_settings_and_a_log_mel_takes_its_options(tmp_path):
    given = {"dataset": event_set(tmp_path), "labels": "point"}
    spec = planned(**given)[0].record.spec
    assert (spec.scoring, spec.regime.options["window"], spec.recipe.get("event_seconds")) == ({}, 1, None)
    own = {"sample_rate": 16_000, "hop_seconds": 0.005, "low_frequency": 500, "top_frequency": 7000}
    (end,) = planned(**given, set={"tiny": own}, collar=0.05, segment=0.5)[0].record.spec.front_ends
    assert [end[key] for key in ("rate", "hop", "window", "low", "high")] == [16_000, 80, 512, 500, 7000]
    with pytest.raises(bench.InputError, match="half the sample rate"):
        planned(**given, set={"tiny": own | {"top_frequency": 9000}})


def test_labels_beside_short_events_do_not_match_them(chirps, tmp_path):
    truth = pd.read_csv(chirps)
    truth.assign(onset=truth["onset"] + 0.18, offset=truth["offset"] + 0.18).to_csv(
        late := tmp_path / "late.csv", index=False
    )
    usual, lenient = (
        json.loads(cli("score", chirps, late, "--json", *own).stdout)
        for own in (["--segment", 0.1], ["--collar", 0.2])
    )
    assert (
        usual["event_f1_micro"] < 0.2 and usual["segment_f1_micro"] < 0.4 and lenient["event_f1_micro"] == 1
    )


def test_a_class_departs_from_the_shared_threshold_only_with_evidence():
    def thresholds(quiet_clips):
        labels = np.array([0] * 40 + [1] * quiet_clips)
        scores = np.full((len(labels), 100, 2), (0.45, 0.03), np.float32)
        scores[np.arange(len(labels)), 25:50, labels] = np.where(labels, 0.12, 0.9)[:, None]
        events = Events(np.arange(len(labels)), labels, np.full(len(labels), 1.0), np.full(len(labels), 2.0))
        return tuned_decoding(
            list(scores), events, np.full(len(labels), 4.0), Timing(None), Scoring()
        ).thresholds

    assert thresholds(1) == (0.5, 0.5) and thresholds(15) == (0.5, 0.1)


def test_real_clicks_take_the_options_of_a_regime_of_clicks(mixed):
    given = {"dataset": mixed, "groups": "none", "labels": "point"}
    (usual,), (dear,) = (planned(**given, set={"point.mark_seconds": price}) for price in (1, 11))
    tags = (usual.job.corpus.clips["marks"][usual.job.split.train] == "weak").sum()
    extra = dear.record.effort.seconds - usual.record.effort.seconds
    assert extra == pytest.approx(10 * (usual.record.effort.marks - tags))


def test_long_timed_recordings_are_cropped_beside_tagged_clips(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for number in range(12):
        write_sound(tmp_path / f"long{number}.wav", 301, [(5, 6, "low")], rng)
        write_sound(tmp_path / f"tagged{number}.wav", 15, [(1, 2, "low")], rng)
        rows += [(f"long{number}.wav", 5, 6, "low"), (f"tagged{number}.wav", "", "", "low")]
    table = write_table(tmp_path / "mixed.csv", "filename,onset,offset,event_label", rows)
    assert not planned(dataset=table, groups="none")[0].record.error
    trainer = trainer_for(dataset=table, models="tiny", plugin=TINY, groups="none")
    kinds, seconds = trainer.objective.corpus.clips["marks"].to_numpy(), {}
    batches = trainer.sampler.batches(rng)
    for windows in (next(batches) for _ in range(trainer.sampler.batches_per_pass)):
        seconds |= dict.fromkeys(kinds[windows.clips], round(windows.frames / 50))
    assert seconds == {"strong": 10, "weak": 20}


def test_a_detector_from_tags_is_fitted_on_its_timed_clips_too(mixed, tmp_path):
    given = {"dataset": mixed / "weak.csv", "eval_table": mixed / "strong.csv", "groups": "none"}
    bench.run(**given, models="tiny", plugin=TINY, epochs=1, workspace=tmp_path)
    fitted = bench.fit("tiny", tmp_path)
    assert records(tmp_path)[fitted]["data"]["sizes"] == {"train": 48}


def test_a_detector_with_more_scores_than_fit_in_memory_is_refused(mixed, monkeypatch):
    monkeypatch.setattr("bench.limits.DETECTION_SCORES", 100)
    with pytest.raises(bench.InputError, match="--classes top:N"):
        planned(dataset=mixed, groups="none")


def test_a_short_event_detectors_weights_start_another_run(chirps, tmp_path):
    given = {"dataset": chirps, "models": "mobilenetv2", "quick": True, "epochs": 1, "groups": "none"}
    bench.run(**given, weights="none", workspace=tmp_path)
    (file,) = tmp_path.glob("runs/*/*/weights.safetensors")
    stem = trainer_for(**given, weights=str(file)).network.encoder.source.encoder.net.conv_stem.weight
    assert stem.equal(bench.read_tensors(file)["encoder.net.conv_stem.weight"])


def test_a_taggers_folds_pool_when_one_clip_is_longer(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for number in range(30):
        write_sound(tmp_path / f"{number}.wav", 1 + (number == 0), [], rng)
        rows.append((f"{number}.wav", ("low", "low,high", "high")[number % 3]))
    table = write_table(tmp_path / "tags.csv", "filename,labels", rows)
    runs = planned(dataset=table, splits="folds", groups="none")
    assert len(runs) == 5 and len({run.record.spec.harness for run in runs}) == 1
