"""Which devices `--device` stands for, of those that this build of torch can use."""

import re
import warnings

from bench.console import note_once
from bench.errors import InputError, unknown

CHOICES = ("auto", "cpu", "cuda", "mps")
BUILDS = "https://pytorch.org/get-started/locally/ lists the builds"
OLD_GPU_ADVICE = (
    "torch 2.14, the last release with a build for CUDA 12.6, and its torchvision "
    "(https://pytorch.org/get-started/previous-versions/ has the command)"
)


def available_devices(choice: str) -> list[str]:
    import torch  # here, so that the driver can name this function for a worker to call

    kind, _, number = choice.partition(":")
    if kind not in CHOICES or (number and (kind != "cuda" or not number.isdigit())):
        raise unknown("device", choice, [*CHOICES, "cuda:0"])
    if kind == "mps" and not torch.backends.mps.is_available():
        raise InputError("--device mps was asked for, and torch sees no Apple GPU.")
    if kind in ("cpu", "mps"):
        return [kind]
    count = torch.cuda.device_count()
    asked = [index for index in range(count) if not number or index == int(number)]
    faults = {index: _fault(index) for index in asked}
    gpus = [f"cuda:{index}" for index, fault in faults.items() if not fault]
    why = " ".join(dict.fromkeys(filter(None, faults.values())))
    if kind == "cuda" and not gpus:
        seen = why or f"torch sees {count} CUDA GPU{'s' * (count != 1)}."
        raise InputError(f"--device {choice} was asked for, and cannot be used: {seen}")
    devices = gpus or ["mps" if torch.backends.mps.is_available() else "cpu"]
    if why:
        note_once(f"{why} Using {', '.join(gpus) or 'the CPU'}.")
    return devices


def gpu_memories(gpus: list[str]) -> list[int]:
    import torch

    return [torch.cuda.get_device_properties(gpu).total_memory for gpu in gpus]


def _fault(index: int) -> str:
    """Why torch cannot use a GPU that it counts. No kernel is launched: its context would hold the GPU."""
    import torch

    cuda = torch.version.cuda or "another version"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            if not torch.cuda.is_available():
                raise RuntimeError(caught[0].message if caught else "CUDA is not available")
            name, (major, minor) = torch.cuda.get_device_name(index), torch.cuda.get_device_capability(index)
        except (RuntimeError, AssertionError) as error:
            cause = re.split(r"\.\s|\n", str(error))[0]
            driver = " to 580 or later" * cuda.startswith("13.")
            return (
                f"torch cannot start the GPU ({cause}). This torch is built for CUDA {cuda}: update the "
                f"NVIDIA driver{driver}, or install {OLD_GPU_ADVICE}."
            )
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    # Machine code runs within its own major version, and PTX (`compute_`) on anything newer.
    if not built or any(
        (int(x), int(y)) <= (major, minor) and (form == "compute" or int(x) == major) for form, x, y in built
    ):
        return ""
    is_old = all((major, minor) < (int(x), int(y)) for _, x, y in built)
    return (
        f"This torch, built for CUDA {cuda}, has no code for GPU {index}, {name} (sm_{major}{minor}). "
        f"Install {OLD_GPU_ADVICE if is_old else f'a torch built for a newer CUDA ({BUILDS})'}."
    )
