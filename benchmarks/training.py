"""Training clips a second: our loop, and the same architectures run the AGS authors' way.

Each side is a process of its own, since ours sets up the allocator.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from common import Line, noise_clips, timed
from peers import install_peer

from bench.runs.execution.process import TUNING

MODELS = {"mobilenetv2": {"bands": 64}, "dainet": {}, "panns": {}, "panns-attention": {}, "ast": {}}
SECONDS, PADDED_SECONDS, CLASSES = 4, 10, 4
MEASURE_SECONDS = {"cpu": 3.0, "cuda": 0.7}


def measure(scratch: Path, device: str) -> Iterator[Line]:
    noise_clips(scratch / "even", [SECONDS] * 64)
    noise_clips(scratch / "uneven", np.random.default_rng(0).uniform(0.3, SECONDS, 280))
    ours = json.loads(timed([sys.executable, __file__, "ours", device], scratch, TUNING).output)
    python = sys.executable if find_spec("torchlibrosa") else install_peer("panns-inference")
    theirs = json.loads(timed([python, __file__, "theirs", device], scratch).output)
    for name in MODELS:
        rate = ours[name]["clips"]
        targets = {
            "padded": "8x" if device == "cpu" else "10x",
            "unpadded": "1.6x" if name == "ast" else "2x",
        }
        for way, target in targets.items():
            other = theirs[name][way]
            yield Line(
                f"training `{name}`",
                f"{rate:.3g} clips/s",
                f"authors' way, {way}: {other:.3g}",
                f"{rate / other:.2f}x",
                target,
            )
    for name in ("panns", "ast"):
        used, peak = ours[name]["flops"] / 1e9, ours["matrix"] / 1e9
        yield Line(
            f"training `{name}`",
            f"{used:,.0f} GFLOP/s",
            f"matrix products: {peak:,.0f}",
            f"{used / peak:.0%}",
            "80%",
        )
    bucketed, padded = ours["uneven"]
    yield Line(
        "training `mobilenetv2`, clips of 0.3 to 4 s",
        f"{bucketed:.3g} clips/s",
        f"padded to 4 s: {padded:.3g}",
        f"{bucketed / padded:.2f}x",
        "1.5x",
    )


def _batch_size(name: str, device: str) -> int:
    """The authors' own on a GPU. On a CPU their padded batches would take minutes."""
    sizes = {"ast": (2, 12), "mobilenetv2": (16, 32)}.get(name, (8, 32))
    return sizes[device != "cpu"]


def _per_second(step: Callable[[], object], device: str, warm_up: int = 1) -> float:
    """Calls a second, after the calls that set up kernels and memory."""
    import torch

    def run(seconds: float) -> float:
        started = time.perf_counter()
        for calls in count(1):
            step()
            if time.perf_counter() - started > seconds:
                if device != "cpu":
                    torch.cuda.synchronize()
                return calls / (time.perf_counter() - started)
        raise AssertionError

    seconds = MEASURE_SECONDS[device.partition(":")[0]]
    for _ in range(warm_up):
        run(seconds)
    return run(seconds)


