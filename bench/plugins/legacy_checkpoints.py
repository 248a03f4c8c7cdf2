"""Checkpoints in the format from before torch 1.6, which `torch.load(weights_only=True)` rejects.

A legacy file is unpickled only if it matches a pinned checksum. Its tensors are then stored in the cache as
safetensors, under the digest of the legacy file, so that every copy of that file resolves to them.
"""

import hashlib
import io
import os
import pickle
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from bench.cache import CONVERTED_PREFIX, SOURCE_NAME_KEY
from bench.console import note
from bench.errors import InputError, RunError
from bench.files import OURS, atomic, cache_folder, file_digest, lock, writable_cache
from bench.memo import by_file

if TYPE_CHECKING:
    from torch import Tensor

MAGIC_NUMBER = 0x1950A86A20F9469CFC6C  # the first pickled value of a legacy file
MAGIC_ENCODINGS = (MAGIC_NUMBER.to_bytes(10, "little"), str(MAGIC_NUMBER).encode())  # binary, text pickles
TENSOR_GLOBALS = {
    ("collections", "OrderedDict"),
    ("torch", "Size"),
    ("torch._utils", "_rebuild_parameter"),
    ("torch._utils", "_rebuild_tensor"),
    ("torch._utils", "_rebuild_tensor_v2"),
}
# For the user to run. It has no character that a shell expands inside double quotes.
CONVERSION_SCRIPT = (
    "import sys, torch, safetensors.torch as st; "
    "files = [torch.load(p, 'cpu', weights_only=False, encoding='latin1') for p in sys.argv[1:-1]]; "
    "st.save_file({k: v.contiguous().clone() for f in files "
    "for k, v in f.get('model', f.get('state_dict', f)).items() if torch.is_tensor(v)}, "
    "sys.argv[-1], {'format': 'pt'})"
)


def is_legacy_checkpoint(path: Path) -> bool:
    """Detect the format from the header of `path`, without unpickling."""
    with path.open("rb") as file:
        header = file.read(40)
    return any(magic in header for magic in MAGIC_ENCODINGS)


def find_converted_checkpoint(path: Path) -> Path | None:
    """Return the cached conversion of the legacy file at `path`, or None if it is absent or corrupt."""
    converted_path = _get_converted_path(path)
    with suppress(OSError, SafetensorError), safe_open(converted_path, "numpy"):
        return converted_path
    return None


def convert_pinned_checkpoint(path: Path, checksum: str | None) -> None:
    """Store the tensors of a legacy file in the cache, unless they are there already.

    Args:
        path: A weights file. Nothing is done if it has another format.
        checksum: The pinned SHA-256 in hex, or `ALGORITHM:HEX`. Nothing is done without one.

    Raises:
        RunError: The content of `path` does not match `checksum`.
    """
    if not checksum or not path.is_file() or not is_legacy_checkpoint(path):
        return
    if find_converted_checkpoint(path):
        return
    from safetensors.torch import save

    converted_path = writable_cache("weights", _get_converted_path(path).name)
    with lock(converted_path):
        if find_converted_checkpoint(path):  # another process held the lock
            return
        content = path.read_bytes()  # read once, so that the verified bytes are the unpickled bytes
        algorithm, _, expected = checksum.lower().rpartition(":")
        if (actual := hashlib.new(algorithm or "sha256", content).hexdigest()) != expected:
            raise RunError(f"{path} was not converted: expected the checksum {expected}, got {actual}.")
        # A file without a state dict is left to the plugin's own `Model.load`.
        if tensors := _unpickle_tensors(content):
            note(f"Converting {path.name} to safetensors")
            converted_path.with_name(f".{converted_path.name}{OURS}").touch()
            with atomic(converted_path) as temporary_path:
                temporary_path.write_bytes(save(tensors, {SOURCE_NAME_KEY: path.name}))


def build_legacy_error(paths: Sequence[Path], output_path: Path, next_step: str) -> InputError:
    """Describe the unpinned legacy files `paths`, with the command that converts them to `output_path`."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    arguments = join([str(path.absolute()) for path in (*paths, output_path)])
    return InputError(
        f"{paths[0]} is a legacy checkpoint: a pickle in the format from before torch 1.6, which can run "
        "code when it is loaded. It matches no pinned checksum, so it was not loaded. If you trust its "
        f"source, convert it to safetensors with this command, and then {next_step}:\n"
        f'{join([sys.executable])} -c "{CONVERSION_SCRIPT}" {arguments}'
    )


def get_state_dict(checkpoint: object) -> "dict[str, Tensor]":
    """Return the tensors under the key `model` or `state_dict` of `checkpoint`, or at its top level."""
    import torch

    if isinstance(checkpoint, Mapping):
        checkpoint = checkpoint.get("model", checkpoint.get("state_dict", checkpoint))
    items = checkpoint.items() if isinstance(checkpoint, Mapping) else ()
    return {key: value for key, value in items if isinstance(value, torch.Tensor)}


def _get_converted_path(path: Path) -> Path:
    compute_digest = nullcontext(lambda file: (file_digest(file).encode(), True))
    (content_digest,) = by_file("digest", [path], compute_digest, "Reading weights")
    return cache_folder("weights", f"{CONVERTED_PREFIX}{content_digest.decode()}.safetensors")


class _Placeholder:
    """Replaces a pickled object that is not a tensor, and discards its state."""

    def __init__(self, *arguments: object, **options: object) -> None:
        pass

    __call__ = __setstate__ = __setitem__ = append = extend = __init__


class _TensorUnpickler(pickle.Unpickler):
    """Imports only `TENSOR_GLOBALS`, so the sampler state in a PANNs file needs no numpy 1 internals."""

    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(module, name) if (module, name) in TENSOR_GLOBALS else _Placeholder


def _unpickle_tensors(content: bytes) -> "dict[str, Tensor]":
    import torch

    pickle_module = SimpleNamespace(
        __name__=__name__,
        Unpickler=_TensorUnpickler,
        load=lambda file, **options: _TensorUnpickler(file, **options).load(),
    )
    # latin1 decodes the byte strings of Python 2.
    checkpoint = torch.load(io.BytesIO(content), "cpu", pickle_module, weights_only=False, encoding="latin1")
    # safetensors rejects tensors that share memory or are not contiguous.
    return {key: tensor.detach().contiguous().clone() for key, tensor in get_state_dict(checkpoint).items()}
