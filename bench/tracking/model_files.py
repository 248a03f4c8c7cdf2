"""Writes a run as an MLflow model directory that loads and serves without soundbench installed."""

import platform
import shutil
from pathlib import Path
from typing import Any

from bench.records.record import Record
from bench.runs.mlflow_model import PLUGIN_DIRECTORY, make_names_unique
from bench.tracking.environment import ENVIRONMENT_FILES, write_environment


def write_model_files(model_directory: Path, record: Record, run_directory: Path, model: Any) -> None:
    """Write everything but the record and the weights.

    Args:
        model_directory: Output directory.
        record: A finished run's record.
        run_directory: That run's directory.
        model: The `mlflow.models.Model` to complete and save.
    """
    plugin_directory = model_directory / PLUGIN_DIRECTORY
    if (run_directory / PLUGIN_DIRECTORY).is_dir():
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(run_directory / PLUGIN_DIRECTORY, plugin_directory, ignore=ignore)
    write_environment(model_directory, record.spec.model.name, plugin_directory.rglob("*.py"))
    model.signature = _build_signature(record)
    model.add_flavor(
        "python_function",
        loader_module="bench.runs.mlflow_model",
        config={"plugin": [], "device": "auto", "weights": ""},  # the keys that `model_config` may set
        env=dict(ENVIRONMENT_FILES),
        python_version=platform.python_version(),
    )
    model.save(model_directory / "MLmodel")


def _build_signature(record: Record) -> Any:
    """The input column has no name, so that MLflow accepts a plain list and any table's first column."""
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    if record.spec.task == "events":
        names = ["filename", "onset", "offset", "event_label"]
        types = ["string", "double", "double", "string"]
    else:
        names = ["filename", "labels" if record.spec.task == "tags" else "label", *record.data.classes]
        types = ["string", "string", *["float"] * len(record.data.classes)]
    outputs = Schema(list(map(ColSpec, types, make_names_unique(names))))
    return ModelSignature(Schema([ColSpec("string")]), outputs)
