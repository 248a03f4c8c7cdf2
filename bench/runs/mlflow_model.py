"""What `mlflow.pyfunc.load_model("runs:/RUN_ID/model")` calls. Stored models name this module.

The driver imports it for the model directory's layout, so importing it must not import torch.
"""

import base64
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from bench.inference.predictor import Predictor

PLUGIN_DIRECTORY = "plugin"  # in a run directory and in a model directory
# In PLUGIN_DIRECTORY, `NAME/` has the plugin file `NAME.py` with its siblings, and this has other modules.
HELPER_DIRECTORY = "sys-path"
AUDIO_ROOT_VARIABLE = "BENCH_AUDIO_ROOT"
_SCORING_SERVER_VARIABLE = "__pyfunc_model_path__"  # MLflow sets it for its scoring server alone
_DATA_URI_PREFIX = re.compile(r"data:[^,]*;base64,")


class _AudioModel:
    """Predicts on audio given as paths, as base64 data URIs, or as the bytes of files."""

    def __init__(self, predictor: "Predictor", is_served: bool) -> None:
        self._predictor, self._is_served = predictor, is_served
        # The scoring server calls `predict` from several threads. Requests reuse the same file names, since
        # the scan cache keeps a row for each path.
        self._lock = threading.Lock()
        self._upload_directory = tempfile.TemporaryDirectory(prefix="soundbench-")

    def predict(self, model_input: Any, params: object = None) -> "pd.DataFrame":
        """Return the table of `Predictor.predict`.

        Args:
            model_input: One input, a list of inputs, or a table whose first column holds them. The
                `filename` of an input that is not a path is `input-INDEX`.
            params: Unused.
        """
        import pandas as pd
        from mlflow.exceptions import MlflowException

        if isinstance(model_input, pd.DataFrame):
            model_input = model_input.iloc[:, 0]
        inputs = [model_input] if isinstance(model_input, str | bytes | os.PathLike) else list(model_input)
        if not self._is_served:
            return self._predict_inputs(inputs)
        try:
            table = self._predict_inputs(inputs)
        except InputError as error:  # the server sends the client the message of no other exception type
            raise MlflowException.invalid_parameter_value(str(error)) from None
        return table.set_axis(make_names_unique(table.columns), axis="columns")

    def _predict_inputs(self, inputs: list[Any]) -> "pd.DataFrame":
        upload_prefix = self._upload_directory.name + os.sep
        with self._lock:
            try:
                table = self._predictor.predict([self._resolve_input(*item) for item in enumerate(inputs)])
            except InputError as error:
                raise InputError(str(error).replace(upload_prefix, "")) from None
            finally:
                for path in Path(upload_prefix).glob("*"):
                    path.unlink()
        table.iloc[:, 0] = table.iloc[:, 0].str.removeprefix(upload_prefix)
        return table

    def _resolve_input(self, index: int, value: Any) -> Path:
        """Return the path of input `index`, after writing inline audio to a temporary file."""
        if isinstance(value, str) and (prefix := _DATA_URI_PREFIX.match(value)):
            try:
                value = base64.b64decode("".join(value[prefix.end() :].split()), validate=True)
            except ValueError as error:
                raise InputError(f"Input {index}: the data URI is not valid base64 ({error}).") from None
        if isinstance(value, bytes):
            path = Path(self._upload_directory.name, f"input-{index}")
            path.parent.mkdir(mode=0o700, exist_ok=True)  # the system may clear old temporary directories
            path.write_bytes(value)
            return path
        if not isinstance(value, str | os.PathLike):
            raise InputError(f"Input {index}: expected a path or a data URI, got {type(value).__name__}.")
        return _resolve_client_path(index, str(value)) if self._is_served else Path(value)


def _resolve_client_path(index: int, value: str) -> Path:
    """Confine a remote client's path to the directory that the server's operator allows."""
    if not (root_name := os.environ.get(AUDIO_ROOT_VARIABLE)):
        raise InputError(
            f"Input {index}: expected a data URI (data:audio/wav;base64,...). The server accepts paths only "
            f"if {AUDIO_ROOT_VARIABLE} names the directory that it may read."
        )
    root = Path(root_name).resolve()
    try:
        path = (root / value).resolve()
        if path.is_relative_to(root) and path.is_file():
            return path
    except (OSError, ValueError):
        pass
    raise InputError(f"Input {index}: expected a data URI, or the path of a file in {AUDIO_ROOT_VARIABLE}.")


def make_names_unique(names: Iterable[str]) -> list[str]:
    """Append `_` to repeated names. A class may be named `label`, and JSON keys must be unique."""
    unique_names: dict[str, None] = {}
    for name in names:
        while name in unique_names:
            name += "_"
        unique_names[name] = None
    return list(unique_names)


def _load_pyfunc(path: str, model_config: Mapping[str, Any] | None = None) -> _AudioModel:
    """Load the model directory `path`.

    `model_config` takes the keywords of `bench.load`, such as `device`. Its `plugin` replaces the plugin
    file that is stored with the model.
    """
    from bench.inference.predictor import load

    options, plugin_directory = dict(model_config or {}), Path(path, PLUGIN_DIRECTORY).absolute()
    if not options.get("plugin") and plugin_directory.is_dir():
        options["plugin"] = [
            file for file in plugin_directory.glob("*/*.py") if file.stem == file.parent.name
        ]
        helper_directory = plugin_directory / HELPER_DIRECTORY
        if helper_directory.is_dir() and str(helper_directory) not in sys.path:
            sys.path.insert(0, str(helper_directory))
    return _AudioModel(load(Path(path), **options), is_served=_SCORING_SERVER_VARIABLE in os.environ)
