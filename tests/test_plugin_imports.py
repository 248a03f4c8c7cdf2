"""A plugin file's imports of sibling modules."""

import sys

import pytest
from support import TINY, clip_set, ranked

import bench
from bench.files import digest, file_digest
from bench.plugins.bundle import PluginBundle
from bench.plugins.registry import Registry

PLUGIN_SOURCE = """
import bench
{imports}

class Example(bench.Regime):
    name = "{name}"

    @staticmethod
    def get_value():
        {body}
"""
# Module-level imports, the body of `get_value`, and the files that lead to `VALUE` in the last one.
IMPORT_STYLES = {
    "from": ("from sizes import VALUE", "return VALUE", {"sizes.py": ""}),
    "in a function": ("", "import sizes; return sizes.VALUE", {"sizes.py": ""}),
    "relative": ("from . import sizes", "return sizes.VALUE", {"sizes.py": ""}),
    "transitive": ("import a", "return a.VALUE", {"a.py": "from sizes import VALUE", "sizes.py": ""}),
    "namespace": ("import parts.sizes", "return parts.sizes.VALUE", {"parts/sizes.py": ""}),
    "package": (
        "import parts as p",
        "return p.VALUE",
        {"parts/__init__.py": "from .sizes import VALUE", "parts/sizes.py": ""},
    ),
}


def write_plugin(directory, name, style="from", value=1):
    imports, body, helpers = IMPORT_STYLES[style]
    for file_name, source in helpers.items():
        (directory / file_name).parent.mkdir(parents=True, exist_ok=True)
        (directory / file_name).write_text(source or f"VALUE = {value}")
    (directory / "plugin.py").write_text(PLUGIN_SOURCE.format(imports=imports, name=name, body=body))
    return directory / "plugin.py"


def load_plugin(path, name="first"):
    return Registry([path]).get("regime", name)


@pytest.mark.parametrize("style", IMPORT_STYLES)
def test_siblings_of_one_name_stay_separate(style, tmp_path):
    search_path = list(sys.path)
    names = {"first": 1, "second": 2}
    registry = Registry([write_plugin(tmp_path / name, name, style, value) for name, value in names.items()])
    assert {name: registry.get("regime", name).value.get_value() for name in names} == names
    assert sys.path == search_path and not {"sizes", "parts"} & sys.modules.keys()


@pytest.mark.parametrize("style", IMPORT_STYLES)
def test_version_depends_on_sibling_code_and_not_on_location(style, tmp_path):
    path = write_plugin(tmp_path / "original", "first", style)
    before = load_plugin(path)
    assert before.value.get_value() == 1
    (path.parent / "unused.py").write_text("VALUE = 3")
    copy = load_plugin(PluginBundle.read(path).write(tmp_path / "copy"))
    assert (copy.value.get_value(), copy.version) == (1, before.version)
    edited = load_plugin(write_plugin(path.parent, "first", style, value=2))
    assert edited.value.get_value() == 2 and edited.version != before.version
    assert load_plugin(tmp_path / "copy/plugin.py").value.get_value() == 1


def test_version_is_the_same_with_the_directory_on_the_search_path(tmp_path, monkeypatch):
    path, other_path = write_plugin(tmp_path / "a", "first"), write_plugin(tmp_path / "b", "first", value=2)
    monkeypatch.syspath_prepend(path.parent)
    try:
        assert load_plugin(path).origin == digest(
            [file_digest(path), file_digest(path.with_name("sizes.py"))]
        )
        assert load_plugin(other_path).value.get_value() == 2
    finally:
        sys.modules.pop("sizes", None)


def test_installed_module_takes_precedence_with_a_note(tmp_path, capsys):
    path = tmp_path / "plugin.py"
    path.write_text(PLUGIN_SOURCE.format(imports="import json, numpy", name="first", body="return numpy.pi"))
    for name in ("json.py", "numpy.py"):
        (tmp_path / name).write_text("raise RuntimeError")
    plugin = load_plugin(path)
    assert plugin.value.get_value() > 3 and plugin.origin == file_digest(path)
    assert "imports the installed module numpy" in capsys.readouterr().err


def test_failed_sibling_import_is_reported_and_retried(tmp_path):
    path = write_plugin(tmp_path, "first", value="1 / 0")
    with pytest.raises(bench.InputError, match="failed to import: ZeroDivisionError"):
        load_plugin(path)
    assert load_plugin(write_plugin(tmp_path, "first")).value.get_value() == 1


def test_duplicate_plugin_name_is_rejected(tmp_path):
    path, other_path = write_plugin(tmp_path / "a", "first"), write_plugin(tmp_path / "b", "first", value=2)
    assert "first" in Registry([path, path]).names("regime")
    with pytest.raises(bench.InputError, match="both define the regime 'first'"):
        Registry([path, other_path])
    path.write_text(path.read_text() + "\nclass Other(Example):\n    name = 'first'\n")
    with pytest.raises(bench.InputError, match="defines the regime 'first' twice"):
        Registry([path])


def test_model_with_a_sibling_trains_and_predicts(tmp_path):
    (tmp_path / "base.py").write_text(TINY.read_text())
    path = tmp_path / "derived.py"
    path.write_text("from base import Tiny\n\nclass Derived(Tiny):\n    name = 'derived'\n")
    dataset = clip_set(tmp_path / "tones", 4)
    (row,) = ranked(bench.run(dataset=dataset, models="derived", plugin=path, epochs=1, workspace=tmp_path))
    assert len(bench.load(row["run_ids"][0], tmp_path, plugin=path).predict(dataset / "low")) == 8
