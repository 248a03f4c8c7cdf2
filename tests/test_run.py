"""One real grid, and all that can be done with its workspace."""

import csv
import io
import json
import shlex
import shutil

import numpy as np
import pytest
import soundfile
import soxr
from support import TINY, cli, clip_set, mlflow_runs, ranked, records, write_sound

import bench
from bench.records import record as record_format

GRID = {
    "models": "tiny,twin",
    "lr": "0.03,1e-7",
    "seeds": "0,1",
    "group_regex": r"^([a-z]+\d+)_",
    "plugin": TINY,
}
pytestmark = pytest.mark.xdist_group("run")


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    root = tmp_path_factory.mktemp("run")
    clip_set(root / "tones", recordings=10, noise=0.3)
    flags = [word for key, value in GRID.items() for word in (f"--{key.replace('_', '-')}", value)]
    return root, cli(
        "run", "--dataset", "tones", *flags, "--set", "twin.width=8", "--workspace", "w", cwd=root
    )


@pytest.fixture
def workspace(done):
    return done[0] / "w"


@pytest.fixture
def copy(workspace, tmp_path):
    return shutil.copytree(workspace, tmp_path / "moved 100% é")


@pytest.fixture
def best(workspace):
    return next(row for row in bench.leaderboard(workspace=workspace) if row["model"] == "tiny")["run_ids"][0]


def test_the_board_is_printed_and_written(done, workspace):
    assert "tiny" in done[1].stdout and "ajority" in done[1].stdout
    assert "should take about" in done[1].stderr
    rows = json.loads(cli("leaderboard", "--format", "json", "--workspace", workspace).stdout)
    assert rows == json.loads((workspace / "leaderboards/tones.json").read_text())
    for row in ranked(rows):
        assert (row["runs"], row["lr"], row["split"], row["protocol"]) == (2, 0.03, "8:2", "strict")
        assert row["metrics"]["map"]["low"] < row["metrics"]["map"]["mean"] > 0.9
    assert [row["metrics"]["accuracy"]["mean"] for row in rows if row["reference"]] == [
        pytest.approx(1 / 3),
        pytest.approx(1 / 3, abs=0.04),
    ]
    assert "bench run --models tiny,twin --dataset tones" in (workspace / "leaderboards/tones.md").read_text()


def test_costs_are_measured(workspace, best):
    cost = records(workspace)[best]["outcome"]["cost"]
    assert cost["parameters"] == 2 * 16 + (16 * 16 * 3 + 16) + (16 * 3 + 3)
    frames = (cost["multiply_adds"] - 16 * 3) / (16 * 16 * 3)
    assert frames == int(frames) and 0 <= frames - cost["clip_seconds"] * 50 <= 17
    assert min(cost["latency_seconds"], cost["training_seconds"], cost["peak_memory_bytes"]) > 0


def test_mlflow_has_every_run(workspace):
    client, runs = mlflow_runs(workspace, "tones")
    assert sorted(run.data.tags["soundbench.run"] for run in runs) == sorted(records(workspace))
    for run in runs:
        record = records(workspace)[run.data.tags["soundbench.run"]]
        assert run.info.status == "FINISHED" and run.info.run_name.startswith(
            run.data.params["model"] + " 8:2"
        )
        assert run.data.metrics["test_map"] == record["outcome"]["metrics"]["map"]
        assert run.inputs.dataset_inputs[0].dataset.digest == record["spec"]["split"]["data"]
        curve = sorted(
            (point.step, point.value) for point in client.get_metric_history(run.info.run_id, "val_map")
        )
        assert curve == [(point["epoch"], point["val_map"]) for point in record["curves"]]
    assert "confusion_matrix.png" in [item.path for item in client.list_artifacts(runs[0].info.run_id)]


def test_the_printed_command_reuses_every_run(done, copy, best):
    before = records(copy)
    again = cli(*shlex.split(before[best]["command"])[1:], "--workspace", copy, cwd=done[0])
    assert "0 to do, 6 reused" in again.stderr
    assert again.stdout == done[1].stdout and records(copy) == before


def test_a_seed_repeats_and_a_trial_gets_a_row_of_its_own(done, copy, best):
    before = records(copy)[best]
    cli("forget", best, "--workspace", copy)
    assert best not in (copy / "leaderboards/tones.json").read_text()
    assert len(list(copy.rglob("weights.safetensors"))) == 2 * 5
    assert len(list(done[0].rglob("weights.safetensors"))) == 2 * 6
    shutil.rmtree(copy / "leaderboards")
    for damaged in bench.cache_folder("features").glob("*/*.f32"):
        with damaged.open("r+b") as file:
            file.write(b"\xff" * 4000)
    settings = GRID | {
        "dataset": done[0] / "tones",
        "workspace": copy,
        "lr": 0.03,
        "set": ["twin.epochs=1", "twin.width=8"],
    }
    rows = bench.run(**settings)
    after = records(copy)[best]
    assert (after["curves"], after["outcome"]["metrics"]) == (before["curves"], before["outcome"]["metrics"])
    assert sorted(row["settings"].get("epochs", "") for row in rows if row["model"] == "twin") == ["1", "6"]


