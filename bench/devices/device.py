"""The device that a run trains on: its precision, its name and its memory."""

import ctypes
import platform
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
import torch


@dataclass(frozen=True)
class Device:
    where: torch.device
    dtype: torch.dtype

    @classmethod
    def open(cls, name: str, precision: str = "auto") -> "Device":
        where = torch.device(name)
        if where.type == "cuda":
            torch.cuda.set_device(where)
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            automatic = torch.bfloat16 if native else torch.float16
        elif where.type == "mps":
            automatic = torch.float32  # half precision there depends on the chip and on macOS
        else:
            # Without the instructions bf16 is emulated, several times slower than fp32.
            automatic = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
        return cls(where, {"auto": automatic, "fp32": torch.float32, "bf16": torch.bfloat16}[precision])

    @property
    def is_cuda(self) -> bool:
        return self.where.type == "cuda"

    @property
    def is_cpu(self) -> bool:
        return self.where.type == "cpu"

    @property
    def precision(self) -> str:
        return {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}[self.dtype]

    def autocast(self) -> AbstractContextManager[object]:
        half = self.dtype != torch.float32
        return torch.autocast(self.where.type, self.dtype if half else None, enabled=half)

    def send(self, tensor: torch.Tensor) -> torch.Tensor:
        """Copy from the host without waiting for the GPU."""
        if not self.is_cuda or tensor.is_cuda:
            return tensor.to(self.where)
        return tensor.pin_memory().to(self.where, non_blocking=True)

    def has_room_for(self, size: int) -> bool:
        """Whether so many bytes may stay on the GPU for a whole run: under a quarter of its free memory."""
        return self.is_cuda and size < torch.cuda.mem_get_info(self.where)[0] / 4

    def in_fp32(self) -> "Device":
        return replace(self, dtype=torch.float32)

    def wait(self) -> None:
        if not self.is_cpu:
            torch.accelerator.synchronize(self.where)

    def memory_in_use(self) -> int:
        """On CUDA, the peak since `release`. Elsewhere, the process's memory now, mapped files aside."""
        if self.is_cuda:
            return torch.cuda.max_memory_allocated(self.where)
        if not self.is_cpu:
            return torch.mps.driver_allocated_memory()
        memory = psutil.Process().memory_info()
        return int(memory.rss - getattr(memory, "shared", 0))

    def release(self) -> None:
        """Give back what earlier runs freed, so that this run's peak is its own."""
        if self.is_cuda:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats(self.where)
        elif self.where.type == "mps":
            torch.mps.empty_cache()
        elif platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)

    def describe(self, per_gpu: int = 1, threads: int | None = None) -> str:
        if not self.is_cpu:
            name = torch.cuda.get_device_name(self.where) if self.is_cuda else "Apple GPU (MPS)"
            return f"{name}, shared by up to {per_gpu} runs" if per_gpu > 1 else name
        info = Path("/proc/cpuinfo")
        lines = info.read_text().splitlines() if info.exists() else []
        names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
        threads = threads or torch.get_num_threads()
        return f"{next(names, platform.machine())}, {threads} thread{'s' * (threads > 1)}"
