"""The examples in the README and the manual."""

import ast
import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import onnx
import pytest
import typer
from reader_files import fill_cache, fill_workspace, write_new_recordings
from support import ROOT, cli, mlflow_runs, ranked
from typer.testing import CliRunner

import bench
from bench.cli import app

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEED_A_SERVER = {"ui", "--ray", "--tracking-uri"}  # test_cluster.py and test_mlflow_server.py start one


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("bench ")]
    return [shlex.split(line, comments=True)[1:] for line in lines]


RUN_HERE = [
    page
    for page in PAGES
    if page.name not in ("plugins.md", "walkthrough.md")  # each has a test of its own
    and any(not NEED_A_SERVER & set(words) for words in commands(page))
]


def anchors(page):
    """Those that GitHub gives to a page's headings."""
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.+)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    for words in commands(page):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert command.make_context("bench", words).params
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_to_headings_find_them(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", page.read_text())
    assert [link for link in links if link[1] not in anchors(page.parent / (link[0] or page.name))] == []


def defined_in(path):
    """A module's functions, and its methods as `Class.method`."""
    body = ast.parse(path.read_text()).body
    scopes = {"": body} | {f"{node.name}.": node.body for node in body if isinstance(node, ast.ClassDef)}
    return {
        prefix + node.name
        for prefix, nodes in scopes.items()
        for node in nodes
        if isinstance(node, ast.FunctionDef)
    }


def test_the_architecture_page_gives_every_stage_a_function_that_exists():
    text = (ROOT / "docs/architecture.md").read_text()
    rows = re.findall(r"^\|([\w ]+)\| `(bench/\S+)` \| `(\S+)` \|", text, re.MULTILINE)
    drawn = [stage.strip(" `\n") for stage in text.split("```")[1].split("->")]
    assert [stage.strip() for stage, _, _ in rows if stage.strip()] == drawn
    named = [(file, name) for _, file, name in rows]
    named += [(file, name) for name, file in re.findall(r"`(\w+)` in `(bench/\S+\.py)`", text)]
    assert [(file, name) for file, name in named if name not in defined_in(ROOT / file)] == []


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("downloaded")
    fill_cache(folder)
    return folder


@pytest.fixture
def workspace(cache, tmp_path, monkeypatch):
    folder = tmp_path / "clone"
    fill_workspace(folder, cache)
    (folder / "experiment.toml").write_text(blocks("docs/reference.md", "toml")[0])
    monkeypatch.setenv("BENCH_CACHE", str(cache))
    monkeypatch.chdir(folder)
    return folder


def invoke(*words):
    done = CliRunner().invoke(app, words, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def train_briefly(words):
    """Plan the grid as written; then train its first split and seed, small and from no download."""
    first = invoke(*words, "--dry-run").splitlines()[2].split()
    if "--dry-run" in words or words[1].startswith("leaderboards/"):
        return
    weights = [] if "--weights" in words else ["--weights", "none"]
    if "train,probe" in words:
        weights = ["--weights", "downloads/mobilenetv2.safetensors"]
    split = (
        []
        if "--eval-table" in words
        else ["--splits", next(word for word in first if re.fullmatch(r"fold\d|\d:\d|official", word))]
    )
    shutil.rmtree("leaderboards", ignore_errors=True)  # redrawing the published boards would take seconds
    printed = invoke(*words, *weights, *split, "--quick", "--epochs", "1", "--seeds", "0")
    assert first[1] in printed


@pytest.mark.parametrize("page", RUN_HERE, ids=lambda page: page.name)
def test_the_commands_of_a_page_run_in_order(page, workspace):
    for words in commands(page):
        if NEED_A_SERVER & set(words):
            continue
        words = [word.replace("yamnet", "mel-stats") for word in words]  # which downloads nothing
        if words[0] == "run":
            train_briefly(words)
        else:
            assert invoke(*words, *["--count", "20", "--seconds", "2"] * ("mix" in words))


def test_the_walkthrough_leads_from_recordings_to_a_model_that_needs_onnxruntime_alone(workspace):
    shutil.rmtree("leaderboards")
    write_new_recordings(workspace)
    printed = {}
    for words in commands("docs/walkthrough.md"):
        # YAMNet is a download, so another network with local weights takes its place.
        words = [word.replace("yamnet", "mobilenetv2") for word in words]
        weights = ["--weights", "downloads/mobilenetv2.safetensors"] * (words[0] == "run")
        printed[words[0]] = printed.get(words[0], "") + invoke(*words, *weights)

    rows = ranked(bench.leaderboard("kitchen"))
    assert {(row["model"], row["runs"]) for row in rows} == {("mobilenetv2", 5), ("mel-stats", 5)}
    assert "Thresholds for a precision of 0.9" in printed["inspect"]
    for name in ("leaderboards/kitchen.html", "leaderboards/kitchen.md", "mistakes.html", "morning.png"):
        assert (workspace / name).exists()
    metadata = {entry.key: entry.value for entry in onnx.load("kitchen.onnx").metadata_props}
    assert metadata["run"] == printed["fit"].split()[-1] and min(json.loads(metadata["thresholds"])) > 0

    (script,) = blocks("docs/walkthrough.md", "python")
    without = "import sys; sys.modules.update(dict.fromkeys(['bench', 'torch', 'onnx', 'soundfile']))\n"
    done = subprocess.run([sys.executable, "-c", without + script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    label, score = done.stdout.split()
    answers = csv.DictReader(printed["predict"].splitlines())
    expected = next(row for row in answers if row["filename"].endswith("door.wav"))
    assert label == expected["label"] and float(score) == pytest.approx(float(expected["low"]), abs=1e-3)


# Their plans follow from a hub's checkpoints, real labels or a timing. test_published.py has them.
NEED_REAL_FILES = re.compile(r"esc10/probes|equal-effort|nips4bplus|noise-of-life/trained")


def test_every_published_experiment_file_plans(workspace):
    invoke(*next(words for words in commands("docs/results.md") if "mix" in words), "--count", "20")
    sizes = {
        f"{path.parent.name}/{path.stem}": len(bench.run(path, dry_run=True))
        for path in workspace.glob("leaderboards/*/*.toml")
        if not NEED_REAL_FILES.search(path.as_posix())
    }
    assert sizes == {
        **{"esc10/experiment": 35, "esc10/mobilenetv2-by-map": 5, "esc10/fine-tuned": 5},
        **{"esc10-soundscapes/probe": 5, "noise-of-life/probes": 4},
        **{"ags/laptop": 3, "desed/laptop": 5},
        **{"esc10-soundscapes/crnn": 75, "esc10-soundscapes/mobilenetv2": 25},
        **{"ags/strict": 21, "ags/paper": 72, "ags-clear/strict": 21, "ags-clear/paper": 48},
        **{"desed/strict": 30, "desed/paper": 3},
    }


def test_the_example_plugins_run_from_a_file(tmp_path):
    (tmp_path / "mine.py").write_text("\n".join(blocks("docs/plugins.md", "python")))
    (command,) = commands("docs/plugins.md")
    cli(*command, cwd=tmp_path)
    assert {(row["model"], row["labels"]) for row in ranked(bench.leaderboard("beeps", tmp_path))} == {
        ("stack", "strong"),
        ("stack", "onsets"),
    }


def test_the_example_plugins_run_from_an_installed_package(tmp_path):
    package, site = tmp_path / "package", tmp_path / "site"
    package.mkdir()
    (package / "mine.py").write_text("\n".join(blocks("docs/plugins.md", "python")))
    (package / "pyproject.toml").write_text(
        '[project]\nname = "mine"\nversion = "2.0"\n' + blocks("docs/plugins.md", "toml")[0]
    )
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
    ]
    subprocess.run([*pip, "--target", site, package], check=True)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), *sys.path])}
    assert "stack" in cli("list", cwd=tmp_path, env=environment).stdout
    cli("run", "--models", "stack", "--dataset", "beeps", "--labels", "onsets", cwd=tmp_path, env=environment)
    assert [
        (row["model"], row["labels"], row["runs"]) for row in ranked(bench.leaderboard("beeps", tmp_path))
    ] == [("stack", "onsets", 1)]


def test_the_experiment_file_and_the_python_example_beside_published_boards(workspace):
    assert len(bench.run("experiment.toml", dry_run=True)) == 24
    names = {}
    exec(blocks("docs/reference.md", "python")[0], names)
    assert {row["model"] for row in names["rows"]} > {"crnn", "lstm"} and len(names["table"]) == 336
    assert names["gap"]["dataset"] == "demo"


def test_the_metrics_example():
    names = {}
    exec(blocks("docs/metrics.md", "python")[0], names)
    assert names["counts"].metrics()["event_f1_macro"] == 0.5
    assert names["counts"].by_class()["event_f1"].tolist() == [1, 0]


def test_the_mlflow_example(workspace):
    bench.run(dataset="kitchen", models="crnn", quick=True, epochs=1)
    shutil.copy("kitchen/low/rec0_low.wav", "door.wav")
    (run,) = mlflow_runs(workspace, "kitchen")[1]
    example = blocks("docs/mlflow.md", "python")[0].replace("MLFLOW_RUN_ID", run.info.run_id)
    done = subprocess.run([sys.executable, "-c", example], capture_output=True, text=True, check=True)
    assert "door.wav" in done.stdout
