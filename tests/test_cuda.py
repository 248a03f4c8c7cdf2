import numpy as np
import pytest
import torch
from support import clip_set, event_set, ranked, records, trainer_for

import bench
from bench.devices.device import Device

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")


def test_every_model_trains_on_a_shared_card_and_predicts_on_the_cpu(tmp_path):
    tones = clip_set(tmp_path / "tones", recordings=20)
    rows = ranked(bench.run(dataset=tones, weights="none", quick=True, epochs=20, jobs=2, workspace=tmp_path))
    assert len(rows) == 7 and all(row["metrics"]["accuracy"]["mean"] > 0.6 for row in rows)
    for run, record in records(tmp_path).items():
        assert (
            record["outcome"]["cost"]["hardware"] == f"{torch.cuda.get_device_name()}, shared by up to 2 runs"
        )
        on_gpu, on_cpu = (
            bench.load(run, tmp_path, device).predict(tones).iloc[:, 2:] for device in ("cuda", "cpu")
        )
        np.testing.assert_allclose(on_gpu, on_cpu, atol=0.1)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("model", ["mobilenetv2", "panns", "ast", "crnn"])
def test_a_step_never_waits_for_the_card(tmp_path, model, dtype):
    given = {
        "dataset": event_set(tmp_path),
        "models": model,
        "labels": "point-masked",
        "weights": "none",
        "quick": True,
    }
    trainer = trainer_for(Device(torch.device("cuda:0"), dtype), **given)
    rng = np.random.default_rng(0)
    batches = trainer.sampler.batches(rng)
    windows = next(batches)
    for step in (0, 100, 101, 102):
        trainer.step(windows, step, rng)
    torch.cuda.set_sync_debug_mode("error")
    try:
        plain, replayed = (trainer.step(windows, step, rng) for step in (2, 103))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert plain.isfinite() and replayed.isfinite() and trainer.replay.graphs
    assert all(stack._on_gpu.is_cuda for stack in trainer.objective.frames.stacks)


@pytest.mark.parametrize("model", ["mobilenetv2", "dainet", "panns-attention", "ast", "crnn"])
def test_graphs_train_as_plain_steps_do(tmp_path, monkeypatch, model):
    """Clips of uneven length, so that several graphs take turns, under a changing rate and dropout."""
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    given = {"dataset": clip_set(tmp_path, recordings=20), "models": model, "weights": "none", "quick": True}
    replayed, plain = (trainer_for(Device.open("cuda:0"), **given | {"epochs": 12}) for _ in range(2))
    plain.replay = None
    losses = []
    for number, trainer in enumerate([replayed, plain]):
        history = trainer.fit(tmp_path / f"checkpoint{number}.pt", lambda *_: None)
        losses.append([point["train_loss"] for point in history.curves])
    assert len(replayed.replay.graphs) > 1
    np.testing.assert_allclose(*losses, rtol=0.02)


def test_a_run_resumes_on_the_card(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    monkeypatch.setattr("bench.training.loop.CHECKPOINT_BYTES_PER_SECOND", float("inf"))
    given = {"dataset": clip_set(tmp_path / "tones", recordings=20), "models": "crnn", "quick": True}

    def losses(checkpoint, report=lambda *_: None):
        history = trainer_for(Device.open("cuda:0"), **given).fit(tmp_path / checkpoint, report)
        return [point["train_loss"] for point in history.curves]

    def interrupt(done, _):
        if done > 0.5:
            raise InterruptedError

    def expect_second_half(done, _):
        assert done > 0.4

    with pytest.raises(InterruptedError):
        losses("broken.pt", interrupt)
    np.testing.assert_allclose(losses("broken.pt", expect_second_half), losses("whole.pt"), rtol=0.02)
