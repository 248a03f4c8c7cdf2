import csv
import io
import os
import shutil
from collections import Counter, defaultdict

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from stand_ins import ags_stand_in
from support import cli, clip_set, write_table

import bench
from bench.data.labels.writing import split_table
from bench.data.splitting.stratify import cut
from bench.metrics import Events
from bench.plugins.registry import Registry
from bench.runs.pipeline import prepare
from bench.runs.settings import Settings
from bench.surveys.check import check_data

BY_RECORDING = r"^([a-z]+\d+)_"


def split(dataset, **settings):
    _, corpus, splits, *_ = prepare(Settings.gather(None, {"dataset": dataset, **settings}), Registry())
    return [list(csv.DictReader(io.StringIO(split_table(corpus, each)))) for each in splits]


def parts_by(rows, column):
    found = defaultdict(set)
    for row in rows:
        found[row[column]].add(row["part"])
    return found


def clip_events(labels):
    return Events(np.arange(len(labels)), labels, np.zeros(len(labels)), np.zeros(len(labels)))


@given(st.integers(0, 999), st.integers(2, 60), st.integers(1, 6), st.floats(0.05, 0.95))
def test_a_cut_keeps_groups_whole_and_every_class_in_training(seed, groups, classes, share):
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(groups), rng.integers(1, 8, groups))
    labels = rng.integers(classes, size=groups)[group]
    held = cut(group, [f"{seed} {clip}" for clip in range(len(group))], clip_events(labels), share)
    assert not set(group[held]) & set(group[~held])
    assert 0 < held.sum() < len(held)
    if len(set(labels)) < groups:
        assert set(labels[~held]) == set(labels)
        assert set(labels[held]) == {c for c in set(labels) if len(set(group[labels == c])) > 1}


@given(st.integers(0, 999), st.floats(0.1, 0.9))
def test_a_cut_keeps_each_class_near_the_ratio(seed, share):
    rng = np.random.default_rng(seed)
    group, labels = rng.integers(300, size=1000), rng.choice(4, 1000, p=[0.6, 0.2, 0.1, 0.1])
    held = cut(group, [f"{seed} {clip}" for clip in range(len(group))], clip_events(labels), share)
    np.testing.assert_allclose(np.bincount(labels[held]) / np.bincount(labels), share, atol=0.03)


@given(st.integers(0, 999), st.sampled_from([1, 4, 12]))
def test_one_more_clip_changes_few_test_clips(seed, largest):
    rng = np.random.default_rng(seed)
    group = rng.permutation(np.repeat(np.arange(3001), rng.integers(1, largest + 1, 3001))[:3001])
    labels, contents = rng.integers(10, size=3001)[group], [f"{seed} {clip}" for clip in range(3001)]
    before = cut(group[1:], contents[1:], clip_events(labels[1:]), 0.2)
    assert cut(group, contents, clip_events(labels), 0.2)[1:][before].mean() >= 0.95


def test_a_split_column_is_never_ignored(tmp_path):
    files = sorted(clip_set(tmp_path, takes=1).rglob("*.wav"))

    def table(*parts):
        rows = [[path.name, path.parent.name, parts[at % len(parts)]] for at, path in enumerate(files)]
        return write_table(tmp_path / "t.csv", "file,label,split", rows)

    with pytest.raises(bench.InputError, match="says train for every clip"):
        split(table("train"))
    assert len(split(table("train"), splits="8:2")[0]) == 24
    (rows,) = split(table("train", "train", "train", "val"))
    assert {row["filename"].split("/")[-1] for row in rows if row["part"] == "test"} == {
        p.name for p in files[3::4]
    }


def test_class_folders_that_differ_in_case_stay_apart(tmp_path):
    clip_set(tmp_path)
    (tmp_path / "low").rename(tmp_path / "Cm7")
    if (tmp_path / "CM7").exists():
        pytest.skip("this file system ignores case")
    (tmp_path / "mid").rename(tmp_path / "CM7")
    assert {row["label"] for row in split(tmp_path)[0]} == {"Cm7", "CM7", "high"}


def test_the_command_prints_a_grouped_split_that_its_seed_fixes(tmp_path):
    folder = clip_set(tmp_path / "tones", recordings=10)
    printed = cli("data", "split", "--dataset", folder, "--splits", "8:2", "--group-regex", BY_RECORDING)
    rows = list(csv.DictReader(io.StringIO(printed.stdout)))
    assert list(rows[0]) == ["filename", "label", "group", "part"]
    assert Counter(row["part"] for row in rows) == {"train": 42, "validation": 6, "test": 12}
    assert all(len(parts) == 1 for parts in parts_by(rows, "group").values())
    assert split(folder, splits="80:20", group_regex=BY_RECORDING) == [rows]
    assert split(folder, splits="8:2", group_regex=BY_RECORDING, split_seed=1) != [rows]


