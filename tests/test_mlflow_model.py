"""The logged model: its signature, its environment, and MLflow's scoring server."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest
import requests
import yaml
from support import ROOT, TINY, cli, clip_set, mlflow_runs, tag_set, write_table
from test_mlflow_server import free_port, serving
from test_mlflow_store import sync

import bench
from bench.tracking.artifacts import local_path
from bench.tracking.environment import write_environment

PLUGIN_SOURCE = """
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))
import yaml

from served_helpers.base import Tiny


class Served(Tiny):
    name = "served"

    def encoder(self, frames):
        import served_lazy_helper

        return super().encoder(frames)
"""


def get_model_directories(workspace, experiment):
    client, runs = mlflow_runs(workspace, experiment)
    models = client.search_logged_models([runs[0].info.experiment_id])
    return [local_path(model.artifact_location) for model in models]


def encode_data_uri(path):
    return "data:audio/wav;base64," + base64.b64encode(path.read_bytes()).decode()


def load_model(model_directory, **model_config):
    import mlflow

    return mlflow.pyfunc.load_model(str(model_directory), model_config=model_config)


def assert_signature_matches(model, table):
    outputs = model.metadata.get_output_schema()
    assert outputs.input_names() == list(table.columns)
    for column in outputs.inputs:
        dtype = table[column.name].dtype
        assert dtype == ("str" if column.type.name == "string" else column.type.to_numpy())


def install_wheels(model_directory, target):
    wheels = list(model_directory.glob("wheels/*.whl"))
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-compile"]
    subprocess.run([*command, "--target", target, *wheels], check=True)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """Two runs of a plugin file with local helpers, whose sources are deleted after training."""
    root = tmp_path_factory.mktemp("served")
    (root / "source/served_helpers").mkdir(parents=True)
    shutil.copy(TINY, root / "source/served_helpers/base.py")
    (root / "source/served_lazy_helper.py").touch()
    (root / "source/plugin.py").write_text(PLUGIN_SOURCE)
    clip_set(root / "tones")
    options = ["--models", "served", "--plugin", "source/plugin.py", "--seeds", "0,1"]
    cli("run", "--dataset", "tones", *options, cwd=root)
    shutil.rmtree(root / "source")
    return root


@pytest.fixture
def model_directory(workspace):
    return get_model_directories(workspace, "tones")[0]


@pytest.fixture
def clips(workspace):
    return [workspace / "tones/low/low0_0.wav", workspace / "tones/high/high0_0.wav"]


def test_requirements_bundle_soundbench_and_pin_libraries(model_directory):
    lines = (model_directory / "requirements.txt").read_text().splitlines()
    (wheel,) = [line for line in lines if "soundbench" in line]
    assert wheel.startswith("./wheels/") and (model_directory / wheel).is_file()
    assert all(re.fullmatch(r"[\w-]+==[\w.]+", line) for line in lines if line != wheel)
    assert {f"mlflow=={version('mlflow')}", f"PyYAML=={version('pyyaml')}"} <= set(lines)
    environment = yaml.safe_load((model_directory / "python_env.yaml").read_text())
    assert environment["dependencies"] == ["-r requirements.txt"]
    assert yaml.safe_load((model_directory / "conda.yaml").read_text())["dependencies"][-1] == {"pip": lines}


def test_models_share_one_wheel_on_disk(workspace):
    first, second = (next(path.glob("wheels/*")) for path in get_model_directories(workspace, "tones"))
    assert first.samefile(second)


def test_predict_accepts_paths_and_inline_audio(model_directory, clips):
    model, paths = load_model(model_directory), list(map(str, clips))
    expected = model.predict(paths)
    assert expected["label"].tolist() == ["low", "high"] and expected["filename"].tolist() == paths
    assert_signature_matches(model, expected)
    for model_input in (clips, pd.Series(paths), pd.DataFrame({"path": paths, "note": 0})):
        assert model.predict(model_input).equals(expected)
    assert model.predict(paths[0])["label"].tolist() == ["low"]
    assert set(model.predict([str(clips[0].parent)])["label"]) == {"low"}
    inline = model.predict([encode_data_uri(clips[0]), clips[1].read_bytes()])
    assert inline.equals(expected.assign(filename=["input-0", "input-1"]))
    with pytest.raises(bench.InputError, match="Input 1: the data URI is not valid base64"):
        model.predict([paths[0], "data:audio/wav;base64,*"])


def test_rebuilt_store_keeps_the_plugin(workspace, tmp_path):
    shutil.copytree(workspace / "runs/tones", tmp_path / "runs/tones")
    sync(tmp_path)
    plugin_directory = get_model_directories(tmp_path, "tones")[0] / "plugin"
    assert {path.relative_to(plugin_directory).as_posix() for path in plugin_directory.rglob("*.py")} == {
        "plugin/plugin.py",
        "plugin/served_helpers/base.py",
        "plugin/served_lazy_helper.py",
    }


def test_scoring_server_runs_on_the_bundled_code(model_directory, clips, tmp_path, monkeypatch):
    """The environment has the test environment's libraries, and soundbench from the model's wheel alone."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    site_directory = Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path / "env"}))
    install_wheels(model_directory, site_directory)
    for directory in (Path(entry) for entry in sys.path if entry.endswith("-packages")):
        for path in directory.glob("*"):
            link = site_directory / path.name
            if "bench" not in path.name and path.suffix != ".pth" and not link.exists():
                link.symlink_to(path)
    python, port = tmp_path / "env/bin/python", free_port()
    (python.parent / "uvicorn").write_text(f"#!{python}\nfrom uvicorn.main import main\nmain()\n")
    (python.parent / "uvicorn").chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PATH", f"{python.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("BENCH_AUDIO_ROOT", str(clips[0].parent))
    location = subprocess.check_output([python, "-c", "import bench; print(bench.__file__)"], text=True)
    assert Path(location.strip()).is_relative_to(site_directory)

    command = [python, "-m", "mlflow", "models", "serve", "-m", model_directory, "--env-manager", "local"]
    with serving([*command, "--port", port], port):
        url = f"http://127.0.0.1:{port}/invocations"
        inputs = [encode_data_uri(clips[1]), clips[0].name]
        for payload in ({"inputs": inputs}, {"dataframe_records": [{"audio": value} for value in inputs]}):
            rows = requests.post(url, json=payload).json()["predictions"]
            assert [row["label"] for row in rows] == ["high", "low"] and rows[0]["filename"] == "input-0"
        for value, message in [
            (str(clips[1]), "file in BENCH_AUDIO_ROOT"),
            (f"../high/{clips[1].name}", "file in BENCH_AUDIO_ROOT"),
            ("data:audio/wav;base64,AAAA", "  input-0: unreadable"),
        ]:
            response = requests.post(url, json={"inputs": [value]})
            assert response.status_code == 400 and message in response.json()["message"]

        shutil.copy(clips[1], "door.wav")
        example = re.findall(r"```python\n(.*?)```", (ROOT / "docs/mlflow.md").read_text(), re.DOTALL)[1]
        output = subprocess.check_output(
            [sys.executable, "-c", example.replace("5001", str(port))], text=True
        )
        assert "'label': 'high'" in output


def test_scoring_server_rejects_paths_by_default(model_directory, clips, monkeypatch):
    from mlflow.exceptions import MlflowException
    from mlflow.pyfunc import scoring_server

    monkeypatch.setenv(scoring_server._SERVER_MODEL_PATH, str(model_directory))
    monkeypatch.delenv("BENCH_AUDIO_ROOT", raising=False)
    with pytest.raises(MlflowException, match="accepts paths only if BENCH_AUDIO_ROOT"):
        load_model(model_directory).predict([str(clips[0])])


def test_logging_a_model_does_not_import_torch(tmp_path):
    workspace = shutil.copytree(ROOT / "tests/stored/format1", tmp_path / "workspace")
    code = (
        "import pathlib, sys; from bench.records.workspace import Workspace\n"
        "from bench.tracking.tracker import Tracker\n"
        "tracker = Tracker(Workspace(pathlib.Path.cwd())); tracker.catch_up(); tracker.close()\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=workspace, check=True)
    assert (get_model_directories(workspace, "tones")[0] / "python_env.yaml").is_file()


def test_detector_signature_matches_predictions(tmp_path, clips):
    workspace = shutil.copytree(ROOT / "tests/stored/format1", tmp_path / "workspace")
    sync(workspace)
    model = load_model(*get_model_directories(workspace, "events"))
    assert_signature_matches(model, model.predict([encode_data_uri(path) for path in clips]))


def test_tagger_signature_matches_predictions(tmp_path, clips):
    rows = [(name, ",".join(tags)) for name, tags in tag_set(tmp_path / "tags").items()]
    table = write_table(tmp_path / "tags/tags.csv", "filename,labels", rows)
    bench.run(dataset=table, models="tiny", plugin=TINY, epochs=1, workspace=tmp_path)
    model = load_model(*get_model_directories(tmp_path, "tags"))
    assert_signature_matches(model, model.predict(clips))


def test_class_named_like_a_column_keeps_both_values(tmp_path, clips, monkeypatch):
    from mlflow.pyfunc import scoring_server

    (clip_set(tmp_path / "tones") / "low").rename(tmp_path / "tones/label")
    bench.run(dataset=tmp_path / "tones", models="tiny", plugin=TINY, epochs=1, workspace=tmp_path)
    (model_directory,) = get_model_directories(tmp_path, "tones")
    assert list(load_model(model_directory).predict(clips)) == ["filename", "label", "high", "label", "mid"]
    monkeypatch.setenv(scoring_server._SERVER_MODEL_PATH, str(model_directory))
    model = load_model(model_directory)
    assert_signature_matches(model, model.predict([encode_data_uri(clips[0])]))


def write_distribution(site_directory, name, metadata="", **metadata_files):
    metadata_directory = site_directory / f"{name}-1.0.dist-info"
    metadata_directory.mkdir(parents=True)
    (site_directory / name).mkdir()
    (site_directory / name / "__init__.py").write_text("raise ImportError('must not be imported')")
    (site_directory / name / "bands.json").write_text("[]")
    (metadata_directory / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n{metadata}")
    (metadata_directory / "RECORD").write_text(f"{name}/__init__.py,,\n{name}/bands.json,,\n")
    for filename, text in metadata_files.items():
        (metadata_directory / filename).write_text(text)


def test_plugin_package_and_its_local_dependency_are_bundled(tmp_path, monkeypatch):
    site_directory = tmp_path / "site"
    dependencies = ["soundbench", "acme_layers", "PyYAML>=5", "pytest; extra == 'dev'"]
    write_distribution(
        site_directory,
        "acme_models",
        "".join(f"Requires-Dist: {line}\n" for line in dependencies),
        **{"entry_points.txt": "[soundbench.models]\nacme = acme_models:Acme\n"},
    )
    origin = json.dumps({"url": site_directory.as_uri(), "dir_info": {"editable": True}})
    write_distribution(site_directory, "acme_layers", **{"direct_url.json": origin, "RECORD": "acme.pth,,\n"})
    monkeypatch.syspath_prepend(site_directory)
    write_environment(tmp_path / "model", "acme/small", [])
    lines = (tmp_path / "model/requirements.txt").read_text().splitlines()
    assert [line for line in lines if re.match("acme|soundbench|pytest", line)] == []
    assert f"PyYAML=={version('pyyaml')}" in lines
    install_wheels(tmp_path / "model", tmp_path / "installed")
    assert len(list(tmp_path.glob("installed/acme_*/bands.json"))) == 2
    with zipfile.ZipFile(next(tmp_path.glob("model/wheels/acme_models-*"))) as wheel:
        assert b"acme_models:Acme" in wheel.read("acme_models-1.0.dist-info/entry_points.txt")
