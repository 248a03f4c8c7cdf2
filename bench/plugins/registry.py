"""Finds plugins by entry point or in `--plugin` files, and imports only those that are asked for."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from typing import Any, Literal

from bench.errors import InputError, unknown
from bench.plugins.code import code_digest, code_files, find_plugin_files
from bench.plugins.importer import get_module_name, import_plugin, unload_plugin

Kind = Literal["model", "dataset", "regime", "schedule"]
_sources: dict[str, str] = {}  # the digest of each plugin file's code, as it was imported


class BrokenPlugin(InputError):
    """A plugin that fails to import."""


@dataclass(frozen=True)
class Plugin:
    value: Any  # a Model or Regime class, a Dataset, or a schedule's function
    origin: str = ""  # the digest of its code, unless it is built in

    @property
    def version(self) -> str:
        return "+".join(filter(None, [self.value.version, self.origin]))


class Registry:
    def __init__(self, files: Sequence[Path] = ()) -> None:
        self._from_files: dict[tuple[Kind, str], Plugin] = {}
        self.broken: dict[str, str] = {}  # why a file failed to import, by its stem
        defined_in: dict[tuple[Kind, str], Path] = {}
        for path in files:
            try:
                plugins = _load_file(path)
            except BrokenPlugin as error:
                self.broken[path.stem] = str(error)
                continue
            for kind, name in sorted(plugins.keys() & defined_in.keys()):
                if plugins[kind, name].origin != self._from_files[kind, name].origin:
                    _check_shared_definition(kind, name, defined_in[kind, name], path)
            self._from_files |= plugins
            defined_in |= dict.fromkeys(plugins, path)

    def names(self, kind: Kind) -> list[str]:
        return sorted(_installed(kind).names | {name for found, name in self._from_files if found == kind})

    def get(self, kind: Kind, name: str) -> Plugin:
        """A plugin by name. A model's name may have a variant after a slash, as in `timm/resnet18`."""
        name = name.partition("/")[0] if kind == "model" else name
        if (kind, name) in self._from_files:
            return self._from_files[kind, name]
        if name not in _installed(kind).names:
            if self.broken:
                raise BrokenPlugin(self.broken.get(name) or " ".join(self.broken.values()))
            raise unknown("data set" if kind == "dataset" else kind, name, self.names(kind))
        entry = _installed(kind)[name]
        try:
            value = entry.load()
        except Exception as error:
            raise BrokenPlugin(f"The {kind} plugin {name} failed to import: {error!r}") from error
        is_other_package = entry.dist is not None and entry.dist.name != "soundbench"
        if not (entry.dist and is_other_package):
            return Plugin(value)
        return Plugin(value, f"{entry.dist.version}.{code_digest(sys.modules[entry.module])}")

    def build(self, kind: Kind, name: str, options: Mapping[str, Any]) -> Any:
        """A model or regime with its options."""
        return self.get(kind, name).value.parse(options, f"{name} setting")

    def restore_model(self, name: str, options: Mapping[str, Any]) -> Any:
        """Build the model `name` from the `options` of a run's spec, which may be from an older release."""
        return self.get("model", name).value.from_stored_options(options)


@cache
def _installed(kind: Kind) -> EntryPoints:
    return entry_points(group=f"soundbench.{kind}s")


def _check_shared_definition(kind: Kind, name: str, first_path: Path, second_path: Path) -> None:
    """Reject a `name` that two plugin files register, unless it is a data set from a module of both."""
    if kind != "dataset" or set(find_plugin_files(first_path)).isdisjoint(find_plugin_files(second_path)):
        raise InputError(
            f"The plugins {first_path} and {second_path} both define the {kind} '{name}'. Rename one."
        )


def _load_file(path: Path) -> dict[tuple[Kind, str], Plugin]:
    if not path.is_file() or path.suffix != ".py":
        raise InputError(f"The plugin {path} is not a .py file.")
    module_name = get_module_name(path)
    if module_name in sys.modules and _sources[module_name] != code_digest(sys.modules[module_name]):
        stale = set(map(str, code_files(sys.modules[module_name])))  # a helper was edited since its import
        for name in [
            name
            for name, module in sys.modules.items()
            if getattr(module, "__dict__", {}).get("__file__") in stale
        ]:
            del sys.modules[name]
        unload_plugin(module_name)
    if module_name not in sys.modules:
        try:
            module = import_plugin(path)
        except Exception as error:
            raise BrokenPlugin(f"The plugin {path} failed to import: {error!r}") from error
        _sources[module_name] = code_digest(module)
    source, values = _sources[module_name], vars(sys.modules[module_name]).values()
    found: dict[tuple[Kind, str], Plugin] = {}
    for value in values:
        kind = _kind(value, module_name)
        if kind and found.setdefault((kind, value.name), Plugin(value, source)).value is not value:
            raise InputError(f"The plugin {path} defines the {kind} '{value.name}' twice. Rename one.")
    if not found:
        raise InputError(
            f"The plugin {path} defines no bench.Model, bench.Dataset or bench.Regime with a name."
        )
    for kind, name in found:
        if name in _installed(kind).names:
            raise InputError(
                f"The plugin {path} names its {kind} '{name}', which is taken. Choose another name."
            )
    return found


def _kind(value: Any, module_name: str) -> Kind | None:
    from bench.plugins.dataset import Dataset

    if isinstance(value, Dataset):
        return None if value.name in _installed("dataset").names else "dataset"
    if not isinstance(value, type) or value.__module__ != module_name or "name" not in vars(value):
        return None
    # By name, so that a file with a data set alone never imports torch.
    bases = {f"{base.__module__}.{base.__name__}" for base in value.__mro__}
    if "bench.plugins.model.Model" in bases:
        return "model"
    return "regime" if "bench.plugins.regime.Regime" in bases else None