def test_predictions_repeat_the_saved_scores_whatever_the_batch(done, workspace, best):
    saved = record_format.StoredEvidence.read(workspace / "runs/tones" / best, "clips")
    paths = [done[0] / "tones" / name for name in saved.filenames]
    model = bench.load(best, workspace, plugin=TINY)
    np.testing.assert_allclose(model.predict(paths).iloc[:, 2:], saved.evidence.scores, atol=1e-5)
    np.testing.assert_allclose(
        model.predict(paths[3]).iloc[0, 2:].astype(float), saved.evidence.scores[3], atol=1e-5
    )
    with pytest.raises(bench.InputError, match="--plugin"):
        bench.load(best, workspace)


def test_predict_takes_audio_as_people_have_it(workspace, best, tmp_path):
    write_sound(tmp_path / "long é.WAV", 45, [(0, 45, "high")], np.random.default_rng(0), noise=0.3)
    samples = soxr.resample(soundfile.read(tmp_path / "long é.WAV")[0][:8000], 8000, 44100) * 0.6
    for name in ("a.flac", "b.ogg", "c.mp3"):
        soundfile.write(tmp_path / name, np.stack([samples, samples], 1), 44100)
    soundfile.write(tmp_path / "z short.wav", samples[:300], 44100, "PCM_24")
    soundfile.write(tmp_path / "z silent.wav", np.zeros(8000), 8000, "PCM_U8")
    (tmp_path / "._a.flac").write_bytes(b"junk")
    printed = cli("predict", best, tmp_path, "--workspace", workspace, "--plugin", TINY).stdout
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert [row["label"] for row in rows[:4]] == ["high"] * 4
    assert [sum(float(row[name]) for name in ("low", "mid", "high")) for row in rows] == pytest.approx(
        [1] * 6
    )


def test_a_moved_workspace_keeps_its_mlflow_artifacts_and_models(done, copy, best, monkeypatch):
    import mlflow

    bench.run(**GRID, dataset=done[0] / "tones", workspace=copy, set="twin.width=8")
    uri = "sqlite:///" + str(copy / "runs/mlflow.db").replace("%", "%25")
    run = next(run for run in mlflow_runs(uri, "tones")[1] if run.data.tags["soundbench.run"] == best)
    assert run.info.artifact_uri.startswith(copy.as_uri())
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    model = mlflow.pyfunc.load_model(f"runs:/{run.info.run_id}/model", model_config={"plugin": str(TINY)})
    audio = [str(done[0] / "tones/mid/mid0_0.wav")]
    assert model.predict(audio).equals(bench.load(best, copy, plugin=TINY).predict(audio))


def test_a_clone_rebuilds_the_board_byte_for_byte(workspace, tmp_path):
    shutil.copytree(workspace / "leaderboards/tones/records", tmp_path / "leaderboards/tones/records")
    # These hold the history of the data, which no record does.
    for path in [
        *workspace.glob("leaderboards/tones/splits*.csv"),
        workspace / "leaderboards/tones/board.json",
    ]:
        shutil.copy(path, tmp_path / "leaderboards/tones")
    bench.leaderboard(workspace=tmp_path, write=True)
    written = [
        path.relative_to(workspace) for path in (workspace / "leaderboards").rglob("*") if path.is_file()
    ]
    assert {path.suffix for path in written} >= {".md", ".tex", ".html", ".csv", ".png"}
    assert all((tmp_path / path).read_bytes() == (workspace / path).read_bytes() for path in written)
    assert bench.leaderboard(workspace=tmp_path / "empty", include=[workspace]) == bench.leaderboard(
        workspace=workspace
    )


def test_outside_predictions_join_the_board_and_can_be_compared(done, copy, best, tmp_path):
    tones, answers = done[0] / "tones", tmp_path / "answers.csv"
    answers.write_text("file;prediction\n" + "".join(f"{path.name};LOW\n" for path in tones.rglob("*.wav")))
    submit = [
        "submit",
        "=always low",
        answers,
        "--dataset",
        tones,
        "--group-regex",
        GRID["group_regex"],
        "--workspace",
        copy,
    ]
    cli(*submit)
    rows = ranked(bench.leaderboard(tones, copy))
    assert [(row["model"], row["metrics"]["accuracy"]["mean"]) for row in rows if row["outside"]] == [
        ("=always low", pytest.approx(1 / 3))
    ]
    assert len({row["table"] for row in rows}) == 1
    gap = bench.compare("tiny", "=always low", workspace=copy, metric="accuracy")
    assert gap["difference"]["mean"] > 0.5 and len(gap["clips"]) >= 7
    assert "high" in cli("compare", "tiny", "=always low", "--workspace", copy).stdout
    answers.write_text(answers.read_text().replace("LOW", "mid", 45))
    assert "already has other predictions" in cli(*submit, status=2).stderr


def test_a_newer_record_is_refused(copy, best):
    path = copy / "runs/tones" / best / "record.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    assert "Upgrade soundbench" in cli("leaderboard", "--workspace", copy, status=2).stderr


def test_the_cache_can_be_inspected_and_cleared(done):
    assert "LogMel(" in cli("cache", "show").stdout
    cli("cache", "clear")
    assert "LogMel" not in cli("cache", "show").stdout
