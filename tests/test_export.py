"""ONNX export: dynamic shapes, plugins' layers, the file's content and error messages."""

import json
import re
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import soundfile
from support import RATE, ROOT, TINY, cli, clip_set, event_set, ranked, tag_set, write_table
from test_hugging_face import saved

import bench
from bench.errors import RunError

PLUGIN = TINY.with_name("exportable.py")


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    return clip_set(tmp_path_factory.mktemp("tones"), recordings=3)


def train_model(model, dataset, workspace, plugin=PLUGIN, **options):
    """Train for one epoch, and return the run id."""
    rows = bench.run(
        dataset=dataset, models=model, plugin=plugin, groups="none", epochs=1, workspace=workspace, **options
    )
    return ranked(rows)[0]["run_ids"][0]


def get_declared_shape(value):
    return [dimension.dim_param or dimension.dim_value for dimension in value.type.tensor_type.shape.dim]


def generate_audio(batch_size, sample_count):
    envelope = np.linspace(0.01, 0.3, sample_count)
    return (envelope * np.random.default_rng(0).standard_normal((batch_size, sample_count))).astype(
        np.float32
    )


@pytest.mark.parametrize(
    ("kind", "lowpass_frequency"),
    [
        ("recurrent", "none"),
        ("attention", "none"),
        ("size-arithmetic", "none"),
        ("small-constant", "none"),
        ("attention", 2000),
    ],
)
def test_plugin_layers_match_predict_at_any_batch_size_and_length(kind, lowpass_frequency, tones, tmp_path):
    run = train_model(f"layer/{kind}", tones, tmp_path, set=f"all.lowpass_frequency={lowpass_frequency}")
    bench.export(run, tmp_path / "model.onnx", tmp_path, plugin=PLUGIN)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    predictor = bench.load(run, tmp_path, plugin=PLUGIN)
    for batch_size, sample_count in [(1, RATE // 10 + 1), (3, RATE + 7), (5, 3 * RATE), (2, 31 * RATE + 159)]:
        audio = generate_audio(batch_size, sample_count)
        paths = [tmp_path / f"{sample_count}-{index}.wav" for index in range(batch_size)]
        for path, samples in zip(paths, audio, strict=True):
            soundfile.write(path, samples, RATE, "FLOAT")
        expected = predictor.predict(paths)[list(predictor.classes)]
        np.testing.assert_allclose(session.run(["scores"], {"audio": audio})[0], expected, atol=1e-4)


def test_a_recurrent_detector_exports_silently_to_a_valid_file_without_paths(tmp_path):
    run = train_model("layer/recurrent", event_set(tmp_path / "set", 8, 2.0), tmp_path)
    path = tmp_path / "model.onnx"
    result = cli("export", run, "--out", path, "--plugin", PLUGIN, "--workspace", tmp_path)
    assert result.stderr == ""
    assert [line.partition(":")[0] for line in result.stdout.splitlines()] == ["Size", "Latency", "Check"]

    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert {value.name: get_declared_shape(value) for value in [*model.graph.input, *model.graph.output]} == {
        "audio": ["batch", "samples"],
        "scores": ["batch", "cells", 2],
    }
    assert {"LSTM", "GRU", "RNN"} <= {node.op_type for node in model.graph.node}
    assert (model.ir_version, [(opset.domain, opset.version) for opset in model.opset_import]) == (
        8,
        [("", 18)],
    )
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    assert set(metadata) == {
        *("sample_rate", "classes", "thresholds", "cell_seconds", "median_cells", "task", "run", "model")
    }
    for text in (ROOT, tmp_path, sys.prefix, "site-packages", '.py"'):
        assert str(text).encode() not in path.read_bytes()

    session = onnxruntime.InferenceSession(path)
    samples_per_cell = round(json.loads(metadata["cell_seconds"]) * RATE)
    for cell_count in (7, 14, 28, 111, 350):
        for extra_samples in (0, 1):
            audio = generate_audio(1, cell_count * samples_per_cell + extra_samples)
            assert session.run(None, {"audio": audio})[0].shape == (1, cell_count + extra_samples, 2)


def test_a_tagger_with_padded_clips_exports(tmp_path):
    rows = [(name, ",".join(labels)) for name, labels in tag_set(tmp_path / "set", 24).items()]
    table = write_table(tmp_path / "set" / "tags.csv", "filename,labels", rows)
    run = train_model("tiny", table, tmp_path, TINY, task="tags", set={"all.pad_seconds": 2.5})
    assert bench.export(run, tmp_path / "model.onnx", tmp_path, plugin=TINY)["difference"] < 1e-3
    assert get_declared_shape(onnx.load(tmp_path / "model.onnx").graph.output[0]) == ["batch", 3]


def test_the_documented_model_plugin_exports(tones, tmp_path):
    plugin = tmp_path / "mine.py"
    plugin.write_text(re.search(r"```python\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.S)[1])
    run = train_model("stack", tones, tmp_path, plugin)
    assert bench.export(run, tmp_path / "model.onnx", tmp_path, plugin=plugin)["difference"] < 1e-3


@pytest.mark.parametrize("kind", ["clap-fused", "whisper", "ast", "hubert"])
def test_hugging_face_encoders_export(kind, tones, tmp_path):
    weights = saved(kind, tmp_path / "weights")
    run = train_model("hf/some/model", tones, tmp_path, weights=weights, method="probe")
    assert bench.export(run, tmp_path / "model.onnx", tmp_path)["difference"] < 1e-3


@pytest.mark.parametrize("architecture", ["tf_mobilenetv3_small_minimal_100", "test_vit"])
def test_timm_models_with_same_padding_or_a_fixed_input_size_export(architecture, tones, tmp_path):
    run = train_model(f"timm/{architecture}", tones, tmp_path, weights="none", set="all.precision=fp32")
    assert bench.export(run, tmp_path / "model.onnx", tmp_path)["difference"] < 1e-3


@pytest.mark.parametrize(
    ("kind", "expected_message"),
    [
        ("fixed-length", "fixes a dimension"),
        ("fixed-batch", "`.shape`"),
        ("value-branch", "data-dependent"),
    ],
)
def test_an_unsupported_plugin_gives_one_error_line_and_no_file(kind, expected_message, tones, tmp_path):
    run = train_model(f"layer/{kind}", tones, tmp_path)
    path = tmp_path / "model.onnx"
    result = cli("export", run, "--out", path, "--plugin", PLUGIN, "--workspace", tmp_path, status=1)
    (message,) = result.stderr.splitlines()
    assert expected_message in message
    assert not path.exists()


def test_an_lstm_with_projections_is_refused(tones, tmp_path):
    run = train_model("layer/projected-lstm", tones, tmp_path)
    with pytest.raises(RunError, match="no LSTM with proj_size"):
        bench.export(run, tmp_path / "model.onnx", tmp_path, plugin=PLUGIN)
