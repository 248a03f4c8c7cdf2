"""Starting a worker's process. This imports little, so that a command can start one before all else."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from bench.cores import usable_cores

TUNING = {
    # glibc would hand each activation's pages back, and the next step would fault them in again.
    "GLIBC_TUNABLES": f"glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**40}",
    # oneDNN compiles a kernel for each layer and length, and by default keeps too few for uneven clips.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "8192",
    "LRU_CACHE_CAPACITY": "8192",
    "PYTORCH_ENABLE_MPS_FALLBACK": "1",  # an operation that Apple's GPU lacks runs on the CPU
}
_early: list[subprocess.Popen[bytes]] = []


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """A process that starts now inherits this, and prints no traceback for a Ctrl-C while Python loads."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def start_early() -> None:
    """It loads torch while the driver loads the rest. Left unused, it ends with the driver."""
    _early.append(start_worker(usable_cores()))


def start_worker(cores: int) -> subprocess.Popen[bytes]:
    if _early:
        return _early.pop()
    threads = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(cores))
    command, pipe = [sys.executable, "-P", "-m", "bench.runs.execution.worker"], subprocess.PIPE
    with _deaf_to_interrupts():
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, env=TUNING | dict(os.environ) | threads)
