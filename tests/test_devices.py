import os
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
from support import TINY, can_unshare, clip_set, event_set, ranked, records, trainer_for

import bench
from bench.devices.choice import available_devices
from bench.devices.device import Device
from bench_datasets.ags_paper import halving


def test_a_cpu_gets_bf16_only_with_the_instructions(monkeypatch):
    for native, precision in ((True, "bf16"), (False, "fp32")):
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda native=native: native)
        assert Device.open("cpu").precision == precision


def test_training_in_bf16(tmp_path):
    tones = clip_set(tmp_path / "tones")
    rows = bench.run(
        dataset=tones, models="tiny", plugin=TINY, device="cpu", set="tiny.precision=bf16", workspace=tmp_path
    )
    assert ranked(rows)[0]["metrics"]["accuracy"]["mean"] == 1
    assert [record["outcome"]["cost"]["precision"] for record in records(tmp_path).values()] == ["bf16"]


@pytest.mark.parametrize("model", ["mobilenetv2", "dainet", "panns-attention", "ast", "lstm", "crnn"])
def test_every_architecture_steps_and_scores_in_bf16(tmp_path, model):
    if model == "lstm" and Device.open("cpu").precision != "bf16":
        pytest.skip("torch has no bf16 LSTM for this CPU")
    given = {"dataset": clip_set(tmp_path, 4), "models": model, "weights": "none", "quick": True}
    trainer = trainer_for(
        Device(torch.device("cpu"), torch.bfloat16), batch_size=2, set="all.crop_seconds=0.4", **given
    )
    rng = np.random.default_rng(0)
    assert trainer.step(next(trainer.sampler.batches(rng)), 0, rng).isfinite()
    trainer.network.eval().encoder.prepare_for_scoring()
    logits = trainer.network.clip_logits(trainer.objective.frames, np.arange(2))
    assert logits.dtype == torch.float32 and logits.isfinite().all()


def test_a_checkpoint_is_resumed_only_in_its_own_precision(tmp_path):
    given = {"dataset": clip_set(tmp_path / "tones"), "models": "tiny", "plugin": [TINY], "epochs": 3}

    def first_report(dtype):
        shares = []
        trainer_for(Device(torch.device("cpu"), dtype), **given).fit(
            tmp_path / "checkpoint.pt", lambda done, _: shares.append(done)
        )
        return shares[0]

    assert first_report(torch.float32) == 0
    assert first_report(torch.float32) > 0.3
    assert first_report(torch.bfloat16) == 0


def test_a_card_that_is_not_there_is_refused(tmp_path):
    with pytest.raises(bench.InputError, match="CUDA GPU"):
        bench.run(dataset=clip_set(tmp_path / "tones"), models="lstm", device="cuda:99", workspace=tmp_path)


def fake_cards(monkeypatch, capabilities, driver_is_old=False):
    """What PyPI's torch for CUDA 13 says of such cards."""

    def is_available():
        if driver_is_old:
            warnings.warn("CUDA initialization: The NVIDIA driver is too old. Please update.", stacklevel=1)
        return not driver_is_old

    monkeypatch.setattr(torch.version, "cuda", "13.0")
    for name, fake in {
        "is_available": is_available,
        "device_count": lambda: len(capabilities),
        "get_device_name": lambda index: "Card",
        "get_device_capability": capabilities.__getitem__,
        "get_arch_list": lambda: ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"],
    }.items():
        monkeypatch.setattr(torch.cuda, name, fake)


def test_only_cards_that_torch_has_code_for_are_used(monkeypatch, capsys):
    fake_cards(monkeypatch, [(7, 0), (8, 9), (13, 0), (11, 0)])
    assert available_devices("auto") == available_devices("cuda") == ["cuda:1", "cuda:2"]
    assert (
        "GPU 0, Card (sm_70). Install torch 2.14, the last release with a build for CUDA 12.6"
        in capsys.readouterr().err
    )
    with pytest.raises(bench.InputError, match="sm_70"):
        available_devices("cuda:0")