def _ours(device_name: str) -> dict[str, Any]:
    import torch

    from bench.devices.device import Device
    from bench.inference.cost import multiply_adds
    from bench.plugins.registry import Registry
    from bench.runs.planning.grid import plan
    from bench.runs.settings import Settings
    from bench.runs.stages import Stages

    device = Device.open(device_name)

    def rates(name: str, data: str, whole_passes: bool = False, **changes: object) -> dict[str, float]:
        size = _batch_size(name, device_name)
        overrides = {
            name: {**MODELS[name], "least_steps": 0, "crop_seconds": SECONDS, "batch_size": size, **changes}
        }
        settings = Settings(dataset=f"./{data}", models=(name,), weights="none", set=overrides)
        job = plan(settings, Registry()).runs[0].job
        run, split = Stages(job, device_name), job.split
        trainer = run.fitter(run.training_labels(), run.method.frames(run.features()))
        rng = np.random.default_rng(0)
        batches, per_pass = trainer.sampler.batches(rng), trainer.sampler.steps_per_epoch
        steps = per_pass if whole_passes else 1
        trainer.network.train()
        calls = _per_second(
            lambda: [trainer.step(next(batches), 1000, rng) for _ in range(steps)],
            device_name,
            warm_up=(8 if whole_passes else 4) if device.is_cuda else (5 if whole_passes else 2),
        )
        clips = calls * steps * len(split.train) / per_pass
        # A multiply-add is two operations, and the backward pass does twice the forward's.
        return {
            "clips": clips,
            "flops": clips * 6 * (multiply_adds(run.method, trainer.network, SECONDS) or 0),
        }

    found: dict[str, Any] = {name: rates(name, "even") for name in MODELS}
    found["uneven"] = [
        rates("mobilenetv2", "uneven", True, pad_seconds=pad)["clips"] for pad in (None, SECONDS)
    ]
    side = 2048 if device_name == "cpu" else 8192
    matrix = torch.randn(side, side, device=device.where, dtype=device.dtype)
    return found | {"matrix": 2 * side**3 * _per_second(lambda: matrix @ matrix, device_name)}


def _theirs(device: str) -> dict[str, Any]:
    ways = {"padded": PADDED_SECONDS, "unpadded": SECONDS}
    return {
        name: {way: _authors_way(name, seconds, device) for way, seconds in ways.items()} for name in MODELS
    }


def _authors_way(name: str, seconds: int, device: str) -> float:
    """Plain layers in fp32, the front end at every step, their optimiser, and the loss read each step."""
    import torch
    from torch import nn
    from torchlibrosa import LogmelFilterBank, Spectrogram

    import bench
    from bench.plugins.registry import Registry

    model, size = Registry().build("model", name, MODELS[name]), _batch_size(name, device)
    encoder = model.encoder(100 * seconds + 24)
    for layer in encoder.modules():
        if isinstance(layer, bench.Dropout | bench.WideConv | bench.DepthwiseConv | bench.ReLU6):
            layer.__class__ = type(layer).__base__
    head = nn.Linear(encoder.width, CLASSES)
    log_mel = nn.Sequential(
        Spectrogram(1024, 320), LogmelFilterBank(32_000, 1024, 64, 50, 14_000, top_db=None)
    )
    nn.ModuleList([encoder, head, log_mel]).to(device)
    adam = torch.optim.Adam([*encoder.parameters(), *head.parameters()], 1e-4, amsgrad=name != "ast")
    half = name == "ast" and device != "cpu"
    scaler = torch.amp.GradScaler(enabled=half)
    rate = model.front_ends()[0].rate
    audio = nn.functional.pad(0.1 * torch.randn(size, SECONDS * rate), (0, (seconds - SECONDS) * rate))
    targets = torch.eye(CLASSES, device=device)[torch.arange(size) % CLASSES]

    def batched(end: bench.FrontEnd) -> torch.Tensor:
        return torch.stack([end(clip) for clip in audio])

    # Beside a GPU, their loader's processes do this work while the GPU trains.
    loaded = {} if device == "cpu" else {end: batched(end) for end in model.front_ends()}

    def features(end: bench.FrontEnd) -> torch.Tensor:
        if isinstance(end, bench.LogMel):
            return log_mel(audio.to(device))[:, 0]
        return (loaded[end] if loaded else batched(end)).to(device)

    def step() -> float:
        inputs = [features(end) for end in model.front_ends()]
        with torch.autocast("cuda", torch.float16, enabled=half):
            loss = nn.functional.binary_cross_entropy_with_logits(head(encoder.clip(*inputs)), targets)
        adam.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(adam)
        scaler.update()
        return loss.item()

    return size * _per_second(step, device)  # its memory is fresh at every step, so one warm-up is enough


if __name__ == "__main__":
    print(json.dumps({"ours": _ours, "theirs": _theirs}[sys.argv[1]](sys.argv[2])))
