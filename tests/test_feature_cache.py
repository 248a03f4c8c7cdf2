"""Features are kept by clip, within a size limit, from one decoding."""

import os

import numpy as np
import pytest
from support import TINY, clip_set, write_sound

import bench
from bench.cache import keep_within_limit
from bench.data.audio import decoding
from bench.features.store import Store
from bench.plugins.registry import Registry
from bench.runs.planning.grid import plan
from bench.runs.settings import Settings
from bench.runs.stages import Stages


def stored_bytes(cache):
    return sum(file.stat().st_size for file in cache.glob("features/*/*"))


def test_each_file_is_decoded_once_for_the_check_and_all_models(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(cache := tmp_path / "cache"))
    decoded, mono = [], decoding.Audio.mono
    monkeypatch.setattr(decoding.Audio, "mono", lambda audio: decoded.append(1) or mono(audio))
    tones = clip_set(tmp_path / "tones")

    def features():
        settings = Settings.gather(None, {"dataset": tones, "models": "tiny,lstm", "plugin": TINY})
        return [Stages(run.job, "cpu").features() for run in plan(settings, Registry([TINY])).runs]

    assert [len(each[0].clips) for each in features()] == [48, 48] and len(decoded) == 48
    before = stored_bytes(cache)
    write_sound(tones / "low/new.wav", 0.6, [(0, 1, "low")], np.random.default_rng(9))
    assert [len(each[0].clips) for each in features()] == [49, 49] and len(decoded) == 49
    assert 0 < stored_bytes(cache) - before < before / 20


def add(store, name, value):
    with store.adding(name) as append:
        append(np.full((250, 100), value, np.float32))
    store.flush()


def test_the_limit_drops_the_least_recently_used(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path))
    monkeypatch.setenv("BENCH_CACHE_LIMIT", "0.25 MB")
    store = Store(tmp_path / "features" / ("0" * 16))
    for value, name in enumerate("abc"):
        add(store, name, value)
    monkeypatch.setattr("pathlib.Path.touch", lambda path: os.utime(path, (2e9, 2e9)))
    store.read(["a"])
    keep_within_limit()
    assert "a" in store.names() and len(store.names()) == 2


def test_a_command_leaves_the_cache_within_its_limit_even_if_its_job_is_larger(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(cache := tmp_path / "cache"))
    monkeypatch.setenv("BENCH_CACHE_LIMIT", "10KB")
    given = {"dataset": clip_set(tmp_path / "tones"), "models": "tiny", "plugin": TINY, "workspace": tmp_path}
    assert bench.run(**given)[0]["runs"] == 1 and stored_bytes(cache) <= 10_000
    monkeypatch.setenv("BENCH_CACHE_LIMIT", "lots")
    with pytest.raises(bench.InputError, match="BENCH_CACHE_LIMIT is a size"):
        bench.run(**given)


def test_a_clip_that_fails_or_is_damaged_costs_no_other(tmp_path):
    store = Store(tmp_path)
    with store.adding("first") as append:
        append(np.ones((3, 2), np.float32))
    with pytest.raises(ValueError, match="half way"), store.adding("failed") as append:
        append(np.zeros((9, 2), np.float32))
        raise ValueError("half way")
    with store.adding("last") as append:
        append(np.full((2, 2), 5, np.float32))
    store.flush()
    assert {name: kept.rows.sum() for name, kept in store.read(["first", "failed", "last"]).items()} == {
        "first": 6,
        "last": 20,
    }
    with next(tmp_path.glob("*.f32")).open("r+b") as file:
        file.write(b"oops")
    assert list(store.read(["first", "last"])) == ["last"]
