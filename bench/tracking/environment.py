"""The files from which MLflow builds a logged model's Python environment."""

import ast
import platform
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution, entry_points, packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bench.files import write_if_changed, write_text
from bench.plugins.importer import OURS
from bench.tracking.wheels import build_wheel

WHEEL_DIRECTORY = "wheels"
ENVIRONMENT_FILES = {"virtualenv": "python_env.yaml", "conda": "conda.yaml"}
_get_distributions_by_module = cache(packages_distributions)


def write_environment(model_directory: Path, model_name: str, plugin_files: Iterable[Path]) -> None:
    """Write the requirements, the environment files and the bundled wheels of a model.

    Args:
        model_directory: Output directory.
        model_name: Name of the run's model, which an installed plugin package may provide.
        plugin_files: Sources of the run's plugin file, whose imports become requirements.
    """
    requirements, bundled_names = _resolve_requirements(model_name, plugin_files)
    for wheel in map(build_wheel, bundled_names):
        write_if_changed(model_directory / WHEEL_DIRECTORY / wheel.filename, wheel.content)
        requirements.append(f"./{WHEEL_DIRECTORY}/{wheel.filename}")
    python_version = platform.python_version()
    write_text(model_directory / "requirements.txt", "".join(f"{line}\n" for line in requirements))
    write_text(
        model_directory / ENVIRONMENT_FILES["virtualenv"],
        f"python: {python_version}\nbuild_dependencies:\n- pip\ndependencies:\n- -r requirements.txt\n",
    )
    write_text(
        model_directory / ENVIRONMENT_FILES["conda"],
        f"name: mlflow-env\nchannels:\n- conda-forge\ndependencies:\n- python={python_version}\n- pip\n"
        "- pip:\n" + "".join(f"  - {line}\n" for line in requirements),
    )


def _resolve_requirements(model_name: str, plugin_files: Iterable[Path]) -> tuple[list[str], list[str]]:
    """Return the pinned requirements, and the names of the distributions to bundle as wheels.

    soundbench, the model's plugin package and whatever was installed from a path or URL are bundled and
    never required by name: on an index, those names may belong to someone else.
    """
    pins = {canonicalize_name(each.name): _pin_requirement(each) for each in _read_dependencies("soundbench")}
    providers = entry_points(group="soundbench.models", name=model_name.partition("/")[0])
    plugin_packages = {canonicalize_name(entry.dist.name) for entry in providers if entry.dist}
    modules = _find_imported_modules(plugin_files) - pins.keys()
    imported = [name for module in modules for name in _get_distributions_by_module().get(module, ())]
    pending = [Requirement(name) for name in [*plugin_packages, *imported]]
    bundled_names = {"soundbench"}
    while pending:
        requirement = pending.pop()
        name = canonicalize_name(requirement.name)
        if name in pins or name in bundled_names:
            continue
        if name in plugin_packages or _is_direct_install(name):
            bundled_names.add(name)
            pending += _read_dependencies(name, requirement.extras)
        else:
            pins[name] = _pin_requirement(requirement)
    return sorted(pins.values()), sorted(bundled_names)


def _read_dependencies(name: str, extras: Iterable[str] = ()) -> Iterator[Requirement]:
    for requirement in map(Requirement, distribution(name).requires or ()):
        marker = requirement.marker
        if marker is None or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield requirement


def _pin_requirement(requirement: Requirement) -> str:
    """Pin to the installed version without its local part, such as `+cpu`, which no default index has."""
    name = requirement.name + (f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else "")
    try:
        return f"{name}=={distribution(requirement.name).version.partition('+')[0]}"
    except PackageNotFoundError:
        return f"{name} @ {requirement.url}" if requirement.url else f"{name}{requirement.specifier}"


def _is_direct_install(name: str) -> bool:
    """Return whether `name` was installed from a path or URL. conda's packages record their build path."""
    with suppress(PackageNotFoundError):
        installed = distribution(name)
        is_conda = (installed.read_text("INSTALLER") or "").strip() == "conda"
        return installed.read_text("direct_url.json") is not None and not is_conda
    return False


def _find_imported_modules(files: Iterable[Path]) -> set[str]:
    """Return the top-level modules that `files` import, except the standard library and soundbench."""
    names: list[str] = []
    for file in files:
        with suppress(SyntaxError, ValueError):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Import):
                    names += [alias.name for alias in node.names]
                elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                    names.append(node.module)
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names - OURS
