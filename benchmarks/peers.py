"""Environments for the programs that soundbench is compared with, which need older libraries than it does."""

import subprocess
import sys
import sysconfig
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Each is the latest release, with the latest libraries and Python that it runs on.
REQUIREMENTS = {
    "autrainer": ["autrainer==0.10.0", "numpy<2.5", "numba>=0.68"],
    "panns-inference": ["panns-inference==0.1.1", "numba>=0.68"],  # numba keeps numpy under 2.6
    "scorers": ["sed_eval==0.2.1", "psds_eval==0.5.3", "numpy<2.4", "pandas<3", "setuptools<80"],
}
PYTHON_VERSIONS = {"autrainer": "3.13"}


def install_peer(name: str, *requirements_override: str) -> Path:
    """Create `.venv-NAME` unless it is current, and return its interpreter.

    Both sides use one torch: a peer on our Python imports ours, and any other gets the same release.
    """
    directory, base_packages = ROOT / f".venv-{name}", sysconfig.get_path("purelib")
    python, stamp = directory / "bin" / "python", directory / ".installed"
    torch_pins = [
        f"{each}=={version(each).partition('+')[0]}" for each in ("torch", "torchaudio", "torchvision")
    ]
    requirements = (list(requirements_override) or REQUIREMENTS[name]) + torch_pins * (
        name in PYTHON_VERSIONS
    )
    description = "\n".join([sys.version, base_packages, *requirements])
    if not stamp.exists() or stamp.read_text() != description:
        _run_uv("venv", "--clear", "--python", PYTHON_VERSIONS.get(name, sys.executable), directory)
        _run_uv("pip", "install", "--compile-bytecode", "--python", python, *requirements)
        if name not in PYTHON_VERSIONS:
            path_file = next(directory.glob("lib/*/site-packages")) / "base.pth"
            path_file.write_text(f"import site; site.addsitedir({base_packages!r})\n")
        stamp.write_text(description)
    return python


def _run_uv(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True, stdout=sys.stderr)
