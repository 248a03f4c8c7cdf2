"""How many runs to do at once, where `--jobs` does not say."""

from collections.abc import Sequence
from heapq import heapreplace
from typing import NamedTuple

import psutil

# A run on n cores is about n to this power as fast as on one.
LIGHT_SCALING, HEAVY_SCALING = 0.55, 0.9
LIGHT_BYTES, HEAVY_BYTES = 2 * 2**30, 8 * 2**30
WORKER_SECONDS = 4.0  # that a further worker takes to start
MOST_ON_A_GPU, GPU_BYTES = 4, 16 * 2**30


class Load(NamedTuple):
    seconds: float  # with the machine to itself
    heavy: bool

    def shared(self, jobs: int, cores: int) -> float:
        scaling = HEAVY_SCALING if self.heavy else LIGHT_SCALING
        return float(self.seconds * (cores / max(1, cores // jobs)) ** scaling * max(1, jobs / cores))


def on_the_cpu(loads: Sequence[Load], cores: int) -> int:
    """The number at which these runs, in this order, should end soonest."""
    need = HEAVY_BYTES if any(load.heavy for load in loads) else LIGHT_BYTES
    most = min(len(loads), cores, psutil.virtual_memory().available // need)
    choices = {1, *(cores // threads for threads in range(1, cores + 1) if cores // threads <= most)}
    return min(sorted(choices), key=lambda jobs: whole_time(loads, jobs, cores) + WORKER_SECONDS * (jobs > 1))


def on_gpus(runs: int, memories: Sequence[int], cores: int) -> int:
    """One run leaves a large GPU mostly idle. Each needs a core to feed it."""
    room = min(
        min(memories) // GPU_BYTES, psutil.virtual_memory().available // (HEAVY_BYTES // 2 * len(memories))
    )
    return len(memories) * max(1, min(MOST_ON_A_GPU, room, cores // len(memories), -(-runs // len(memories))))


def whole_time(loads: Sequence[Load], jobs: int, cores: int) -> float:
    ends = [0.0] * jobs
    for load in loads:
        heapreplace(ends, ends[0] + load.shared(jobs, cores))
    return max(ends)
