"""From a board to a model in use: inspect, thresholds, windows, fit and export."""

import io
import json
import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from support import RATE, TINY, cli, clip_set, event_set, mlflow_runs, ranked, records, write_sound

import bench
from bench.metrics.operating import NEVER, Curve, Wanted

FLIPPED = ["low/high0_0.wav", "high/mid1_0.wav", "mid/low2_1.wav"]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """Five folds of `tiny` on tones, three of which lie in the wrong folder."""
    folder = tmp_path_factory.mktemp("decisions")
    tones = clip_set(folder / "tones", recordings=15)
    for name in FLIPPED:
        file = name.partition("/")[2]
        (tones / file[:-7] / file).rename(tones / name)
    bench.run(
        dataset=tones, models="tiny", plugin=TINY, splits="folds", groups="none", epochs=12, workspace=folder
    )
    return folder


@pytest.fixture(scope="module")
def fitted(workspace):
    return cli("fit", "tiny", "--workspace", workspace).stdout.splitlines()[-1]


def test_inspect_gives_classes_mistakes_and_the_wrong_labels(workspace):
    found = json.loads(cli("inspect", "tiny", "--json", "--workspace", workspace).stdout)
    assert {line["filename"] for line in found["suspects"][:3]} == set(FLIPPED)
    assert {line["filename"] for line in found["mistakes"]} == set(FLIPPED)
    assert [line["score"] for line in found["mistakes"]] == sorted(
        (line["score"] for line in found["mistakes"]), reverse=True
    )
    low = found["classes"]["low"]
    assert (low["clips"], low["recordings"]) == (30, 30) and low["precision"] == low[
        "recall"
    ] == pytest.approx(29 / 30)
    assert low["recall_low"] < 0.9 < low["recall"] < low["recall_high"]
    assert {"label": "low", "predicted": "high", "clips": 1, "of": 30} in found["confusions"]
    assert FLIPPED[0] in (workspace / "leaderboards/tones.md").read_text()


def test_the_listening_page_holds_the_clips_and_stays_out_of_the_boards(workspace, tmp_path):
    said = cli(
        "inspect", "tiny", "--html", tmp_path / "page.html", "--precision", 0.9, "--workspace", workspace
    ).stdout
    page = (tmp_path / "page.html").read_text()
    assert page.count("<audio") == page.count('alt="Its spectrogram"') == 6 and "of 29" in " ".join(
        said.split()
    )
    with pytest.raises(bench.InputError, match="for publishing"):
        bench.inspect("tiny", workspace, html=workspace / "leaderboards/page.html")


@given(
    st.lists(st.tuples(st.floats(0, 0.984375, width=16), st.booleans()), min_size=1, max_size=30),
    st.floats(0.1, 1),
    st.integers(0, 5),
)
def test_a_threshold_finds_the_most_that_its_aim_allows(clips, precision, false_alarms):
    scores, truth = map(np.array, zip(*clips, strict=True))

    def outcome(threshold):
        hits, false = ((scores > threshold) & truth).sum(), ((scores > threshold) & ~truth).sum()
        return hits if hits and hits / (hits + false) >= precision and false <= false_alarms else 0

    threshold = Wanted(precision, false_alarms).threshold(
        Curve.of_clips(scores, truth, np.ones_like(truth)), hours=1
    )
    assert outcome(threshold) == max(map(outcome, [-1, *scores])) and (threshold == NEVER) == (
        not outcome(threshold)
    )


def test_a_threshold_leaves_room_under_the_last_score_that_it_accepts():
    def threshold(scores, truth):
        truth = np.array(truth, bool)
        return Wanted(1).threshold(Curve.of_clips(np.array(scores), truth, np.ones_like(truth)), hours=1)

    assert threshold([1, 0.9, 0.7], [1, 1, 0]) == pytest.approx(0.8)
    assert threshold([1, 0.9], [1, 1]) == pytest.approx(0.7)
    assert threshold([0.9, 0.3], [1, 1]) == pytest.approx(0.3)


