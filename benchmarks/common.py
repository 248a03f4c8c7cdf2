"""What the benchmarks share: a result line, timed processes and made-up audio."""

import os
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import soundfile

BENCH = [sys.executable, "-P", "-m", "bench"]
ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Line:
    work: str
    ours: str
    against: str
    result: str
    target: str


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float  # the peak of the process and its children, mapped files aside
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB"


def timed(command: Iterable[object], folder: Path, environment: Mapping[str, str] = {}) -> Timing:
    """Run a whole process in `folder`, which also holds its cache."""
    variables = os.environ | {"BENCH_CACHE": str(folder / "cache")} | dict(environment)
    output, log, peak = folder / "stdout.txt", folder / "stderr.txt", 0
    with output.open("w") as out, log.open("w") as err:
        started = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), cwd=folder, env=variables, stdout=out, stderr=err)
        while True:
            with suppress(psutil.Error):
                family = [member.memory_info() for member in (process, *process.children(recursive=True))]
                peak = max(peak, sum(memory.rss - getattr(memory, "shared", 0) for memory in family))
            with suppress(psutil.TimeoutExpired):
                status = process.wait(0.01 if time.perf_counter() - started < 5 else 0.25)
                break
        seconds = time.perf_counter() - started
    if status:
        raise SystemExit(f"{command} failed:\n{log.read_text()[-3000:]}")
    return Timing(seconds, peak / 1e6, output.read_text())


def noise_clips(folder: Path, lengths: Iterable[float], rate: int = 32_000, classes: int = 4) -> Path:
    """A folder a class. What the audio holds has no bearing on speed."""
    rng = np.random.default_rng(0)
    for label in range(classes):
        (folder / f"class{label}").mkdir(parents=True)
    for number, seconds in enumerate(lengths):
        samples = rng.integers(-3000, 3000, round(seconds * rate), np.int16)
        soundfile.write(folder / f"class{number % classes}" / f"{number}.wav", samples, rate)
    return folder
