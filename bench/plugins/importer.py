"""Imports a plugin file and its sibling modules into a package of their own.

`import tiny` in the plugin, or in a sibling, yields `PACKAGE.tiny`. `sys.path` is unchanged, so two plugins
may have siblings of one name, and no sibling can shadow a module that the harness or a library imports.
"""

import builtins
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from bench.console import note_once
from bench.files import digest, file_digest

OURS = {"bench", "bench_datasets", "bench_models"}
PACKAGE_PREFIX = "bench_plugin_"


def get_module_name(path: Path) -> str:
    """Return the plugin file's name in `sys.modules`, which depends on its location and content."""
    package_name = PACKAGE_PREFIX + digest([str(path.absolute()), file_digest(path)])
    return f"{package_name}.{path.stem.replace('.', '_')}"


def get_plugin_directory(module_name: str) -> Path | None:
    """Return the directory of the plugin file that a module belongs to, or None for any other module."""
    package_name = module_name.partition(".")[0]
    package = sys.modules.get(package_name) if package_name.startswith(PACKAGE_PREFIX) else None
    return Path(package.__path__[0]) if package else None


def import_plugin(path: Path) -> ModuleType:
    """Execute the plugin file at `path`. If it raises, none of its modules stays imported."""
    module_name, path = get_module_name(path), path.absolute()
    if _SiblingFinder not in sys.meta_path:
        sys.meta_path.insert(0, _SiblingFinder)
    package_spec = ModuleSpec(module_name.partition(".")[0], None, is_package=True)
    package_spec.submodule_search_locations = [str(path.parent)]
    sys.modules[package_spec.name] = module_from_spec(package_spec)
    loader = _PluginLoader(module_name, str(path))
    spec = spec_from_file_location(module_name, path, loader=loader)
    assert spec is not None
    module = sys.modules[module_name] = module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        unload_plugin(module_name)
        raise
    return module


def unload_plugin(module_name: str) -> None:
    """Remove a plugin's module and its siblings from `sys.modules`."""
    package_name = module_name.partition(".")[0]
    for name in [name for name in list(sys.modules) if name.partition(".")[0] == package_name]:
        del sys.modules[name]


def is_sibling(name: str, directory: Path) -> bool:
    """Return whether the top-level module `name` is imported from a plugin's `directory`.

    It is not if the standard library or an installed distribution has that name, or if the regular import
    finds the same files.
    """
    module_path, package_path = directory / f"{name}.py", directory / name
    is_regular = module_path.is_file() or (package_path / "__init__.py").is_file()
    if not (is_regular or package_path.is_dir()) or name in OURS or name in sys.stdlib_module_names:
        return False
    roots = find_import_roots(name)
    if any(root.resolve() == directory.resolve() for root in roots):
        return False
    if not is_regular:  # a namespace package has the lowest precedence, as in Python
        return not roots
    return not any(map(is_library_directory, roots))


def find_import_roots(name: str) -> list[Path]:
    """Return the directories in which the regular import finds the top-level module `name`."""
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return []
    locations = (spec.submodule_search_locations or filter(None, [spec.origin])) if spec else ()
    return [Path(location).parent for location in locations]


@cache
def is_library_directory(directory: Path) -> bool:
    return any(directory.glob("*.dist-info"))


class _PluginLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Compile the source: cached bytecode can miss an edit made within a second."""
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        importer = _SiblingImporter(module)
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": importer.import_module}
        super().exec_module(module)


class _SiblingFinder:
    """The meta path finder for the submodules of a plugin's package."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if not (path and name.startswith(PACKAGE_PREFIX)):
            return None
        return FileFinder(path[0], (_PluginLoader, [".py"])).find_spec(name)


class _SiblingImporter:
    """The `__import__` of one module of a plugin, which also serves the imports inside its functions."""

    def __init__(self, module: ModuleType) -> None:
        self._package_name = module.__name__.partition(".")[0]
        self._directory = Path(sys.modules[self._package_name].__path__[0])
        self._path = Path(module.__file__ or "")

    def import_module(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        top_name = name.partition(".")[0]
        if level == 0 and is_sibling(top_name, self._directory):
            module = builtins.__import__(f"{self._package_name}.{name}", globals, locals, fromlist)
            return module if fromlist else sys.modules[f"{self._package_name}.{top_name}"]
        module = builtins.__import__(name, globals, locals, fromlist, level)
        if level == 0:
            self._warn_if_shadowed(top_name)
        return module

    def _warn_if_shadowed(self, name: str) -> None:
        path = self._directory / f"{name}.py"
        if path != self._path and path.is_file():
            imported_path = getattr(sys.modules.get(name), "__file__", None)
            if not (imported_path and path.resolve() == Path(imported_path).resolve()):
                note_once(f"{self._path.name} imports the installed module {name}, and not {path}.")
