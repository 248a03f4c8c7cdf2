"""`--method probe`, on a tiny pretrained model and on real audio."""

import hashlib
import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support import (
    TINY,
    cli,
    clip_set,
    event_set,
    mlflow_runs,
    ranked,
    records,
    tag_set,
    trainer_for,
    write_table,
)

import bench
from bench.plugins.registry import Registry
from bench.records.record import StoredEvidence

PLUGIN = TINY.with_name("pretrained.py")


@pytest.fixture
def given(tmp_path, monkeypatch):
    """Settings with a local copy of the public weights, whose host is not there."""
    torch.manual_seed(0)
    weights = tmp_path / "public.safetensors"
    save_file(Registry([PLUGIN]).build("model", "pretrained", {}).encoder(8).state_dict(), weights)
    checksum = hashlib.sha256(weights.read_bytes()).hexdigest()
    monkeypatch.setenv("PRETRAINED_WEIGHTS", f"http://127.0.0.1:9/public.safetensors {checksum}")
    monkeypatch.setenv("ENCODED_LOG", str(tmp_path / "encoded"))
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    return {
        "models": "pretrained",
        "plugin": PLUGIN,
        "method": "probe",
        "weights": weights,
        "workspace": tmp_path,
        "groups": "none",
    }


def test_a_probe_stands_beside_trained_rows_and_encodes_each_clip_once(given, tmp_path):
    tones = clip_set(tmp_path / "tones", recordings=15)
    (tones / "tones.card.json").write_text(json.dumps({"title": "Tones", "origins": ["AudioSet"]}))
    (probe,) = ranked(bench.run(dataset=tones, **given))
    assert (probe["method"], probe["weights"], probe["pretraining_overlap"]) == (
        "probe",
        "audioset",
        ["AudioSet"],
    )
    assert probe["metrics"]["accuracy"]["mean"] > 0.9 and probe["cost"]["multiply_adds"] > 5000
    assert "may hold the test clips" in (tmp_path / "leaderboards/tones.md").read_text()
    (run,) = probe["run_ids"]
    folder, log = tmp_path / "runs/tones" / run, tmp_path / "encoded"
    assert set(load_file(folder / "weights.safetensors")) == {"head.weight", "head.bias"}
    assert mlflow_runs(tmp_path, "tones")[1][0].data.params["method"] == "probe"

    tested, predictor = StoredEvidence.read(folder, "clips"), bench.load(run, tmp_path, plugin=PLUGIN)
    table = predictor.predict([tones / name for name in tested.filenames])
    np.testing.assert_allclose(table[list(predictor.classes)], tested.evidence.scores, atol=1e-4)

    # Another name, split, seed and share. A run encodes a few clips for its shapes and its latency.
    log.write_text("")
    shutil.copytree(tones, tmp_path / "again")
    bench.run(dataset=tmp_path / "again", splits="7:3", seeds=1, train_share=0.5, **given)
    assert len(log.read_text()) < 12

    rows = ranked(bench.run(dataset=tones, **given | {"method": "train,probe"}))
    assert sorted(row["method"] for row in rows) == ["probe", "train"]
    assert bench.compare("pretrained:probe", "pretrained:train", "tones", tmp_path)["a"]["run_ids"] == [run]

    moved = given["weights"].rename(tmp_path / "moved.safetensors")
    assert len(bench.load(run, tmp_path, plugin=PLUGIN, weights=moved).predict(tones)) == 90


def test_a_probe_tags_and_keeps_weights_that_are_not_public(given, tmp_path):
    tags = tag_set(tmp_path / "set", clips=120)
    table = write_table(
        tmp_path / "set/tags.csv", "filename,labels", [(name, ";".join(own)) for name, own in tags.items()]
    )
    own = tmp_path / "own.safetensors"
    save_file({key: 1.1 * value for key, value in load_file(given["weights"]).items()}, own)
    (row,) = ranked(bench.run(dataset=table, **given | {"weights": own}))
    assert (row["task"], row["weights"]) == ("tags", "local") and row["metrics"]["f1_micro"]["mean"] > 0.85
    own.unlink()
    predictor = bench.load(row["run_ids"][0], tmp_path, plugin=PLUGIN)
    found = predictor.predict([tmp_path / "set" / name for name in tags])
    assert (
        np.mean(
            [
                set(filter(None, said.split(","))) == set(own)
                for said, own in zip(found["labels"], tags.values(), strict=True)
            ]
        )
        > 0.85
    )
    assert (
        bench.export(row["run_ids"][0], tmp_path / "tagger.onnx", tmp_path, plugin=PLUGIN)["difference"]
        < 1e-3
    )