def test_a_fitted_run_trains_on_every_clip_carries_its_rows_scores_and_is_never_ranked(workspace, fitted):
    record, (row,) = records(workspace)[fitted], ranked(bench.leaderboard("tones", workspace, write=True))
    assert record["data"]["sizes"] == {"train": 90} and record["spec"]["fitted_from"] in row["run_ids"]
    assert row["runs"] == 5 and not list(workspace.glob(f"leaderboards/*/records/{fitted}"))
    assert record["outcome"]["metrics"]["map"] == pytest.approx(row["metrics"]["map"]["mean"])
    (tracked,) = (
        run for run in mlflow_runs(workspace, "tones")[1] if run.data.tags["soundbench.run"] == fitted
    )
    assert "source_test_map" in tracked.data.metrics and "test_map" not in tracked.data.metrics
    assert bench.fit("tiny", workspace) == fitted == bench.load("tiny", workspace, plugin=TINY).record.id


def test_predict_answers_none_below_a_threshold_and_makes_a_timeline(workspace, fitted, tmp_path):
    rng, predictor = np.random.default_rng(5), bench.load(fitted, workspace, plugin=TINY)
    write_sound(noise := tmp_path / "noise.wav", 1, [], rng)
    write_sound(long := tmp_path / "long.wav", 24.5, [(3, 5, "low"), (10, 11, "high")], rng)
    assert predictor.predict(noise)["label"][0] != "none"
    assert (
        predictor.predict(noise, min_score=0.7)["label"][0]
        == predictor.predict(noise, precision=0.9)["label"][0]
        == "none"
    )
    base = ["predict", fitted, long, "--plugin", TINY, "--workspace", workspace]
    whole = cli(*base)
    row = pd.read_csv(io.StringIO(whole.stdout)).iloc[0]
    assert "--window 1 gives a timeline" in whole.stderr and row["score"] == pytest.approx(
        row[row["label"]], abs=6e-4
    )
    table = predictor.predict(long, window=1, min_score=0.7)
    assert table["offset"].tolist() == [*range(1, 25), 24.5]
    assert table[table["label"] != "none"][["onset", "label"]].to_numpy().tolist() == [
        [3, "low"],
        [4, "low"],
        [10, "high"],
    ]
    labels = cli(
        *base, "--window", 1, "--min-score", 0.7, "--format", "audacity", "--plot", tmp_path / "plot.png"
    ).stdout
    assert labels.split() == ["3.000000", "5.000000", "low", "10.000000", "11.000000", "high"]


def test_an_exported_file_gives_predicts_scores_under_onnxruntime_alone(workspace, tmp_path):
    copy = shutil.copytree(workspace, tmp_path / "copy", ignore=shutil.ignore_patterns("mlflow*"))
    run = ranked(bench.leaderboard("tones", copy))[0]["run_ids"][0]
    said = cli(
        "export",
        run,
        "--out",
        tmp_path / "model.onnx",
        "--min-score",
        0.6,
        "--plugin",
        TINY,
        "--workspace",
        copy,
    ).stdout
    assert "MB" in said and " ms " in said and "4 real clips" in said
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    stated = session.get_modelmeta().custom_metadata_map
    assert (int(stated["sample_rate"]), json.loads(stated["thresholds"])) == (RATE, [0.6] * 3)
    batch = np.stack(
        [
            np.pad(samples := soundfile.read(file, dtype="float32")[0], (0, 3 * RATE - len(samples)))
            for file in sorted(workspace.glob("tones/*/*1_1.wav"))
        ]
    )
    for number, samples in enumerate(batch):
        soundfile.write(tmp_path / f"{number}.wav", samples, RATE, "FLOAT")
    expected = bench.load(run, copy, plugin=TINY).predict(sorted(tmp_path.glob("*.wav")))[
        json.loads(stated["classes"])
    ]
    np.testing.assert_allclose(session.run(["scores"], {"audio": batch})[0], expected, atol=1e-3)
    assert (
        ranked(bench.leaderboard("tones", copy))[0]["cost"]["export_bytes"]
        == (tmp_path / "model.onnx").stat().st_size
    )
    assert str(TINY.parent).encode() not in (tmp_path / "model.onnx").read_bytes()


