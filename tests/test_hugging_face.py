"""`hf/ORG/NAME` against each model's own processor and forward pass."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers as hf
from support import clip_set, ranked, records

import bench
from bench.features.frozen import Summary
from bench.features.stages import StageReader
from bench.plugins.registry import Registry
from bench_models.hugging_face_encoders import ENCODERS, WAVEFORM_MODEL_TYPES

SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}


def saved(kind, folder):
    torch.manual_seed(0)
    if kind.startswith("clap"):
        audio = {
            "depths": [1] * 4,
            "num_attention_heads": [1] * 4,
            "patch_embeds_hidden_size": 8,
            "hidden_size": 64,
        }
        config = hf.ClapConfig(
            audio_config=audio | {"enable_fusion": kind == "clap-fused"},
            text_config=SMALL | {"vocab_size": 9},
        )
        processor = hf.ClapFeatureExtractor(truncation="fusion" if kind == "clap-fused" else "rand_trunc")
    elif kind == "whisper":
        sizes = {
            f"{side}_{what}": size
            for side in ("encoder", "decoder")
            for what, size in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 32))
        }
        config, processor = hf.WhisperConfig(d_model=32, **sizes), hf.WhisperFeatureExtractor()
    elif kind == "ast":
        config, processor = hf.ASTConfig(**SMALL, max_length=256), hf.ASTFeatureExtractor(max_length=256)
    else:
        config, processor = hf.HubertConfig(**SMALL, conv_dim=[16] * 7), hf.Wav2Vec2FeatureExtractor()
    hf.AutoModel.from_config(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def save_waveform_model(model_type, directory, max_shard_size="1GB", **options):
    torch.manual_seed(0)
    layer_count = len(options.get("conv_stride", hf.AutoConfig.for_model(model_type).conv_stride))
    config = hf.AutoConfig.for_model(model_type, **SMALL, conv_dim=[16] * layer_count, **options)
    hf.AutoModel.from_config(config).save_pretrained(directory, max_shard_size=max_shard_size)
    hf.Wav2Vec2FeatureExtractor().save_pretrained(directory)
    return directory


def load_model(directory, **options):
    return Registry().build("model", "hf", {"repository": "some/model", **options}).with_checkpoint(directory)


def update_json(path, **values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


def assert_same_embeddings(folder):
    model = load_model(folder)
    encoder, (end,) = model.encoder(200).eval(), model.front_ends()
    time = np.arange(2 * end.rate) / end.rate
    samples = (
        0.2 * np.sin(2000 * time**2) + 0.01 * np.random.default_rng(0).standard_normal(len(time))
    ).astype(np.float32)
    whole, processor = (
        hf.AutoModel.from_pretrained(folder).eval(),
        hf.AutoFeatureExtractor.from_pretrained(folder),
    )
    inputs, kind = processor(samples, sampling_rate=end.rate, return_tensors="pt"), whole.config.model_type
    features = end(torch.from_numpy(samples))
    with torch.no_grad():
        # Exactly the samples that the processor got. Real windows have their own tests below.
        ours = encoder(features[None, : len(features) - isinstance(end, bench.Waveform)])[0]
        if kind == "clap":  # the processor calls one clip of a batch long at random, though none is
            theirs = (
                whole.audio_model(inputs["input_features"], torch.tensor([[False]]))
                .last_hidden_state[0]
                .mean(1)
                .T
            )
        elif kind == "audio-spectrogram-transformer":
            theirs = whole(**inputs).last_hidden_state[0, 2:].unflatten(0, (12, -1)).mean(0)
        else:
            theirs = (whole.encoder if kind == "whisper" else whole)(**inputs).last_hidden_state[0]
    assert len(ours) * encoder.stride * end.frame_seconds == pytest.approx(2, abs=0.2)
    torch.testing.assert_close(ours, theirs[: len(ours)], atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("kind", ["clap", "clap-fused", "whisper", "ast", "hubert"])
def test_embeddings_are_the_models_own(kind, tmp_path):
    assert_same_embeddings(saved(kind, tmp_path))


@pytest.mark.parametrize(
    ("name", "data"), [("openai/whisper-tiny", "web speech"), ("facebook/wav2vec2-base-960h", "LibriSpeech")]
)
def test_published_models_give_their_own_embeddings(name, data):
    model = Registry().build("model", "hf", {"repository": name})
    try:
        folder = model.public_weights()["hub"].fetch()
    except OSError:
        pytest.skip("the model hub is out of reach")
    assert model.with_checkpoint(folder).public_weights()["hub"].trained_on == data
    assert_same_embeddings(folder)


def test_clap_probes_trains_and_exports_and_is_marked_on_freesound_data(tmp_path):
    tones = clip_set(tmp_path / "tones", recordings=4)
    (tones / "tones.card.json").write_text(json.dumps({"title": "Tones", "origins": ["Freesound"]}))
    given = {
        "models": "hf/laion/clap-htsat-unfused",
        "weights": saved("clap", tmp_path / "clap"),
        "groups": "none",
    }
    rows = ranked(bench.run(dataset=tones, method="probe,train", epochs=1, workspace=tmp_path, **given))
    assert [row["pretraining_overlap"] for row in rows] == [["Freesound"]] * 2
    for row in rows:
        assert len(bench.load(row["run_ids"][0], tmp_path).predict(tones / "low")) == 8
    assert bench.export(rows[0]["run_ids"][0], tmp_path / "clap.onnx", tmp_path)["difference"] < 1e-3


def test_a_model_with_code_of_its_own_is_refused(tmp_path):
    folder = saved("hubert", tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"model_type": "mine", "auto_map": {"AutoModel": "a.B"}})
    )
    with pytest.raises(bench.InputError, match="needs code of its own"):
        bench.run(dataset=clip_set(tmp_path / "tones"), models="hf/some/one", weights=folder, dry_run=True)


@pytest.mark.parametrize("seconds", [1, 3, 4, 5, 6, 10, 12])
def test_clap_windows_equal_the_processors_repeat_padding_without_silence(seconds, tmp_path):
    model = load_model(saved("clap", tmp_path))
    encoder, (front_end,) = model.encoder(1000).eval(), model.front_ends()
    features = front_end(0.1 * torch.randn(seconds * front_end.rate))
    starts, size = Summary(encoder, [front_end]).cut(torch.tensor(len(features)))
    window = features[(starts[-1] + torch.arange(size)) % len(features)]
    inputs = []
    encoder.net.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    encoder(window[None])
    assert (inputs[0].amax(-1) < -90).float().mean() < 0.01
    expected = encoder.processor(
        window.flatten().numpy(), padding="repeat", sampling_rate=front_end.rate, return_tensors="pt"
    )
    torch.testing.assert_close(inputs[0], expected["input_features"].float(), atol=0.05, rtol=0)


ADAPTER_MODEL_TYPES = ["data2vec-audio", "wav2vec2", "wav2vec2-conformer", "wavlm"]
WAVEFORM_CASES = [
    *[(model_type, {}, 1) for model_type in WAVEFORM_MODEL_TYPES],
    *[(model_type, {"add_adapter": True}, 8) for model_type in ADAPTER_MODEL_TYPES],
    ("wav2vec2", {"add_adapter": True, "num_adapter_layers": 1, "output_hidden_size": 24}, 2),
    ("wav2vec2", {"add_adapter": True, "num_adapter_layers": 2, "adapter_stride": 3}, 9),
    ("wav2vec2", {"do_stable_layer_norm": True, "adapter_attn_dim": 8}, 1),
    ("hubert", {"conv_stride": [10, 8, 8], "conv_kernel": [20, 16, 16]}, 2),
]


@pytest.mark.parametrize(("model_type", "options", "stride"), WAVEFORM_CASES, ids=str)
def test_waveform_models_report_their_measured_strides(model_type, options, stride, tmp_path):
    model = load_model(save_waveform_model(model_type, tmp_path, layerdrop=0.9, **options))
    encoder = model.encoder(200)
    reader = StageReader(encoder, model.front_ends(), bands=1, widest=1000)
    encoder.train()
    short, long = (reader(torch.randn(1, frame_count, 320)) for frame_count in (72, 144))
    measured = [72 / (b.shape[1] - a.shape[1]) for a, b in zip(short, long, strict=True)]
    assert [stage.stride for stage in reader.layout] == measured
    assert encoder.stride == measured[-1] == stride
    embeddings = encoder(torch.randn(2, encoder.min_frames, 320))
    embeddings.sum().backward()
    assert embeddings.shape[2] == encoder.width
    assert_same_embeddings(tmp_path)


@pytest.mark.parametrize("kernel_size", [3, 5])
def test_adapter_center_is_the_middle_of_the_receptive_field(kernel_size, tmp_path):
    options = {"add_adapter": True, "adapter_kernel_size": kernel_size, "feat_extract_norm": "layer"}
    encoder = load_model(save_waveform_model("wav2vec2", tmp_path, **options)).encoder(200).eval()
    net, samples = encoder.net, torch.randn(1, 32_000, requires_grad=True)
    projected, _ = net.feature_projection(net.feature_extractor(samples).transpose(1, 2))
    net.adapter(projected)[0, 4].sum().backward()
    first, last = samples.grad[0].nonzero()[[0, -1], 0].tolist()
    assert (first + last + 1) / 2 / 320 == pytest.approx(encoder.centre + 4 * encoder.stride)


def test_every_other_architecture_is_rejected_with_its_model_type(tmp_path):
    saved("hubert", tmp_path)
    other_types = set(hf.CONFIG_MAPPING.keys()) - set(ENCODERS)
    assert {"moonshine", "qwen2_audio", "voxtral", "wav2vec2-bert"} < other_types
    model = Registry().build("model", "hf", {"repository": "some/model"})
    for model_type in other_types:
        update_json(tmp_path / "config.json", model_type=model_type)
        with pytest.raises(bench.InputError, match=f"is a {model_type} model"):
            model.with_checkpoint(tmp_path)


def test_unsupported_repository_is_rejected_before_its_weights_are_fetched(tmp_path, monkeypatch):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hf.MoonshineConfig().save_pretrained(tmp_path / "models--some--model/snapshots" / ("a" * 40))
    options = {"models": "hf/some/model", "set": {"hf.revision": "a" * 40}, "dry_run": True}
    with pytest.raises(bench.InputError, match="is a moonshine model"):
        bench.run(dataset=clip_set(tmp_path / "tones", 4), **options)


@pytest.mark.parametrize(
    ("kind", "values", "message"),
    [
        ("whisper", {"feature_size": 128}, "feature_size = 80, got 128"),
        ("whisper", {"hop_length": 320}, "hop_length = 160, got 320"),
        ("whisper", {"chunk_length": 10, "n_samples": 160_000, "nb_max_frames": 1000}, "positions = 500"),
        ("ast", {"max_length": 1024}, "max_length = 256, got 1024"),
        ("clap", {"truncation": "fusion"}, "truncation = rand_trunc, got fusion"),
        ("hubert", {"feature_extractor_type": "WhisperFeatureExtractor"}, "expected a Wav2Vec2Feature"),
    ],
)
def test_mismatched_feature_extractor_is_rejected(kind, values, message, tmp_path):
    update_json(saved(kind, tmp_path) / "preprocessor_config.json", **values)
    with pytest.raises(bench.InputError, match=message):
        load_model(tmp_path)


def test_sharded_checkpoint_loads_and_every_shard_is_in_the_id(tmp_path):
    directory = save_waveform_model("hubert", tmp_path / "model", max_shard_size="20KB")
    *_, shard = shards = sorted(directory.glob("model-*.safetensors"))
    assert len(shards) > 1
    assert_same_embeddings(directory)
    options = {"dataset": clip_set(tmp_path / "tones", 4), "models": "hf/some/model", "weights": directory}
    (before,) = bench.run(**options, dry_run=True)
    shard.write_bytes(shard.read_bytes()[:-1] + b"\x01")
    assert bench.run(**options, dry_run=True)[0]["run"] != before["run"]
    shard.unlink()
    with pytest.raises(bench.InputError, match=f"missing: {shard.name}"):
        bench.run(**options, dry_run=True)


@pytest.mark.parametrize(
    ("kind", "new_options"),
    [("whisper", {}), ("ast", {}), ("hubert", {}), ("clap", {"encoder_version": 2})],
)
def test_encoder_version_is_in_the_id_only_where_it_changes_results(kind, new_options, tmp_path):
    options = load_model(saved(kind, tmp_path)).model_dump()
    assert options == {"repository": "some/model", "revision": None, **new_options}


def test_run_stored_without_an_encoder_version_predicts_with_version_1(tmp_path):
    directory = save_waveform_model("wav2vec2", tmp_path / "model", add_adapter=True)
    options = {"dataset": clip_set(tmp_path / "tones", 4), "models": "hf/some/model", "weights": directory}
    (row,) = ranked(bench.run(**options, epochs=1, workspace=tmp_path))
    (run_id,) = row["run_ids"]
    assert bench.load(run_id, tmp_path).network.encoder.stride == 8
    record = records(tmp_path)[run_id]
    del record["spec"]["model"]["options"]["encoder_version"]
    run_directory = shutil.copytree(tmp_path / "runs/tones" / run_id, tmp_path / "older" / run_id)
    (run_directory / "record.json").write_text(json.dumps(record))
    assert bench.load(run_directory).network.encoder.stride == 1