@pytest.mark.parametrize(("driver_is_old", "cause"), [(True, "too old.*580 or later"), (False, "sm_70")])
def test_with_no_usable_card_auto_says_why_and_trains_on_the_cpu(
    monkeypatch, capsys, tmp_path, driver_is_old, cause
):
    fake_cards(monkeypatch, [(7, 0)], driver_is_old)
    run = {"dataset": clip_set(tmp_path / "tones"), "models": "tiny", "plugin": TINY, "workspace": tmp_path}
    with pytest.raises(bench.InputError, match=cause):
        bench.run(**run, device="cuda")
    assert "thread" in ranked(bench.run(**run, epochs=1))[0]["cost"]["hardware"]
    assert "Using the CPU" in capsys.readouterr().err


def test_apples_gpu_is_taken_where_torch_has_it(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert available_devices("auto") == ["mps"] and available_devices("cpu") == ["cpu"]
    assert Device.open("mps").precision == "fp32"


@pytest.mark.parametrize("model", ["mobilenetv2", "dainet", "panns-attention", "ast", "lstm", "crnn"])
def test_a_step_suits_a_device_that_is_neither_cpu_nor_cuda(tmp_path, monkeypatch, model):
    """torch's meta device stands in for MPS: it too refuses to mix its tensors with the CPU's."""
    autocast = torch.autocast
    monkeypatch.setattr(torch, "autocast", lambda _, *rest, **more: autocast("cpu", *rest, **more))
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)
    monkeypatch.setattr("bench.training.optimiser.Optimiser.descend", lambda _, loss: loss.backward())
    given = {"dataset": event_set(tmp_path, 12, 1.3), "models": model, "weights": "none", "quick": True}
    trainer = trainer_for(Device(torch.device("meta"), torch.float32), **given)
    rng = np.random.default_rng(0)
    loss = trainer.step(next(trainer.sampler.batches(rng)), 0, rng)
    assert loss.is_meta and loss.dtype == torch.float32 and trainer.network.head.weight.grad is not None


@pytest.mark.skipif(not can_unshare("--mount"), reason="needs mount namespaces")
def test_a_containers_cpu_quota_is_honoured():
    quota = "mount -t tmpfs none /sys/fs/cgroup && echo 100000 100000 > /sys/fs/cgroup/cpu.max"
    python = [sys.executable, "-c", "from bench.cores import usable_cores; print(usable_cores())"]
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{quota} && "$@"', "sh", *python]
    assert subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": ""}, text=True) == "1\n"


def test_no_pipe_is_a_workers_standard_input(tmp_path):
    """On Windows, importing numpy or scipy would wait behind the thread that reads it."""
    check = "\nimport os, stat\nassert not stat.S_ISFIFO(os.fstat(0).st_mode) or os.getpid() == "
    (tmp_path / "mine.py").write_text(f"{TINY.read_text()}{check}{os.getpid()}")
    run = {"models": "tiny", "plugin": tmp_path / "mine.py", "epochs": 1, "workspace": tmp_path}
    assert ranked(bench.run(dataset=clip_set(tmp_path / "tones"), **run))[0]["runs"] == 1


def test_the_ast_authors_schedule():
    factors = [halving(step, 9999, 220) for step in (49, 200, 220, 250, 1000, 1100, 1320)]
    assert factors == [0, 0.2, 0.1, 0.25, 1, 0.5, 0.25]


def test_adams_moments_follow_a_change_of_layout(tmp_path):
    given = {"dataset": clip_set(tmp_path, 4), "models": "crnn", "quick": True}
    before, after = (trainer_for(Device(torch.device("cpu"), torch.float32), **given) for _ in range(2))
    rng = np.random.default_rng(0)
    before.step(next(before.sampler.batches(rng)), 0, rng)
    after.network.to(memory_format=torch.contiguous_format)
    after.optimiser = type(after.optimiser)(after.network)
    after.optimiser.restore(before.optimiser.moments(), {})
    for old, new in zip(before.optimiser.parameters, after.optimiser.parameters, strict=True):
        moment = after.optimiser.state[new]["exp_avg"]
        assert moment.stride() == new.stride()
        assert torch.equal(moment, before.optimiser.state[old]["exp_avg"])
