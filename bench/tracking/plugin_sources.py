"""Copies the source of a run's plugin file into its run directory, from which MLflow's model takes it."""

import sys
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path

from bench.errors import InputError
from bench.files import atomic, write_if_changed
from bench.plugins.bundle import PluginBundle
from bench.plugins.code import code_digest, code_files
from bench.plugins.registry import Registry
from bench.records.record import Record
from bench.runs.mlflow_model import HELPER_DIRECTORY, PLUGIN_DIRECTORY


def save_plugin_sources(record: Record, run_directory: Path, registry: Registry) -> None:
    """Copy the plugin file that defines the run's model, and the local modules that it imports.

    Does nothing if the model is installed, or if `registry` lacks the version that `record` names.
    """
    model, output_directory = record.spec.model, run_directory / PLUGIN_DIRECTORY
    if record.outside or output_directory.exists():
        return
    if entry_points(group="soundbench.models", name=model.name.partition("/")[0]):
        return  # also, `registry.get` would import torch
    with suppress(InputError, OSError):
        plugin = registry.get("model", model.name)
        module = sys.modules[plugin.value.__module__]
        if plugin.version != model.version or plugin.origin != code_digest(module):
            return
        plugin_file, *helpers = code_files(module)
        bundle = PluginBundle.read(plugin_file)
        with atomic(output_directory) as partial_directory:
            bundle.write(partial_directory / plugin_file.stem)
            for helper in helpers:
                import_path = _get_import_path(helper, plugin_file.parent)
                if plugin_file.parent / import_path != helper.absolute():
                    write_if_changed(partial_directory / HELPER_DIRECTORY / import_path, helper.read_bytes())


def _get_import_path(file: Path, plugin_directory: Path) -> Path:
    """Return the path of `file` relative to the directory from which it is imported."""
    file = file.absolute()
    for name, module in list(sys.modules.items()):
        if getattr(module, "__dict__", {}).get("__file__") == str(file):
            parts = [*name.split("."), "__init__"] if file.stem == "__init__" else name.split(".")
            if tuple(parts) == file.with_suffix("").parts[-len(parts) :]:
                return Path(*file.parts[-len(parts) :])
    # Not imported yet: a function of the plugin imports it when called.
    search_path = {Path(entry).absolute() for entry in [*sys.path, str(plugin_directory)]}
    roots = [parent for parent in file.parents if parent in search_path]
    roots += [parent for parent in file.parents if not (parent / "__init__.py").exists()]
    return file.relative_to(roots[0])
