import ast
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib import import_module
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import ROOT, cli

import bench

FOLDERS = {"bench": "bench", "models": "bench_models", "datasets": "bench_datasets"}


def test_a_wheel_holds_everything_and_runs_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    expected = {
        "/".join([FOLDERS[path.parts[0]], *path.parts[1:]])
        for path in (found.relative_to(source) for found in source.rglob("*") if found.is_file())
    }
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = [
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--quiet",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
    ]
    subprocess.run([*build, "--wheel-dir", tmp_path, source], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert expected <= set(wheel.namelist())
        wheel.extractall(site)
    run = ["run", "--models", "crnn", "--dataset", "demo", "--quick", "--epochs", 4]
    cli(*run, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)})
    assert bench.leaderboard("demo", tmp_path)[0]["metrics"]["accuracy"]["mean"] > 0.25


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = project["dependencies"] + [
        line for extra in ("ray", "onnx") for line in project["optional-dependencies"][extra]
    ]
    declared = {canonicalize_name(Requirement(line).name) for line in wanted}
    files = [file for folder in FOLDERS for file in (ROOT / folder).rglob("*.py")]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    outside = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names - {"bench"}
    owners = packages_distributions()
    assert [name for name in outside if not declared & set(map(canonicalize_name, owners[name]))] == []


@pytest.mark.parametrize("path", sorted((ROOT / "benchmarks").glob("*.py")), ids=lambda path: path.stem)
def test_every_benchmark_imports(path):
    assert import_module(path.stem).__file__ == str(path)
