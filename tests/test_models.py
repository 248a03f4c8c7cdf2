import json
import os
import shutil
import subprocess

import numpy as np
import panns_inputs
import pytest
import soundfile
import soxr
import torch
from peers import install_peer
from safetensors.torch import load_file
from support import ROOT
from torch import nn

import bench
from bench.errors import RunError
from bench.features.extraction import Extraction
from bench.files import file_digest
from bench.plugins.registry import Registry


def build(name, frames=201, weights=None, **options):
    model = Registry().build("model", name, options)
    encoder = model.encoder(frames)
    if weights:
        model.load(encoder, weights)
    return model, encoder.eval()


def features(model, samples=None):
    samples = torch.from_numpy(panns_inputs.waveform()) if samples is None else samples
    return [end(samples)[None] for end in model.front_ends()]


@pytest.mark.parametrize(
    ("name", "original"),
    [
        ("panns", "Wavegram_Logmel_Cnn14"),
        ("panns-attention", "Wavegram_Logmel_Cnn14"),
        ("cnn14", "Cnn14"),
        ("dainet", "DaiNet19"),
    ],
)
@torch.no_grad()
def test_original_checkpoints_give_the_original_logits(shared, tmp_path, name, original):
    reference = json.loads((shared / "reference/panns.json").read_text())[original]
    shapes = reference["tensors"] | reference["front_end_tensors"]
    tensors = {key: torch.from_numpy(panns_inputs.tensor(key, shape)) for key, shape in shapes.items()}
    sampler = {"indexes": [np.arange(5)], "pointer": np.int64(3)}
    torch.save({"iteration": 1, "model": tensors, "sampler": sampler}, tmp_path / "original.pth")
    model, encoder = build(name, weights=tmp_path / "original.pth")
    (tmp_path / "original.pth").unlink()
    for prepare in (
        lambda: None,
        encoder.prepare_for_scoring,
        lambda: encoder.to(memory_format=torch.channels_last),
    ):
        prepare()
        logits = (
            encoder.clip(*features(model)) @ tensors["fc_audioset.weight"].T + tensors["fc_audioset.bias"]
        )
        np.testing.assert_allclose(logits[0, :32], reference["first_32_logits"], atol=1e-3)


ORACLE = """
import sys, torch, panns_inputs
from panns_inference.models import Cnn14
from safetensors.torch import save_file
net = Cnn14(32000, 1024, 320, 64, 50, 14000, 527).eval()
own = {k: v for k, v in net.state_dict().items() if "extractor" not in k and "tracked" not in k}
own = {k: torch.from_numpy(panns_inputs.tensor(k, list(v.shape))) for k, v in own.items()}
net.load_state_dict(own, strict=False)
torch.save({"model": net.state_dict()}, "oracle.pth")
output = net(torch.from_numpy(panns_inputs.waveform())[None, :50001])
save_file({"embedding": output["embedding"]}, "out.safetensors")
"""


@torch.no_grad()
def test_cnn14_matches_panns_inference(tmp_path):
    (tmp_path / "panns_data").mkdir()  # without this table the package would fetch it on import
    (tmp_path / "panns_data/class_labels_indices.csv").write_text("index,mid,display_name\n0,/m/0,Speech\n")
    environment = os.environ | {"HOME": str(tmp_path), "PYTHONPATH": str(ROOT / "tests")}
    subprocess.run([install_peer("panns-inference"), "-c", ORACLE], cwd=tmp_path, env=environment, check=True)
    model, encoder = build("cnn14", weights=tmp_path / "oracle.pth")
    (tmp_path / "oracle.pth").unlink()
    ours = encoder.clip(*features(model, torch.from_numpy(panns_inputs.waveform())[:50001]))
    np.testing.assert_allclose(ours, load_file(tmp_path / "out.safetensors")["embedding"], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "options", "millions"),
    [
        ("mobilenetv2", {}, 2.2),
        ("dainet", {}, 4.1),
        ("cnn14", {}, 79.7),
        ("panns", {}, 80.0),
        ("lstm", {}, 1.0),
        ("crnn", {}, 0.4),
        ("ast", {"size": "tiny"}, 5.4),
        ("ast", {"size": "small"}, 21.5),
        ("ast", {}, 85.4),
    ],
)
def test_sizes(name, options, millions):
    with torch.device("meta"):
        _, encoder = build(name, **options)
    assert sum(p.numel() for p in encoder.parameters()) / 1e6 == pytest.approx(millions, abs=0.06)


@pytest.fixture(scope="module")
def audioset_style(tmp_path_factory):
    """A checkpoint saved as the AudioSet AST is: 1,024 frames, so 12 x 101 + 2 positions."""
    from transformers import ASTConfig, ASTForAudioClassification

    torch.manual_seed(0)
    config = ASTConfig(hidden_size=192, num_attention_heads=3, intermediate_size=768, num_hidden_layers=2)
    original = ASTForAudioClassification(config).eval()
    for parameter in original.audio_spectrogram_transformer.embeddings.parameters():
        nn.init.normal_(parameter, std=0.1)
    folder = tmp_path_factory.mktemp("ast")
    original.save_pretrained(folder)
    return original.audio_spectrogram_transformer, folder


