"""Rebuild the settings of a stored run's command, from any working directory."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from bench.errors import InputError
from bench.plugins.registry import Registry
from bench.records.record import Record
from bench.records.workspace import Workspace
from bench.runs.board_names import path_of_board
from bench.runs.settings import Settings
from bench.runs.weights import KINDS


def list_source_settings(record: Record, overrides: Mapping[str, Any]) -> Iterator[Settings]:
    """Yield the settings of `record`'s command, once for each location that its files may have.

    A record stores paths as they were typed. Relative ones are tried against the directory that the dataset
    was last run from, the workspace, and the working directory. The caller must check the content.

    Args:
        overrides: Settings that replace the command's, including `workspace`. Their paths are not changed.
    """
    if record.outside:
        raise InputError(f"Run {record.id} holds another system's predictions, and no model.")
    stored = Settings.from_command(record.command)
    workspace = Workspace(Path(overrides["workspace"]))
    last_path = path_of_board(workspace, record.spec.dataset)
    directories = [*_infer_working_directory(stored.dataset, last_path), workspace.root.resolve(), Path.cwd()]
    yielded: list[Settings] = []
    for index, directory in enumerate(directories):
        values = _rebase_paths(stored, [directory, *directories], overrides.get("plugin"))
        if index == 0 and last_path and all(Path(path).exists() for path in _split_paths(last_path)):
            alternatives = [values | {"dataset": last_path}, values]
        else:
            alternatives = [values]
        for alternative in alternatives:
            settings = Settings.gather(None, alternative | dict(overrides))
            if settings not in yielded:
                yielded.append(settings)
                yield settings


def _infer_working_directory(typed_path: str, absolute_path: str | None) -> list[Path]:
    """Return the directory from which `typed_path` leads to `absolute_path`, if it can be inferred."""
    if not absolute_path:
        return []
    typed, absolute = (Path(_split_paths(path)[0]).parts for path in (typed_path, absolute_path))
    is_suffix = 0 < len(typed) < len(absolute) and absolute[-len(typed) :] == typed
    return [Path(*absolute[: -len(typed)])] if is_suffix else []


def _split_paths(dataset: str) -> list[str]:
    """Split a `--dataset` value at its commas, unless it is one existing path."""
    return [dataset] if Path(dataset).exists() else dataset.split(",")


def _rebase_paths(settings: Settings, directories: Sequence[Path], plugins: Any) -> dict[str, Any]:
    """Return the values of `settings`, with each path under the first of `directories` that contains it."""

    def rebase(path: str | Path) -> str:
        candidates = (directory / Path(path).expanduser() for directory in directories)
        return str(next((candidate for candidate in candidates if candidate.exists()), path))

    def rebase_weights(weights: str) -> str:
        return weights if weights.lower() in ("default", "none", *KINDS) else rebase(weights)

    values = settings.model_dump(exclude_defaults=True, exclude={"budget", "label_time", "train_share"})
    values |= {key: rebase(values[key]) for key in ("data_dir", "eval_table") if key in values}
    values["plugin"] = plugins or [rebase(path) for path in settings.plugin]
    values["weights"] = rebase_weights(settings.weights)
    values["set"] = {
        owner: {key: rebase_weights(str(v)) if key == "weights" else v for key, v in options.items()}
        for owner, options in settings.set.items()
    }
    if settings.dataset not in Registry(Settings.gather(None, values).plugin).names("dataset"):
        values["dataset"] = ",".join(map(rebase, _split_paths(rebase(settings.dataset))))
    return values