@pytest.mark.parametrize("task", ["clips", "events"])
def test_every_built_in_model_exports(task, tmp_path):
    dataset = (
        clip_set(tmp_path / "set", recordings=3) if task == "clips" else event_set(tmp_path / "set", 8, 2.0)
    )
    models = "all,yamnet,mel-stats" if task == "clips" else "crnn,ast,dainet,mel-stats"
    given = {"weights": "none", "quick": True, "epochs": 1, "groups": "none", "set": "all.precision=fp32"}
    for row in ranked(bench.run(dataset=dataset, models=models, workspace=tmp_path, **given)):
        assert bench.export(row["run_ids"][0], tmp_path / "model.onnx", tmp_path)["difference"] < 1e-3
    if task == "events":
        found = bench.inspect("mel-stats", tmp_path, false_alarms=10)
        assert set(found["classes"]) == set(found["thresholds"]) == {"low", "high"}
        assert "minutes" in found["thresholds"]["low"]["too_few"]
        assert (
            len(bench.load(bench.fit("mel-stats", tmp_path), tmp_path).predict(dataset.parent).columns) == 4
        )


def test_the_yamnet_probe_finds_flipped_labels_in_esc10(shared, tmp_path):
    paths, rng = sorted((shared / "data/esc10").glob("*/*.ogg")), np.random.default_rng(0)
    labels = np.unique([path.parent.name for path in paths], return_inverse=True)[1]
    flipped = rng.choice(len(paths), len(paths) // 20, replace=False)
    labels[flipped] = (labels[flipped] + rng.integers(1, 10, len(flipped))) % 10
    table = pd.DataFrame(
        {"filename": [path.name for path in paths], "label": labels, "fold": [path.name[0] for path in paths]}
    )
    table.to_csv(tmp_path / "flipped.csv", index=False)
    given = {"data_dir": shared / "data/esc10", "weights": shared / "data/weights", "workspace": tmp_path}
    bench.run(dataset=tmp_path / "flipped.csv", models="yamnet", method="probe", **given)
    top = {
        line["filename"].rpartition("/")[2]
        for line in bench.inspect("yamnet", tmp_path)["suspects"][: len(flipped)]
    }
    assert len(top & set(table["filename"][flipped])) >= 0.8 * len(flipped)


def test_a_models_name_follows_the_corrected_labels_and_the_latest_fit(tmp_path):
    tones = clip_set(tmp_path / "tones", recordings=10)
    given = {"dataset": tones, "models": "mel-stats", "groups": "none", "workspace": tmp_path}
    bench.run(**given)
    first = bench.fit("mel-stats", tmp_path)
    for number in range(6):
        (tones / f"low/low{number}_0.wav").rename(tones / f"mid/low{number}_0.wav")
    (current,) = (row for row in ranked(bench.run(**given)) if not row["outdated"])
    found = bench.inspect("mel-stats", tmp_path)
    assert [found["run"]] == current["run_ids"] and not current["provisional"]
    assert (found["outdated"], found["leaked"], found["grouping"]) == (False, None, "none")
    assert "ungrouped" in cli("inspect", "mel-stats", "--workspace", tmp_path).stdout
    second = bench.fit("mel-stats", tmp_path)
    assert bench.load("mel-stats", tmp_path).record.id == second != first

    for path in tones.rglob("*.wav"):
        path.rename(path.with_name(f"new-{path.name}"))
    bench.run(**given)
    suspects = bench.inspect("mel-stats", tmp_path)["suspects"]
    assert suspects and all((tones / line["filename"]).exists() for line in suspects)


def test_export_names_audio_that_it_cannot_check_on(workspace, fitted, tmp_path):
    (bad := tmp_path / "bad.wav").write_bytes(b"not audio")
    with pytest.raises(bench.InputError, match=r"bad\.wav: "):
        bench.export(fitted, tmp_path / "model.onnx", workspace, check=[bad], plugin=TINY)
