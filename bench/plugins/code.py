"""A digest of a plugin's own code: its file, and the files of its own that it imports."""

import ast
import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from bench.files import digest, file_digest
from bench.plugins.importer import (
    OURS,
    find_import_roots,
    get_plugin_directory,
    is_library_directory,
    is_sibling,
)


def code_digest(module: ModuleType) -> str:
    first, *helpers = map(file_digest, code_files(module))
    return digest([first, *sorted(helpers)]) if helpers else first


def code_files(module: ModuleType) -> list[Path]:
    """The module's file, then its helpers. Installed libraries are no part of it."""
    package_name, directory = module.__name__.partition(".")[0], get_plugin_directory(module.__name__)
    used = {inspect.getmodule(value) for value in vars(module).values()}  # however they were imported
    path = Path(module.__file__ or "")
    helpers = {
        file for other in used if other for file in _find_module_files(other.__name__, package_name, None)
    }
    return _follow_imports([path, *sorted(helpers - {path})], package_name, directory)


def find_plugin_files(path: Path) -> list[Path]:
    """Return the plugin file at `path` and the helpers that it imports, without running it."""
    return _follow_imports([path.absolute()], "", path.absolute().parent)


def _follow_imports(files: list[Path], package_name: str, directory: Path | None) -> list[Path]:
    for file in files:  # grows during the iteration
        # A module from elsewhere on `sys.path` does not see the plugin's siblings.
        sibling_directory = directory if directory and file.is_relative_to(directory) else None
        with suppress(SyntaxError, ValueError):
            imported = dict.fromkeys(_find_imported_files(file, package_name, sibling_directory))
            files += [path for path in imported if path not in files]
    return files


def _find_imported_files(file: Path, package_name: str, directory: Path | None) -> Iterator[Path]:
    """Parse the source of `file`, since a function may import a helper only once it is called."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _find_module_files(alias.name, package_name, directory)
        elif isinstance(node, ast.ImportFrom):
            for name in (f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names):
                if node.level:
                    yield from _along(file.parents[node.level - 1], name)
                else:
                    yield from _find_module_files(name, package_name, directory)


def _find_module_files(name: str, package_name: str, directory: Path | None) -> list[Path]:
    """Return the files that importing `name` runs, unless they belong to a library.

    Args:
        name: An absolute module name.
        package_name: The plugin's top-level package, which counts even if it is installed.
        directory: Where the importing module's siblings are, if it belongs to a plugin file.
    """
    top_name, _, submodule_name = name.partition(".")
    if plugin_directory := get_plugin_directory(name):
        return _along(plugin_directory, submodule_name) if submodule_name else []
    if directory and is_sibling(top_name, directory):
        return _along(directory, name)
    if top_name in OURS or top_name in sys.stdlib_module_names:
        return []
    roots = [
        root
        for root in find_import_roots(top_name)
        if top_name == package_name or not is_library_directory(root)
    ]
    return [file for root in roots for file in _along(root, name)]


def _along(root: Path, name: str) -> list[Path]:
    """The files that importing a dotted name runs."""
    parts = name.split(".")
    steps = [root.joinpath(*parts[:count]) for count in range(1, len(parts) + 1)]
    return [
        file for step in steps for file in (step / "__init__.py", step.with_suffix(".py")) if file.is_file()
    ]