def test_the_same_audio_under_two_names_stays_together(tmp_path):
    folder = clip_set(tmp_path / "tones", takes=1)
    for path in list(folder.rglob("*.wav")):
        soundfile.write(path.with_name(f"copy of {path.stem}.flac"), *soundfile.read(path, dtype="int16"))
    for rows in split(folder, splits="8:2,5:5,folds"):
        part = {row["filename"]: row["part"] for row in rows}
        copies = [name for name in part if "copy" in name]
        assert len(copies) == 24
        assert all(part[name] == part[name.replace("copy of ", "").replace("flac", "wav")] for name in copies)
    assert len(check_data(Settings(dataset=str(folder)))["duplicates"]) == 24


def test_folds_validate_on_the_next_and_never_part_a_recording(tmp_path):
    folder = clip_set(tmp_path / "tones", recordings=6, takes=3)
    lines = [
        [path.name, path.parent.name, path.stem[:-2], int(path.stem[-3]) % 3 + 1]
        for path in sorted(folder.rglob("*.wav"))
    ]
    lines[0][3] = 2  # the rest of its recording is in fold 1
    (folder / "t.csv").write_text(
        "file,label,group,fold\n" + "\n".join(",".join(map(str, line)) for line in lines)
    )
    folds = split(folder / "t.csv")
    tested = [{row["filename"] for row in rows if row["part"] == "test"} for rows in folds]
    assert [len(names) for names in tested] == [18, 18, 18]
    assert {row["filename"] for row in folds[2] if row["part"] == "validation"} == tested[0]
    assert lines[0][0] in tested[0]
    assert split(folder / "t.csv", splits="fold2") == [folds[1]]


def test_small_sets_get_a_note_or_a_cause(tmp_path):
    folder = clip_set(tmp_path / "tones")
    (folder / "rare").mkdir()
    shutil.move(folder / "low/low0_0.wav", folder / "rare")
    assert parts_by(split(folder)[0], "label")["rare"] == {"train"}
    assert any(
        "absent from the test part" in note and "rare" in note
        for note in check_data(Settings(dataset=str(folder)))["notes"]
    )
    with pytest.raises(bench.InputError, match="in 1 groups"):
        split(folder, group_regex="wav")
    with pytest.raises(bench.InputError, match="does not match"):
        split(folder, group_regex="^low")
    with pytest.raises(bench.InputError, match="no official split"):
        split(folder, splits="official")


def test_bad_files_are_listed_at_once_or_skipped_openly(tmp_path):
    folder = clip_set(tmp_path / "tones")
    (folder / "low/empty.wav").touch()
    (folder / "mid/cut.wav").write_bytes((folder / "mid/mid0_0.wav").read_bytes()[:999])
    refusal = cli("run", "--dataset", folder, "--workspace", tmp_path, status=2).stderr
    assert "empty.wav: empty" in refusal and "cut.wav: truncated" in refusal
    assert not (tmp_path / "runs").exists()
    assert "cut.wav: truncated" in cli("data", "check", folder, status=2).stdout
    assert (
        "2 missing or unreadable files were skipped"
        in cli("data", "split", folder, "--skip-bad-files").stderr
    )


def test_ags_leaks_only_in_the_authors_splits(shared, tmp_path):
    ags_stand_in(shared, tmp_path, seconds=0.05)
    leaks = check_data(Settings(dataset="ags", data_dir=tmp_path))["leaks"]
    assert leaks["official"] == {"leaked": 478, "test": 660}
    assert leaks["8:2"]["leaked"] == 0 and abs(leaks["8:2"]["test"] - 659) < 10
    *ratios, authors = split("ags", data_dir=tmp_path, protocol="paper")
    assert Counter(row["part"] for row in authors) == {"train": 2633, "test": 660}
    pairs = [row | {"pair": row["filename"].rpartition("-")[0]} for row in ratios[0]]
    assert all(len(parts) == 1 for parts in parts_by(pairs, "pair").values())
    assert any(len(parts) == 2 for parts in parts_by(pairs, "group").values())


def test_a_table_is_printed_as_utf_8_in_any_locale(tmp_path):
    (clip_set(tmp_path) / "low").rename(tmp_path / "grün")
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert ",grün," in cli("data", "split", tmp_path, env=environment, encoding="utf-8").stdout
