"""Checkpoints in the format from before torch 1.6."""

import argparse
import hashlib
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from local_server import serving
from safetensors.torch import load_file
from support import TINY, cli, clip_set, ranked, records

import bench
from bench import cache
from bench.errors import RunError
from bench.plugins.legacy_checkpoints import convert_pinned_checkpoint
from bench.plugins.registry import Registry

PLUGIN = TINY.with_name("pretrained.py")
URL = "http://127.0.0.1:9/Net_mAP=0.4.pth"


class CreatesDirectory:
    """Unpickling an instance creates `path`."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def save_legacy(checkpoint, path):
    """Write `checkpoint` as torch 1.0 did on a GPU, with the module names of numpy 1."""
    torch.save(checkpoint, path, _use_new_zipfile_serialization=False)
    content = path.read_bytes().replace(b"cnumpy._core.", b"cnumpy.core.")
    path.write_bytes(content.replace(b"X\x03\x00\x00\x00cpu", b"X\x06\x00\x00\x00cuda:0"))
    return f"md5:{hashlib.md5(path.read_bytes()).hexdigest()}"


def save_panns_style(tensors, path):
    sampler = {"indexes_per_class": [np.arange(5)], "queue": [np.int64(3)], "rng": np.random.RandomState(0)}
    extras = {"iteration": 1, "sampler": sampler, "args": argparse.Namespace(lr=0.1)}
    return save_legacy({"model": tensors, **extras}, path)


def run_conversion_command(error):
    subprocess.run(str(error).splitlines()[-1], shell=True, check=True)


def list_cached_weights():
    return [entry for entry in cache.entries() if entry.kind == "weights"]


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def tensors():
    matrix = torch.arange(6.0).reshape(2, 3)
    return {"weight": matrix, "tied": matrix, "transposed": matrix.T, "count": torch.tensor(7)}


@pytest.fixture
def load_calls(monkeypatch):
    calls, load = [], torch.load

    def record_call(*arguments, **options):
        calls.append(arguments)
        return load(*arguments, **options)

    monkeypatch.setattr(torch, "load", record_call)
    return calls


def test_pinned_download_is_converted_once_by_concurrent_callers(tensors, tmp_path, monkeypatch, load_calls):
    weights = bench.Weights(source=URL, checksum=save_panns_style(tensors, tmp_path / "a.pth"))
    with serving(monkeypatch) as server, ThreadPoolExecutor(4) as pool:
        server.files[URL] = (tmp_path / "a.pth").read_bytes()
        for result in pool.map(lambda _: bench.read_tensors(weights.fetch()), range(4)):
            torch.testing.assert_close(result, tensors)
    assert len(load_calls) == len(server.asked) == 1
    descriptions = {entry.about for entry in list_cached_weights()}
    assert descriptions == {"Net_mAP=0.4.pth", "Net_mAP=0.4.pth, converted to safetensors"}
    cache.clear(downloads=False)
    assert len(list_cached_weights()) == 2
    cache.clear(downloads=True)
    assert not list(bench.cache_folder("weights").glob("[!.]*"))


def test_cached_download_is_converted_again_if_the_conversion_is_corrupt(tensors, tmp_path):
    path = bench.cache_folder("weights", "Net_mAP=0.4.pth")
    path.parent.mkdir(parents=True)
    weights = bench.Weights(source=URL, checksum=save_panns_style(tensors, path))
    torch.testing.assert_close(bench.read_tensors(weights.fetch()), tensors)
    (converted_path,) = path.parent.glob("*.safetensors")
    converted_path.write_bytes(converted_path.read_bytes()[:-4])
    torch.testing.assert_close(bench.read_tensors(weights.fetch()), tensors)


def test_file_without_a_matching_checksum_is_never_unpickled(tensors, tmp_path, monkeypatch, load_calls):
    path, other_checksum = tmp_path / "a.pth", f"md5:{'0' * 32}"
    save_panns_style(tensors, path)
    with pytest.raises(RunError, match="expected the checksum"):
        convert_pinned_checkpoint(path, other_checksum)
    with serving(monkeypatch) as server:
        server.files[URL] = path.read_bytes()
        with pytest.raises(bench.InputError, match="checksum"):
            bench.Weights(source=URL, checksum=other_checksum).fetch()
        with pytest.raises(bench.InputError, match="legacy checkpoint"):
            bench.read_tensors(bench.Weights(source=URL).fetch())
    assert not load_calls


def test_conversion_constructs_only_tensors(tensors, tmp_path):
    path = tmp_path / "a.pth"
    checksum = save_legacy({"model": tensors, "hook": CreatesDirectory(tmp_path / "executed")}, path)
    convert_pinned_checkpoint(path, checksum)
    torch.testing.assert_close(bench.read_tensors(path), tensors)
    assert not (tmp_path / "executed").exists()


def test_printed_command_converts_an_unpinned_file(tensors, tmp_path, load_calls):
    path = tmp_path / "user's net $1.pth"
    save_panns_style(tensors, path)
    with pytest.raises(bench.InputError, match=r"legacy checkpoint.*before torch 1\.6") as raised:
        bench.run(dataset=clip_set(tmp_path / "tones", 4), models="crnn", weights=path, dry_run=True)
    assert not load_calls
    run_conversion_command(raised.value)
    torch.testing.assert_close(bench.read_tensors(path.with_suffix(".safetensors")), tensors)


def test_legacy_pytorch_model_bin_is_rejected_until_it_is_converted(tmp_path, load_calls):
    from transformers import ASTConfig, ASTFeatureExtractor, ASTModel

    config = ASTConfig(hidden_size=192, num_attention_heads=3, intermediate_size=768, num_hidden_layers=1)
    ASTModel(config).save_pretrained(tmp_path)
    ASTFeatureExtractor().save_pretrained(tmp_path)
    save_legacy(load_file(tmp_path / "model.safetensors"), tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    ast = Registry().build("model", "ast", {"size": "tiny", "layers": 1})
    hf = Registry().build("model", "hf", {"repository": "some/model"})
    loaders = [
        lambda: ast.load(ast.encoder(100), tmp_path),
        lambda: hf.with_checkpoint(tmp_path).encoder(100),
        lambda: bench.read_tensors(tmp_path),
    ]
    for load in loaders:
        with pytest.raises(bench.InputError, match=r"pytorch_model\.bin is a legacy checkpoint") as raised:
            load()
    assert not load_calls
    run_conversion_command(raised.value)
    for load in loaders:
        load()


def test_invalid_torch_files_raise_run_error(tensors, tmp_path):
    torch.save(tensors, tmp_path / "valid.pt")
    torch.save([1, 2], tmp_path / "list.pt")
    (tmp_path / "truncated.pt").write_bytes((tmp_path / "valid.pt").read_bytes()[:-100])
    (tmp_path / "empty.pt").touch()
    for name in ("list.pt", "truncated.pt", "empty.pt"):
        with pytest.raises(RunError, match=name):
            bench.read_tensors(tmp_path / name)


def test_probe_on_a_local_copy_keeps_its_id_and_predicts_with_an_empty_cache(tmp_path, monkeypatch):
    path, dataset = tmp_path / "renamed.pth", clip_set(tmp_path / "tones", 4)
    checksum = save_panns_style(
        Registry([PLUGIN]).build("model", "pretrained", {}).encoder(8).state_dict(), path
    )
    monkeypatch.setenv("PRETRAINED_WEIGHTS", f"{URL} {checksum}")
    options = {"dataset": dataset, "models": "pretrained", "plugin": PLUGIN, "method": "probe"}
    (planned,) = bench.run(**options, dry_run=True)
    (row,) = ranked(bench.run(**options, weights=path, workspace=tmp_path))
    assert row["run_ids"] == [planned["run"]]
    assert records(tmp_path)[planned["run"]]["spec"]["weights"]["content"] == checksum
    assert "renamed.pth, converted to safetensors" in cli("cache", "show").stdout
    cache.clear(downloads=True)
    assert len(bench.load(planned["run"], tmp_path, plugin=PLUGIN).predict(dataset / "low")) == 8