@torch.no_grad()
def test_ast_at_full_length_equals_transformers(audioset_style):
    original, folder = audioset_style
    _, encoder = build("ast", 1024, folder, size="tiny", layers=2)
    fbank = torch.randn(1, 1024, 128) * 4 - 4
    expected = original((fbank + 4.2677393) / (2 * 4.5689974)).pooler_output
    torch.testing.assert_close(encoder.clip(fbank), expected, atol=1e-4, rtol=0)


@torch.no_grad()
def test_ast_positions_are_cropped_at_the_centre_or_interpolated(audioset_style):
    original, folder = audioset_style
    table = original.embeddings.position_embeddings[0, 2:].view(12, 101, -1).permute(2, 0, 1)
    short = build("ast", 400, folder, size="tiny", layers=2)[1].ast.embeddings.positions[0]
    torch.testing.assert_close(short, table[..., 31:70])
    long = build("ast", 2026, folder, size="tiny", layers=2)[1].ast.embeddings.positions[0]
    assert long.shape[1:] == (12, 202)
    torch.testing.assert_close(long[..., 1], 0.75 * table[..., 0] + 0.25 * table[..., 1])


def test_ast_features_equal_transformers():
    from transformers import ASTFeatureExtractor

    samples = panns_inputs.waveform()[:16000]
    expected = ASTFeatureExtractor(max_length=98, do_normalize=False)(samples, 16000)["input_values"][0]
    np.testing.assert_allclose(bench.KaldiFbank()(torch.from_numpy(samples)), expected, atol=1e-3)


def public(name):
    try:
        return Registry().build("model", name, {}).public_weights()["imagenet"].fetch()
    except OSError:
        pytest.skip("the model hub is out of reach")


def test_ast_takes_real_vit_weights():
    folder = public("ast")
    vit = load_file(folder / "model.safetensors")
    model, encoder = build("ast", 100, folder, layers=1)
    colours = vit["vit.embeddings.patch_embeddings.projection.weight"]
    torch.testing.assert_close(encoder.ast.embeddings.projection.weight, colours.sum(1, keepdim=True))
    query = vit["vit.encoder.layer.0.attention.attention.query.weight"]
    assert any(p.shape == query.shape and torch.equal(p, query) for p in encoder.parameters())
    assert encoder.clip(*features(model, torch.randn(16000))).isfinite().all()


def test_mobilenet_takes_real_weights():
    folder = public("mobilenetv2")
    _, encoder = build("mobilenetv2", weights=folder)
    stem = load_file(folder / "model.safetensors")["conv_stem.weight"]
    torch.testing.assert_close(encoder.net.conv_stem.weight, stem.sum(1, keepdim=True))


