"""Clips keep their side when a data set changes."""

import csv
import io
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TINY, cli, ranked, write_table
from test_group_rules import generate_names
from test_recordings import prepared, save, take
from test_splits import clip_events

import bench
from bench.data.splitting.stratify import cut


@pytest.fixture
def rows(tmp_path):
    """Rows of file, label and recording: 30 recordings of three takes, in order of take."""
    rows = [[name, f"c{index % 30 % 3}", index % 30] for index, name in enumerate(generate_names(90))]
    for index, (name, _, recording) in enumerate(rows):
        save(tmp_path / name, take(recording, index))
    return rows


def draw_parts(directory, rows, header="file,label", **settings):
    """Split `rows` as a command does, and return each file's part in every split."""
    table = write_table(directory / "t.csv", header, [row[: header.count(",") + 1] for row in rows])
    _, corpus, splits, _, history = prepared(table, **settings)
    history.save()
    parts = {name: [] for name in corpus.clips["filename"]}
    for split in splits:
        for part, clips in split.parts.items():
            for name in corpus.clips["filename"].iloc[clips]:
                parts[name].append(part)
    return parts


@given(st.integers(0, 999), st.floats(0.1, 0.5))
def test_a_cut_keeps_previous_sides_and_balances_with_new_groups(seed, fraction):
    rng = np.random.default_rng(seed)
    groups, contents = rng.integers(200, size=600), [f"{seed} {clip}" for clip in range(600)]
    is_old = (groups < 60) & (rng.random(600) < 0.8)
    was_held = (rng.random(200) < fraction)[groups]
    held = cut(
        groups,
        contents,
        clip_events(rng.integers(4, size=600)),
        fraction,
        (is_old & was_held, is_old & ~was_held),
    )
    assert (held == was_held)[is_old].all()
    assert not set(groups[held]) & set(groups[~held])
    assert held.mean() == pytest.approx(fraction, abs=0.03)


@pytest.mark.parametrize("settings", [{}, {"splits": "folds"}, {"splits": "7:3,5:5"}, {"groups": "none"}])
def test_adding_removing_and_relabelling_moves_no_clip(tmp_path, rows, settings):
    first = draw_parts(tmp_path, rows[:15] + rows[30:45], **settings)
    grown = draw_parts(tmp_path, rows, **settings)
    assert {name: grown[name] for name in first} == first
    relabelled = [[name, "c0" if index % 7 == 0 else label] for index, (name, label, _) in enumerate(rows)]
    assert draw_parts(tmp_path, relabelled, **settings) == grown
    assert draw_parts(tmp_path, rows[:15] + rows[30:45], **settings) == first
    assert draw_parts(tmp_path, rows, **settings) == grown
    if "groups" not in settings:
        assert all(grown[name] == grown[rows[recording][0]] for name, _, recording in rows)


def test_a_clip_that_proves_a_leak_moves_only_the_clips_that_it_joins(tmp_path, rows):
    before = draw_parts(tmp_path, rows[:30])
    joined = [next(row for row in rows if before[row[0]] == [part]) for part in ("train", "test")]
    save(tmp_path / "both.wav", np.concatenate([take(row[2], row[2]) for row in joined]))
    after = draw_parts(tmp_path, [*rows[:30], ["both.wav", "c0"]])
    assert after["both.wav"] == after[joined[0][0]] == after[joined[1][0]]
    assert {name for name in before if after[name] != before[name]} <= {row[0] for row in joined}


@pytest.mark.parametrize("column", ["group", "speaker"])
def test_a_new_column_regroups_the_clips_without_chaining_the_stored_groups(tmp_path, rows, column):
    draw_parts(tmp_path, rows)
    crossed = [[name, label, index // 3] for index, (name, label, _) in enumerate(rows)]
    parts = draw_parts(tmp_path, crossed, f"file,label,{column}")
    assert all(parts[name] == parts[crossed[3 * source][0]] for name, _, source in crossed)
    assert 12 <= list(parts.values()).count(["test"]) <= 24


def test_a_copy_of_the_board_reproduces_the_split(tmp_path, rows):
    draw_parts(tmp_path, rows[:20], workspace=tmp_path / "author")
    table = write_table(tmp_path / "t.csv", "file,label", [row[:2] for row in rows])
    settings = {"dataset": table, "models": "tiny", "plugin": TINY, "epochs": 1}
    (row,) = ranked(bench.run(workspace=tmp_path / "author", **settings))
    shutil.copytree(tmp_path / "author/leaderboards", tmp_path / "reader/leaderboards")
    reader, stranger = (
        bench.run(workspace=tmp_path / name, dry_run=True, **settings) for name in ("reader", "new")
    )
    assert row["run_ids"] == [reader[0]["run"]] != [stranger[0]["run"]]
    assert not (tmp_path / "new").exists()


def test_the_split_command_records_its_split_and_refuses_a_damaged_record(tmp_path, rows):
    def read_parts(row_count):
        table = write_table(tmp_path / "t.csv", "file,label", [row[:2] for row in rows[:row_count]])
        printed = cli("data", "split", table, cwd=tmp_path).stdout
        return {(row["filename"], row["part"]) for row in csv.DictReader(io.StringIO(printed))}

    assert read_parts(20) < read_parts(90)
    (tmp_path / "leaderboards/t/splits.csv").write_text("<<<<<<< HEAD\nsound,group\n")
    with pytest.raises(bench.InputError, match=r"splits\.csv is damaged"):
        prepared(tmp_path / "t.csv", workspace=tmp_path)


def test_the_groups_of_a_removed_column_are_not_kept(tmp_path, rows):
    draw_parts(tmp_path, [[name, label, r // 6] for name, label, r in rows], "file,label,site")
    draw_parts(tmp_path, rows)
    assert prepared(tmp_path / "t.csv").corpus.clips["likely"].nunique() == 30


def test_a_label_change_outdates_the_rows_of_other_class_selections(tmp_path, rows):
    def run_probe(labelled, **settings):
        table = write_table(tmp_path / "t.csv", "file,label", [row[:2] for row in labelled])
        board = bench.run(dataset=table, models="mel-stats", workspace=tmp_path, **settings)
        return sorted(row["outdated"] for row in ranked(board))

    run_probe(rows, classes="c0,c1")
    assert run_probe(rows) == [False, False]
    swapped = [[name, {"c0": "c1", "c1": "c0"}.get(label, label)] for name, label, _ in rows]
    assert run_probe(swapped) == [False, True, True]
    assert run_probe(rows) == [False, False, True]
