"""What scoring one clip costs: multiply-adds and time."""

import time
from statistics import median

import numpy as np
import torch

from bench.console import note
from bench.devices.threads import using_threads
from bench.features.frames import Features
from bench.tasks.network import Network
from bench.training.methods import Train

TIMING_SECONDS, MOST_PASSES = 0.3, 6


def multiply_adds(method: Train, network: Network, seconds: float) -> int | None:
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    if network.device.where.type == "mps":  # its fused kernels cannot be switched off
        method, network = method.on_the_cpu(network)
    features = _noise(method, seconds)
    # The counter does not see inside fused attention and recurrent kernels.
    fused = torch.backends.mkldnn.enabled, torch.backends.cudnn.enabled
    torch.backends.mkldnn.enabled = torch.backends.cudnn.enabled = False  # type: ignore[assignment]
    try:
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            _score(method, network, features, seconds)
    except Exception as error:  # a trained run is worth more than this figure
        note(f"Multiply-adds could not be counted: {error!r}")
        return None
    finally:
        torch.backends.mkldnn.enabled, torch.backends.cudnn.enabled = fused
    return int(counter.get_total_flops()) // 2


def latency(method: Train, network: Network, seconds: float) -> float:
    """The median time from samples to scores, after one untimed pass. On one thread, whatever `--jobs` is."""
    times: list[float] = []
    with using_threads(1):
        while len(times) < 2 or (len(times) < MOST_PASSES and sum(times[1:]) < TIMING_SECONDS):
            started = time.perf_counter()
            _score(method, network, _noise(method, seconds), seconds)
            times.append(time.perf_counter() - started)
    return median(times[1:])


def _score(method: Train, network: Network, features: list[Features], seconds: float) -> None:
    network.scores(method.frames(features), np.zeros(1, np.int64), np.array([seconds]))


def _noise(method: Train, seconds: float) -> list[Features]:
    sounds = ((end, 0.1 * torch.randn(max(1, round(seconds * end.rate)))) for end in method.front_ends)
    return [Features(end, [end.compute_features(samples).float().numpy()]) for end, samples in sounds]
