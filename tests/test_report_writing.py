"""What `publish` leaves in leaderboards/."""

import json
import shutil
import subprocess
import sys

import pytest
from made_up_records import add_run

from bench.errors import InputError
from bench.plugins.dataset import Card, Published
from bench.records.workspace import Workspace
from bench.report import render, write_board, writing
from bench.report.plots.canvas import SOFTWARE


@pytest.fixture
def space(tmp_path):
    workspace = Workspace(tmp_path / "ours")
    add_run(workspace, "crnn", 0.7)
    add_run(workspace, "lstm", 0.3)
    return workspace


@pytest.fixture
def drawn(monkeypatch):
    """The names of the plots that get drawn, with the slow drawing left out."""
    names = []
    monkeypatch.setattr(
        writing, "draw", lambda picture: names.append(picture.name) or f"Software\0{SOFTWARE}".encode()
    )
    return names


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def models(space):
    return {
        row["model"] for row in json.loads((space.boards / "toy.json").read_text()) if not row["reference"]
    }


def test_a_fresh_clone_rebuilds_every_file_byte_for_byte(space, tmp_path):
    add_run(space, "panns", error="No weights.")
    board = write_board(space, "toy", rank_by="accuracy")
    clone = Workspace(tmp_path / "clone")
    shutil.copytree(space.boards, clone.boards, ignore=shutil.ignore_patterns("toy.*", "*.png", "README.md"))
    write_board(clone, "toy")
    assert contents(clone.boards) == contents(space.boards)
    assert (space.boards / "toy.md").read_text() == render([board], "md")
    assert not any(str(tmp_path).encode() in content for content in contents(space.boards).values())


def test_a_rerun_writes_nothing_and_loads_no_heavy_library(space, drawn):
    write_board(space, "toy")
    times = {path: path.stat().st_mtime_ns for path in space.boards.rglob("*")}
    script = (
        "import sys, pathlib; from bench.report import write_board;"
        "from bench.records.workspace import Workspace;"
        "write_board(Workspace(pathlib.Path(sys.argv[1])), 'toy');"
        "print([name for name in ('torch', 'pandas', 'sklearn', 'matplotlib') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script, space.root], text=True) == "[]\n"
    assert {path: path.stat().st_mtime_ns for path in space.boards.rglob("*")} == times


def test_a_new_run_adds_a_row_and_redraws_only_what_changed(space, drawn):
    write_board(space, "toy")
    shutil.rmtree(space.runs)
    drawn.clear()
    add_run(space, "worst", 0.0)
    write_board(space, "toy")
    assert models(space) == {"crnn", "lstm", "worst"}
    assert sorted(drawn) == ["cost.png", "scores-strict-8-2.png"]


def test_stale_plots_go_and_other_files_stay(space, drawn):
    write_board(space, "toy")
    folder = space.boards / "toy"
    for name in ("experiment.toml", "mine.png"):
        (folder / name).write_text("mine")
    for run in [*space.run_folders(), *space.copy_folders()]:
        if run.name.startswith("lstm"):
            shutil.rmtree(run)
    write_board(space, "toy")
    kept = {
        "board.json",
        "records",
        "experiment.toml",
        "mine.png",
        "confusion-1.png",
        "scores-strict-8-2.png",
    }
    assert {path.name for path in folder.iterdir()} == kept


def test_a_teams_board_keeps_the_small_part_of_everyones_runs(space, tmp_path, drawn):
    theirs = Workspace(tmp_path / "theirs")
    run = add_run(theirs, "ast")
    (run.folder / "weights.safetensors").write_text("large")
    add_run(theirs, "crnn", 0.7)
    board = write_board(space, "toy", others=[theirs])
    assert [row["runs"] for row in board.rows() if not row["reference"]] == [1, 1, 1]
    kept = space.copy_folder("toy", run.record.id)
    assert sorted(path.name for path in kept.iterdir()) == ["record.json", "test.npz"]
    write_board(space, "toy")
    assert models(space) == {"crnn", "lstm", "ast"}


def test_a_run_that_now_finishes_replaces_its_published_failure(space, drawn):
    add_run(space, "panns", error="No weights.")
    write_board(space, "toy")
    add_run(space, "panns")
    write_board(space, "toy")
    shutil.rmtree(space.runs)
    assert all(not row.get("failed") for row in write_board(space, "toy").rows())


def test_the_metric_is_remembered_and_a_bad_one_changes_nothing(space, drawn):
    write_board(space, "toy", rank_by="accuracy")
    before = contents(space.boards)
    with pytest.raises(InputError, match="Unknown metric"):
        write_board(space, "toy", rank_by="acuracy")
    assert contents(space.boards) == before
    assert write_board(space, "toy").tables[0].rank_by == "accuracy"
    assert write_board(space, "toy", rank_by="map").tables[0].rank_by == "map"


def test_the_index_lists_every_board_and_a_card_is_remembered(space, drawn):
    figure = Published(model="lstm", metrics={"accuracy": 0.289}, split="5:5", where="Table 5")
    write_board(space, "my set", card=Card(title="Theirs", published=(figure,)))
    write_board(space, "toy")
    before = contents(space.boards)
    index = (space.boards / "README.md").read_text()
    assert "| [my set](my-set.md) |  |  | Theirs | published figures alone |" in index
    assert "[toy](toy.md)" in index
    write_board(space, "my-set")
    assert contents(space.boards) == before


def test_someone_elses_readme_is_left_alone(space, drawn):
    space.boards.mkdir()
    (space.boards / "README.md").write_text("Ours")
    write_board(space, "toy")
    assert (space.boards / "README.md").read_text() == "Ours"
    assert "[toy](toy.md)" in (space.boards / "index.md").read_text()


def test_a_board_of_failures_alone_is_published(tmp_path):
    space = Workspace(tmp_path)
    add_run(space, error="Out of memory.")
    write_board(space, "toy")
    assert "Out of memory." in (space.boards / "toy.html").read_text()


def test_a_page_lists_the_experiment_files_beside_it(tmp_path):
    (tmp_path / "leaderboards/ags").mkdir(parents=True)
    (tmp_path / "leaderboards/ags/my grid.toml").touch()
    write_board(Workspace(tmp_path), "ags", card=Card(title="AGS"))
    assert "bench run 'leaderboards/ags/my grid.toml'" in (tmp_path / "leaderboards/ags.md").read_text()
