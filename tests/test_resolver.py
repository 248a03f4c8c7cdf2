"""Name resolution and outdated rows, on records that are generated without training."""

import csv
import io
import json
import shutil
from itertools import count

import pytest
from made_up_records import add_run
from support import ranked

import bench
from bench import api
from bench.board.resolver import Resolver
from bench.board.state import STATE_FILE, State
from bench.board.versions import update_history
from bench.errors import InputError
from bench.files import write_text
from bench.records.workspace import Stored, Workspace
from bench.report import render

END_TIMES = count(1)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


def simulate_run(workspace, model="crnn", content="clips 1", flags="", split_version="", **options):
    """Store a run on `content` as `bench run` would, reusing it if it exists. Return its id."""
    existing = {run.record.id: run.record for run in workspace.records()}
    run = add_run(workspace, model, data=content + split_version + options.get("split", ""), **options)
    changes = {
        "data": run.record.data.model_copy(update={"content": content}),
        "command": f"{run.record.command} {flags}".strip(),
        "ended": next(END_TIMES),
    }
    planned = run.record.model_copy(update=changes)
    existing.get(planned.id, planned).write(run.folder)
    board_directory = workspace.boards / planned.spec.dataset
    records = [stored.record for stored in workspace.records(planned.spec.dataset)]
    state = update_history(State.read(board_directory), [planned], records)
    state = state.model_copy(update={"dataset": planned.spec.dataset})
    write_text(board_directory / STATE_FILE, state.model_dump_json())
    return planned.id


def simulate_fit(workspace, source_id):
    (source,) = (run.record for run in workspace.records() if run.record.id == source_id)
    split = source.spec.split.model_copy(update={"name": "all", "data": "all clips", "test": ""})
    spec = source.spec.model_copy(update={"fitted_from": source_id, "split": split})
    record = source.model_copy(update={"id": spec.run_id(), "spec": spec, "ended": next(END_TIMES)})
    record.write(workspace.run_folder(spec.dataset, record.id))
    return record.id


def resolve_ids(workspace, name):
    """Return the ids that `inspect` and `predict` resolve `name` to."""
    resolution = Resolver(workspace).resolve_name(name)
    return resolution.select_row().run.record.id, resolution.select_model_run().record.id


def list_outdated_ids(workspace):
    rows = ranked(bench.leaderboard(workspace=workspace.root))
    return {run_id for row in rows if row["outdated"] for run_id in row["run_ids"]}


@pytest.mark.parametrize("test_clips", ["", "changed"])
def test_a_name_follows_a_change_and_its_reversal(workspace, test_clips):
    first = simulate_run(workspace)
    first_fit = simulate_fit(workspace, first)
    assert resolve_ids(workspace, "crnn") == (first, first_fit)
    second = simulate_run(workspace, content="clips 2", test=test_clips)
    assert resolve_ids(workspace, "crnn") == (second, second)
    assert resolve_ids(workspace, "crnn@previous") == (first, first_fit)
    second_fit = simulate_fit(workspace, second)
    assert simulate_run(workspace) == first
    assert resolve_ids(workspace, "crnn:train") == (first, first_fit)
    assert resolve_ids(workspace, "crnn@previous") == (second, second_fit)
    third = simulate_run(workspace, content="clips 3", test=test_clips)
    assert (resolve_ids(workspace, "crnn")[0], resolve_ids(workspace, "crnn@previous")[0]) == (third, first)


def test_a_name_with_only_outdated_runs_is_refused_and_an_id_warns(workspace, capsys):
    outdated = simulate_run(workspace)
    simulate_run(workspace, "lstm", content="clips 2")
    simulate_run(workspace, dataset="other")
    with pytest.raises(InputError, match=f"only outdated runs on toy.*crnn@previous or {outdated}"):
        resolve_ids(workspace, "crnn")
    assert resolve_ids(workspace, outdated) == (outdated, outdated)
    assert f"{outdated} is outdated" in capsys.readouterr().err
    with pytest.raises(InputError, match="no run on an earlier version"):
        resolve_ids(workspace, "lstm@previous")


def test_a_failed_current_run_does_not_fall_back_to_an_outdated_one(workspace):
    simulate_run(workspace)
    simulate_run(workspace, content="clips 2", error="Out of memory.")
    with pytest.raises(InputError, match=r"no finished run\. Out of memory"):
        resolve_ids(workspace, "crnn")


def test_an_outdated_local_run_does_not_fall_back_to_a_published_board(workspace):
    simulate_run(workspace, dataset="published")
    (run,) = workspace.records()
    run.copy_to(workspace.copy_folder("published", run.record.id))
    shutil.rmtree(run.folder)
    local = simulate_run(workspace)
    assert resolve_ids(workspace, "crnn") == (local, local)
    simulate_run(workspace, "lstm", content="clips 2")
    with pytest.raises(InputError, match="only outdated runs on toy"):
        resolve_ids(workspace, "crnn")