@pytest.mark.parametrize(
    ("architecture", "stride"),
    [
        *[("resnet10t", 32), ("vit_tiny_patch16_224", 16), ("convnext_atto", 32)],
        *[("mobilenetv3_small_050", 32), ("levit_128s", 64), ("xcit_nano_12_p16_224", 16)],
        *[("twins_svt_small", 32), ("pit_ti_224", 32), ("dla46_c", 32)],
    ],
)
def test_timm_models_give_frames(architecture, stride):
    model, encoder = build("timm", 128, architecture=architecture, bands=64)
    frames = encoder(features(model)[0][:, :128])
    assert (encoder.stride, frames.shape) == (stride, (1, 128 // stride, encoder.width))


def test_a_timm_model_takes_any_length_or_is_refused():
    assert build("timm", architecture="dla46_c", bands=64)[1](torch.zeros(1, 101, 64)).shape[1] == 4
    with pytest.raises(bench.InputError, match="timm/coat_tiny cannot take a log-mel"):
        build("timm", architecture="coat_tiny")


@pytest.mark.parametrize(
    ("architecture", "kind", "data"),
    [
        ("resnet18", "imagenet", "ImageNet"),
        ("resnet18.fb_swsl_ig1b_ft_in1k", "imagenet", "Instagram images, ImageNet (fb_swsl_ig1b_ft_in1k)"),
        ("vit_base_patch16_clip_224.laion2b", "images", "LAION (laion2b)"),
        ("vit_small_patch16_224.dino", "images", "not stated (dino)"),
    ],
)
def test_a_timm_row_says_what_its_weights_were_trained_on(architecture, kind, data):
    weights = Registry().build("model", "timm", {"architecture": architecture}).public_weights()
    assert {name: found.trained_on for name, found in weights.items()} == {kind: data}


@pytest.mark.parametrize("name", ["cnn14", "panns", "panns-attention"])
@pytest.mark.parametrize("mel", [{"rate": 16000, "window": 512, "high": 8000}, {"high": 8000}])
def test_a_panns_checkpoint_for_other_features_is_refused(tmp_path, name, mel):
    tensors = build(name, channels=2)[1].state_dict()
    torch.save(
        {"model": tensors | {"logmel_extractor.melW": bench.LogMel(**mel).filters()}}, tmp_path / "a.pth"
    )
    with pytest.raises(bench.InputError, match="trained on other features"):
        build(name, weights=tmp_path / "a.pth", channels=2)


@torch.no_grad()
def test_an_ast_checkpoint_gets_its_own_normalisation_or_is_refused(audioset_style, tmp_path):
    from transformers import ASTConfig, ASTFeatureExtractor, ASTModel

    original, folder = audioset_style[0], shutil.copytree(audioset_style[1], tmp_path / "ast")
    ASTFeatureExtractor(mean=-6.8, std=5.6).save_pretrained(folder)
    fbank = torch.randn(1, 1024, 128) * 4 - 4
    ours = build("ast", 1024, folder, size="tiny", layers=2)[1].clip(fbank)
    torch.testing.assert_close(ours, original((fbank + 6.8) / 11.2).pooler_output, atol=1e-4, rtol=0)
    ASTFeatureExtractor(sampling_rate=32000).save_pretrained(folder)
    ASTModel(ASTConfig(**original.config.to_diff_dict() | {"num_mel_bins": 64})).save_pretrained(
        tmp_path / "b"
    )
    for other, cause in ((folder, "at 32000 Hz"), (tmp_path / "b", "64 mel bands")):
        with pytest.raises(bench.InputError, match=cause):
            build("ast", 1024, other, size="tiny", layers=2)


def test_weights_of_another_model_are_refused(tmp_path):
    torch.save(build("crnn")[1].state_dict(), tmp_path / "crnn.pt")
    with pytest.raises(RunError, match="do not fit"):
        build("lstm", weights=tmp_path / "crnn.pt")
    with pytest.raises(bench.InputError, match="do not fit"):
        build("mobilenetv2", weights=tmp_path / "crnn.pt")


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": Trap()}, tmp_path / "trap.pth")
    with pytest.raises(RunError, match="plain tensors"):
        bench.read_tensors(tmp_path / "trap.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "end",
    [bench.LogMel(), bench.LogMel(hop=1280, window=2048), bench.KaldiFbank(), bench.Waveform()],
    ids=repr,
)
@pytest.mark.parametrize("samples", [200, 22050 * 70 + 17])
def test_features_in_pieces_equal_those_of_the_whole(tmp_path, end, samples):
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).uniform(-0.5, 0.5, (samples, 2)), 22050)
    (found,) = Extraction([end], tmp_path).features([tmp_path / "a.wav"], [file_digest(tmp_path / "a.wav")])
    pieces = torch.tensor(np.asarray(found.clips[0]))
    mono = soundfile.read(tmp_path / "a.wav", dtype="float32")[0].mean(1)
    whole = end(torch.from_numpy(soxr.resample(mono, 22050, end.rate)))
    torch.testing.assert_close(pieces, whole, atol=1e-2, rtol=0)


def test_fast_layers_equal_torchs_own():
    torch.manual_seed(0)
    wide, maps = bench.WideConv(8, 64), torch.randn(2, 8, 5, 3)
    torch.testing.assert_close(wide(maps), nn.functional.conv2d(maps, wide.weight, padding=1))
    conv, signal = bench.TimeConv(4, 6, 3, stride=2, padding=2, dilation=2), torch.randn(2, 4, 1, 50)
    with torch.autocast("cpu", torch.bfloat16):
        half = conv(signal)
    torch.testing.assert_close(half.float(), conv(signal), atol=0.03, rtol=0)
    values = torch.linspace(-3, 9, 50, requires_grad=True)
    ours, own = (layer(inplace=True)(values * 1) for layer in (bench.ReLU6, nn.ReLU6))
    torch.testing.assert_close(
        *((out, *torch.autograd.grad(out.square().sum(), values)) for out in (ours, own))
    )
    dropped = bench.Dropout(0.2)(torch.ones(8, 16, 40, 40).to(memory_format=torch.channels_last))
    assert (dropped == 0).float().mean() == pytest.approx(0.2, abs=0.005)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("stride", "rows", "columns"), [(1, 8, 9), (2, 8, 9), (2, 7, 8), (1, 2, 5), (2, 1, 5)]
)
def test_the_depthwise_convolution_has_torchs_gradients(stride, rows, columns):
    torch.manual_seed(0)
    layer, found = torch.nn.Conv2d(16, 16, 3, stride, 1, groups=16, bias=False), []
    maps = (
        torch.randn(2, 16, rows, columns)
        .bfloat16()
        .contiguous(memory_format=torch.channels_last)
        .requires_grad_()
    )
    assert bench.DepthwiseConv.fits(layer)
    for layer.__class__ in (torch.nn.Conv2d, bench.DepthwiseConv):
        with torch.autocast("cpu", torch.bfloat16):
            found.append(torch.autograd.grad(layer(maps).float().square().sum(), [maps, layer.weight]))
    torch.testing.assert_close(*found, rtol=0.02, atol=0.05)