def test_a_probe_detects_under_every_regime_in_clips_of_several_windows(given, tmp_path):
    table = event_set(tmp_path / "set", clips=40)
    rows = {row["labels"]: row for row in ranked(bench.run(dataset=table, labels="all", epochs=12, **given))}
    assert len(rows) == 5 and rows["strong"]["metrics"]["event_f1_micro"]["mean"] > 0.85
    assert all(row["metrics"]["segment_f1_micro"]["mean"] > 0.7 for row in rows.values())
    long = event_set(tmp_path / "long", clips=1, seconds=25.0)
    _, onset, offset, label = long.read_text().splitlines()[1].split("\t")
    (run,) = rows["strong"]["run_ids"]
    (found,) = bench.load(run, tmp_path, plugin=PLUGIN).predict(long.parent).to_numpy().tolist()
    assert found[1:] == [pytest.approx(float(onset), abs=0.15), pytest.approx(float(offset), abs=0.15), label]
    assert bench.export(run, tmp_path / "detector.onnx", tmp_path, plugin=PLUGIN)["difference"] < 1e-3


def test_models_without_weights_are_left_out_of_all_and_refused_by_name(tmp_path):
    base = [
        "run",
        "--dataset",
        clip_set(tmp_path / "tones"),
        "--method",
        "probe",
        "--dry-run",
        "--workspace",
        tmp_path,
    ]
    done = cli(*base, "--models", "all,mel-stats", "--epochs", 3)
    assert "No probe for crnn, dainet, lstm" in done.stderr and "ignores epochs" in done.stderr
    assert {line.split()[1] for line in done.stdout.splitlines()[2:]} == {
        "ast",
        "mel-stats",
        "mobilenetv2",
        "panns",
        "panns-attention",
    }
    with pytest.raises(bench.InputError, match="needs pretrained weights, and there are none for crnn"):
        bench.run(dataset=tmp_path / "tones", models="crnn,mel-stats", method="probe", dry_run=True)


@pytest.mark.parametrize("recordings", [6, 60])
def test_the_head_is_scikit_learns_ridge_over_clips_or_features_and_is_calibrated(tmp_path, recordings):
    from sklearn.linear_model import Ridge

    from bench.runs.planning.grid import plan
    from bench.runs.settings import Settings
    from bench.runs.stages import Stages

    tones = clip_set(tmp_path / "tones", recordings, noise=1.2)
    settings = Settings.gather(
        None, {"dataset": tones, "models": "mel-stats", "set": "mel-stats.bands=8", "groups": "none"}
    )
    run = Stages(plan(settings, Registry()).runs[0].job, "cpu")
    fitter = run.fitter(run.training_labels(), run.method.frames(run.features()))
    (point,) = fitter.fit(tmp_path / "none", lambda *_: None).curves
    split, objective = fitter.objective.split, fitter.objective
    assert (len(split.train) > 64) == (recordings == 60)
    theirs = Ridge(point["penalty"]).fit(fitter._scaled(split.train), objective.true_targets(split.train))
    logits = fitter.network.clip_logits(objective.frames, split.test)
    np.testing.assert_allclose(
        logits, point["gain"] * theirs.predict(fitter._scaled(split.test)) + point["shift"], atol=0.02
    )
    confidence = fitter.network.scores(objective.frames, split.validation).max(1).mean()
    assert confidence == pytest.approx(point["val_accuracy"], abs=0.25 if recordings == 6 else 0.1)


def test_yamnet_gives_litert_s_scores(shared):
    interpreter = pytest.importorskip("ai_edge_litert.interpreter")
    from bench.data.audio.decoding import first_seconds
    from bench_models.yamnet import mel_filters
    from bench_models.yamnet_file import read_tflite

    (file,) = (shared / "data/weights").glob("*.tflite")
    model, tensors, theirs = (
        Registry().build("model", "yamnet", {}),
        read_tflite(file),
        interpreter.Interpreter(str(file)),
    )
    encoder, (front_end,) = model.encoder(96).eval(), model.front_ends()
    model.load(encoder, file)
    theirs.allocate_tensors()
    torch.testing.assert_close(mel_filters(), tensors["mel_filters"], atol=1e-4, rtol=0)
    gaps, tops = [], []
    for path in sorted((shared / "data/esc10").glob("*/1-*"))[::4]:
        samples = first_seconds(path, 0.975, 16_000)
        theirs.set_tensor(theirs.get_input_details()[0]["index"], samples)
        theirs.invoke()
        expected = theirs.get_tensor(theirs.get_output_details()[0]["index"])[0]
        with torch.no_grad():
            embedding = encoder.stages(front_end(torch.from_numpy(samples))[None])[-1].mean((0, 1, 2))
        scores = (tensors["classifier.weight"] @ embedding + tensors["classifier.bias"]).sigmoid().numpy()
        gaps.append(np.abs(scores - expected).max())
        tops.append(expected.max())
    assert max(gaps) < 0.1 and np.median(tops) > 0.5  # theirs rounds every activation to 8 bits


def test_a_copy_of_yamnets_file_has_the_id_of_the_download_and_fine_tunes(shared, tmp_path):
    given = {"dataset": clip_set(tmp_path / "tones"), "models": "yamnet", "workspace": tmp_path}
    (file,) = (shared / "data/weights").glob("*.tflite")
    ids = {
        bench.run(**given, weights=weights, dry_run=True)[0]["run"]
        for weights in ("default", file, file.parent)
    }
    assert len(ids) == 1
    history = trainer_for(**given, weights=file, epochs=4).fit(tmp_path / "checkpoint", lambda *_: None)
    assert history.best_validation["map"] > 0.9 and not records(tmp_path)