def test_a_new_split_of_the_same_data_outdates_a_row_whose_name_still_resolves(workspace):
    old_crnn, old_lstm = simulate_run(workspace), simulate_run(workspace, "lstm")
    new_crnn = simulate_run(workspace, split_version="regrouped", test="regrouped")
    assert list_outdated_ids(workspace) == {old_crnn, old_lstm}
    assert resolve_ids(workspace, "crnn") == (new_crnn, new_crnn)
    assert resolve_ids(workspace, "lstm") == (old_lstm, old_lstm)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"content": "clips 1"}, {"content": "tags 2"}),
        ({"content": "clips+a 1", "flags": "--classes top:2"}, {"content": "clips+b 2"}),
        ({"content": "clips+eval 1", "flags": "--eval-table test.csv"}, {"split_version": "relabeled"}),
    ],
    ids=["task", "top classes", "evaluation table"],
)
def test_other_data_from_the_same_options_outdates_a_row(workspace, first, second):
    outdated = simulate_run(workspace, **first)
    simulate_run(workspace, "lstm", **first | second)
    assert list_outdated_ids(workspace) == {outdated}
    with pytest.raises(InputError, match="only outdated runs"):
        resolve_ids(workspace, "crnn")


@pytest.mark.parametrize(
    "options",
    [
        {"split": "7:3"},
        {"split_seed": 1, "split_version": "seed 1"},
        {"flags": "--groups none", "split_version": "ungrouped"},
        {"flags": "--task tags", "content": "tags 2"},
    ],
)
def test_other_options_on_unchanged_data_outdate_nothing(workspace, options):
    simulate_run(workspace)
    simulate_run(workspace, **options)
    assert not list_outdated_ids(workspace)


def test_a_name_follows_a_reverted_plugin(workspace):
    first, second = simulate_run(workspace), simulate_run(workspace, version="2")
    assert resolve_ids(workspace, "crnn") == (second, second)
    simulate_run(workspace)
    simulate_run(workspace, "lstm")
    assert resolve_ids(workspace, "crnn") == (first, first)


def test_a_board_state_without_versions_still_decides(workspace):
    first, _ = simulate_run(workspace), simulate_run(workspace, content="clips 2")
    write_text(workspace.boards / "toy" / STATE_FILE, json.dumps({"dataset": "toy", "current": ["clips 1"]}))
    assert resolve_ids(workspace, "crnn") == (first, first)


def test_a_name_means_the_result_of_the_latest_fit_command(workspace):
    sources = [simulate_run(workspace, changed={"epochs": n}, flags=f"--epochs {n}") for n in (1, 2)]
    first, second = (simulate_fit(workspace, source) for source in sources)
    assert Resolver(workspace).resolve_name("crnn").select_model_run().record.id == second
    workspace.set_latest_fit("toy", first)
    assert Resolver(workspace).resolve_name("crnn").select_model_run().record.id == first


def test_a_fit_outlives_its_source_run_until_the_data_changes(workspace):
    source = simulate_run(workspace)
    fit = simulate_fit(workspace, source)
    workspace.forget([source])
    assert Resolver(workspace).resolve_name("crnn").select_model_run().record.id == fit
    second = simulate_run(workspace, content="clips 2")
    assert resolve_ids(workspace, "crnn") == (second, second)


def test_an_outdated_row_is_marked_in_every_format_and_unranked(workspace):
    simulate_run(workspace, skill=0.95)
    simulate_run(workspace, skill=0.3, content="clips 2")
    boards = api.boards(None, workspace.root, None, (), write=False)
    rows = [(row["rank"], row["outdated"], row["settings"]) for row in ranked(boards[0].rows())]
    assert rows == [(1, False, {}), (None, True, {})]
    csv_rows = list(csv.DictReader(io.StringIO(render(boards, "csv"))))
    assert [(row["rank"], row["outdated"]) for row in csv_rows[:2]] == [("1", "false"), ("", "true")]
    for output_format in ("md", "text", "html", "latex", "latex-table"):
        text = " ".join(render(boards, output_format).split())
        assert "crnn (outdated)" in text and "Outdated: the data" in text, output_format


def test_forget_takes_a_name_only_if_it_matches_one_run(workspace):
    outdated = simulate_run(workspace)
    current = {simulate_run(workspace, content="clips 2", seed=seed) for seed in (0, 1)}
    for name, message in (("crnn", "matches 2 runs, so nothing was deleted"), (outdated[:-1], "Unknown")):
        with pytest.raises(InputError, match=message):
            api.forget([name], workspace.root)
    api.forget(["crnn@previous"], workspace.root)
    assert {run.record.id for run in workspace.records()} == current


def test_reading_a_corrupt_run_writes_nothing(workspace):
    def read_files():
        return {path: path.read_bytes() for path in workspace.root.rglob("*") if path.is_file()}

    run_id, _ = simulate_run(workspace), simulate_run(workspace, "lstm")
    run_directory = workspace.run_folder("toy", run_id)
    Stored.read(run_directory).copy_to(workspace.copy_folder("toy", run_id))
    (run_directory / "test.npz").write_bytes(b"corrupt")
    expected = read_files()
    assert bench.inspect("crnn", workspace.root)["run"] == run_id
    assert bench.compare("crnn", "lstm", workspace=workspace.root)["common"] is None
    assert len(ranked(bench.leaderboard(workspace=workspace.root))) == 2
    assert read_files() == expected
