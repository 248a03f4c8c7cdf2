"""The boards that the repository publishes."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support import ROOT, ranked

import bench
from bench.runs.settings import Settings

BOARDS = ROOT / "leaderboards"


def test_the_pages_are_what_their_records_give(tmp_path):
    shutil.copytree(BOARDS, tmp_path / "leaderboards")
    bench.leaderboard(workspace=tmp_path, write=True)
    for page in BOARDS.glob("*.md"):
        assert (tmp_path / "leaderboards" / page.name).read_bytes() == page.read_bytes(), page.name


def test_no_audio_weights_or_stand_in_scores_are_published():
    kinds = {path.suffix or path.name for path in BOARDS.rglob("*") if path.is_file()}
    assert kinds == {".nojekyll", ".md", ".html", ".tex", ".json", ".csv", ".png", ".npz", ".toml"}
    for name in ("ags", "ags-clear", "desed"):
        assert {row["published"] for row in json.loads((BOARDS / f"{name}.json").read_text())} == {True}


def test_the_readme_repeats_the_board():
    rows = ranked(json.loads((BOARDS / "esc10.json").read_text()))
    scores = {
        (
            "\u2013".join(map(str, dict.fromkeys([row["rank"], row["rank_worst"]]))),
            row["model"],
            *(f"{row['metrics'][name]['mean']:.3f}" for name in ("accuracy", "map")),
        )
        for row in rows
    }
    quoted = re.findall(
        r"^\| ([\d\u2013]+) \| `(\S+)` .*?\| (0\.\d+) \| (0\.\d+) ", (ROOT / "README.md").read_text(), re.M
    )
    assert len(quoted) >= 7 and set(quoted) <= scores


@pytest.mark.parametrize(
    "path", sorted(BOARDS.glob("*/*.toml")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_an_experiment_file_is_valid_and_its_models_are_on_its_board(path):
    settings = Settings.gather(path, {})
    rows = ranked(json.loads(path.parent.with_suffix(".json").read_text()))
    assert Path(settings.dataset).stem == path.parent.name
    if rows:
        wanted = {
            (model, method) for model in settings.models for method in settings.method if model != "all"
        }
        assert wanted <= {(row["model"], row["method"]) for row in rows}


@pytest.mark.parametrize("name", ["experiment", "mobilenetv2-by-map", "fine-tuned"])
def test_the_esc10_experiment_files_name_the_published_runs(shared, name):
    planned = bench.run(BOARDS / "esc10" / f"{name}.toml", data_dir=shared / "data/esc10", dry_run=True)
    assert {row["run"] for row in planned} <= {path.name for path in (BOARDS / "esc10/records").iterdir()}
