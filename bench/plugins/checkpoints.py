"""Locating and reading the tensor files of a checkpoint, without running code from them."""

import json
import pickle
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.errors import InputError, RunError, listed
from bench.plugins.legacy_checkpoints import (
    build_legacy_error,
    find_converted_checkpoint,
    get_state_dict,
    is_legacy_checkpoint,
)

if TYPE_CHECKING:
    from torch import Tensor

UNDER_A_HEAD = "encoder.source.encoder."  # where a detector of short events keeps the model's own layers
INDEX_SUFFIX = ".index.json"  # of the file that maps each tensor of a sharded checkpoint to its shard
# In transformers' order of preference.
WEIGHTS_FILE_NAMES = (
    "model.safetensors",
    f"model.safetensors{INDEX_SUFFIX}",
    "pytorch_model.bin",
    f"pytorch_model.bin{INDEX_SUFFIX}",
)
ZIP_SIGNATURE = b"PK\x03\x04"


def list_shards(path: Path) -> list[Path]:
    """Return the shards that the index file at `path` names. Any other file has none."""
    if not (path.name.endswith(INDEX_SUFFIX) and path.is_file()):
        return []
    try:
        shards = sorted(
            {path.with_name(name) for name in json.loads(path.read_bytes())["weight_map"].values()}
        )
    except (ValueError, KeyError, TypeError, AttributeError):
        shards = []
    if not shards:
        raise InputError(f"{path} is corrupt: expected a weight_map from tensor names to file names.")
    return shards


def check_checkpoint(path: Path) -> None:
    """Verify that a checkpoint's tensor files exist and may be loaded, without loading them.

    Args:
        path: A weights file, or a directory in the layout of transformers or timm.

    Raises:
        InputError: A file is missing, or is a legacy checkpoint that matches no pinned checksum.
    """
    files = _find_tensor_files(path)
    if not any(map(is_legacy_checkpoint, files)):
        return
    if path.is_dir():
        raise build_legacy_error(files, path / WEIGHTS_FILE_NAMES[0], "run again")
    if not find_converted_checkpoint(path):
        suffix = ".converted.safetensors" if path.suffix == ".safetensors" else ".safetensors"
        output_path = path.with_suffix(suffix)
        raise build_legacy_error(files, output_path, f"pass {output_path} as the weights")


def read_tensors(path: Path) -> "dict[str, Tensor]":
    """Read the state dict of a safetensors file, a torch file, or a directory that holds a checkpoint."""
    check_checkpoint(path)
    tensors = {key: tensor for file in _find_tensor_files(path) for key, tensor in _read_file(file).items()}
    body = {key: tensor for key, tensor in tensors.items() if key.startswith(UNDER_A_HEAD)}
    return {f"encoder.{key.removeprefix(UNDER_A_HEAD)}": body[key] for key in body} or tensors


def _find_tensor_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    file = next((path / name for name in WEIGHTS_FILE_NAMES if (path / name).is_file()), None)
    if file is None:
        raise InputError(f"{path} has no weights file: expected one of {listed(WEIGHTS_FILE_NAMES)}.")
    files = list_shards(file) or [file]
    if missing := [shard.name for shard in files if not shard.is_file()]:
        raise InputError(f"{file} names shards that are missing: {listed(missing)}.")
    return files


def _read_file(path: Path) -> "dict[str, Tensor]":
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    if is_legacy_checkpoint(path):
        path = find_converted_checkpoint(path) or path
    if path.suffix != ".safetensors":
        return _read_torch_file(path)
    try:
        return load_file(path)
    except SafetensorError:
        raise RunError(f"{path} is damaged or cut short.") from None


def _read_torch_file(path: Path) -> "dict[str, Tensor]":
    import numpy as np
    import torch

    format_error = RunError(f"{path} is no checkpoint of plain tensors, so it was not loaded.")
    with path.open("rb") as file:
        if file.read(len(ZIP_SIGNATURE)) != ZIP_SIGNATURE:  # torch 2.11 would unpickle it as a legacy file
            raise format_error
    # PANNs' checkpoints keep their sampler's state, as plain numpy arrays, beside the weights.
    rebuild, scalar = np.empty(0).__reduce__()[0], np.int64(0).__reduce__()[0]
    arrays: list[Any] = [rebuild, scalar, np.ndarray, np.dtype, *{type(np.dtype(code)) for code in "?iIlqfd"}]
    arrays += [(rebuild, "numpy.core.multiarray._reconstruct"), (scalar, "numpy.core.multiarray.scalar")]
    try:
        with torch.serialization.safe_globals(arrays):
            tensors = get_state_dict(torch.load(path, map_location="cpu", weights_only=True))
    except pickle.UnpicklingError:
        raise format_error from None
    except (RuntimeError, OSError) as error:
        raise RunError(f"{path} is not a valid torch archive: {str(error).partition('. ')[0]}.") from None
    if not tensors:
        raise format_error
    return tensors
