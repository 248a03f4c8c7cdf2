import csv
import io
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from scipy.signal import fftconvolve
from support import RATE, TINY, cli, ranked, records, write_table

import bench
from bench.plugins.registry import Registry
from bench.runs.facts import leaked
from bench.runs.pipeline import prepare
from bench.runs.settings import Settings
from bench.surveys.check import check_data, check_text


def take(recording, number, seconds=0.8):
    """Noise in a room of the recording's own."""
    room = np.random.default_rng(recording).standard_normal(400) * np.exp(-np.arange(400) / 100)
    samples = fftconvolve(
        np.random.default_rng([recording, number]).standard_normal(int(seconds * RATE)), room
    )
    return 0.5 * samples / abs(samples).max()


def save(path, samples, rate=RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate)
    return path


def takes(folder, name, recordings=24, each=4, classes=2):
    """Labels that say nothing about the sound. Returns each file's true recording."""
    truth = {}
    for recording in range(recordings):
        for number in range(each):
            file = name.format(
                label=f"c{recording % classes}", r=recording, t="abcdefgh"[number], n=len(truth)
            )
            save(folder / file, take(recording, number))
            truth[file] = recording
    return truth


def prepared(dataset, **settings):
    return prepare(Settings.gather(None, {"dataset": dataset, **settings}), Registry())


def groups_of(corpus):
    return sorted(sorted(names) for _, names in corpus.clips.groupby("likely")["filename"])


def true_groups(truth):
    groups = defaultdict(list)
    for name, recording in truth.items():
        groups[recording].append(name)
    return sorted(map(sorted, groups.values()))


@pytest.mark.parametrize(
    ("name", "grouping"),
    [
        ("{label}/rec{r}_{t}.wav", "names"),
        ("{label}/day {r}/{t}.wav", "names"),
        ("{label}/{n}-x{r}y-{t}.wav", "names"),
        ("{label}/Visit{r} ({n}).wav", "names"),
        ("{label}/{label}_{n:03}.wav", "sound"),
    ],
)
def test_takes_are_found(tmp_path, name, grouping):
    truth = takes(tmp_path, name.replace("{n:03}", "{n:03}{t}") if grouping == "sound" else name, each=3)
    if grouping == "sound":  # numbers that say nothing
        order = np.random.default_rng(0).permutation(len(truth))
        renamed = {old: f"{old[:6]}{number:03}.wav" for old, number in zip(truth, order, strict=True)}
        truth = {new: truth[old] for old, new in renamed.items() if (tmp_path / old).rename(tmp_path / new)}
    corpus = prepared(tmp_path).corpus
    assert (corpus.grouping, groups_of(corpus)) == (grouping, true_groups(truth))


def test_a_speaker_is_one_group_across_classes(tmp_path):
    for speaker, name in enumerate(["ana", "bo", "cy", "di", "ed", "flo"]):
        for number in range(12):
            save(tmp_path / f"word{number % 3}/{number % 3}_{name}_{number}.wav", take(speaker, number))
    assert [
        len({file.split("_")[1] for file in group}) for group in groups_of(prepared(tmp_path).corpus)
    ] == [1] * 6


def test_numbered_clips_of_unrelated_sounds_stay_apart(tmp_path):
    for number in range(80):
        label = ["dog", "cat"][number % 2]
        save(tmp_path / label / f"{label}_{number // 10}_{number:03}.wav", take(number, 0))
    found = check_data(Settings(dataset=str(tmp_path)))
    assert (found["grouping"], found["groups"] > 70) == ("sound", True)
    assert "Leaks: unknown" in check_text(found)


@pytest.mark.parametrize("header", ["Speaker ID", "batch"])
def test_a_column_that_tells_the_source_is_used_and_one_that_does_not_is_not(tmp_path, header):
    truth = takes(tmp_path, "{n}.wav")
    rows = [[name, f"c{r % 2}", "xyz"[number % 3], f"s{r}"] for number, (name, r) in enumerate(truth.items())]
    corpus = prepared(write_table(tmp_path / "t.csv", f"file,label,mood,{header}", rows)).corpus
    assert (corpus.grouping, groups_of(corpus)) == ("column", true_groups(truth))
    assert f"the column {header}," in corpus.notes[0]


def test_the_board_is_at_chance_where_labels_say_nothing(tmp_path):
    takes(tmp_path / "takes", "{label}/rec{r}_{t}.wav", recordings=40, each=6, classes=4)
    common = ["run", "--dataset", "takes", "--models", "tiny", "--plugin", TINY, "--splits", "5:5"]
    assert "From the file names, the 240 clips seem to be 40 recordings" in cli(*common, cwd=tmp_path).stderr
    cli(*common, "--groups", "none", "--seeds", "0,1", cwd=tmp_path)
    found, ungrouped = ranked(bench.leaderboard("takes", tmp_path))
    assert (found["grouping"], found["leaked"], ungrouped["grouping"], ungrouped["leaked"]) == (
        "names",
        0,
        "none",
        None,
    )
    assert found["metrics"]["accuracy"]["mean"] < min(0.35, ungrouped["metrics"]["accuracy"]["mean"])
    assert f"{found['metrics']['map']['mean']:.3f}" in (tmp_path / "leaderboards/README.md").read_text()
    assert "20 recordings (guessed from the names)" in (tmp_path / "leaderboards/takes.md").read_text()
    assert "Leaks: unknown" in cli("data", "check", "takes", "--groups", "none", cwd=tmp_path).stdout
    assert "unknown" in cli("data", "split", "takes", "--groups", "none", cwd=tmp_path).stderr


@pytest.mark.parametrize("column", ["split", "fold"])
def test_a_given_split_is_reported_on_and_never_changed(tmp_path, column):
    truth = takes(tmp_path, "rec{r}_{t}.wav", each=3)
    given = {"split": {"a": "train", "b": "train", "c": "test"}, "fold": {"a": 2, "b": 3, "c": 1}}[column]
    rows = [[name, f"c{r % 2}", given[name[-5]]] for name, r in truth.items()]
    _, corpus, (split, *_), *_ = prepared(write_table(tmp_path / "t.csv", f"file,label,{column}", rows))
    assert {name[-5] for name in corpus.clips["filename"].iloc[split.test]} == {"c"}
    assert len(split.test) == leaked(corpus, split) == 24


def test_a_leak_shows_everywhere(tmp_path):
    truth = takes(tmp_path / "24", "rec{r}_{t}.wav", each=3)
    rows = [[name, f"c{r % 2}", r, "test" if name[-5] == "c" else "train"] for name, r in truth.items()]
    rows += [[f"gone{number}.wav", "c0", 0, "train"] for number in range(24)]  # a note with the same digits
    table = write_table(tmp_path / "24/t.csv", "file,label,group,split", rows)
    done = cli(
        "run", "--dataset", table, "--models", "tiny", "--plugin", TINY, "--skip-bad-files", cwd=tmp_path
    )
    for text in (done.stderr, done.stdout, (tmp_path / "leaderboards/t.md").read_text()):
        assert "Leak: 24 of 24 test clips share" in text
    assert "24 test clips leak" in (tmp_path / "leaderboards/README.md").read_text()
    assert next(csv.DictReader(io.StringIO((tmp_path / "leaderboards/t.csv").read_text())))["leaked"] == "24"


COPIES = {
    "quiet.wav": lambda samples: (samples * 0.1, RATE),
    "resampled.flac": lambda samples: (soxr.resample(samples, RATE, 22050), 22050),
    "coded.mp3": lambda samples: (soxr.resample(samples, RATE, 44100), 44100),
    "cut.wav": lambda samples: (np.r_[samples[4321:], take(999, len(samples[samples > 0]))], RATE),
}


@pytest.mark.parametrize("settings", [{"groups": "none"}, {"group_regex": ".*"}, {"splits": "folds"}])
def test_copies_stay_together(tmp_path, settings):
    for number in range(16):
        samples, kind = take(number, 0, seconds=1.5), list(COPIES)[number // 4]
        save(tmp_path / f"c{number % 2}/{number}.wav", samples)
        save(tmp_path / f"c{number % 2}/{100 + number}{kind}", *COPIES[kind](samples))
    _, corpus, splits, *_ = prepared(tmp_path, **settings)
    numbers = corpus.clips["filename"].str.extract(r"/(\d+)")[0].astype(int) % 100
    assert (
        corpus.clips["certain"].nunique()
        == len(set(zip(numbers, corpus.clips["certain"], strict=True)))
        == 16
    )
    assert all(not set(numbers[split.test]) & set(numbers[split.train]) for split in splits)


def test_one_sound_under_two_labels_is_a_conflict(tmp_path):
    takes(tmp_path, "{label}/{n}.wav", each=1)
    save(tmp_path / "c1/again.mp3", take(0, 0) * 0.3)
    assert (
        "Conflict, one sound under different labels: c0/0.wav (c0) = c1/again.mp3 (c1)."
        in cli("data", "check", tmp_path).stdout
    )


@pytest.mark.parametrize("grouped", ["both", "main"])
def test_an_evaluation_table_shares_the_groups(tmp_path, grouped):
    rows = [[name, f"c{r % 2}", f"g{r}"] for name, r in takes(tmp_path, "{n}.wav", each=2).items()]
    tested = [[name, label.upper(), group] for name, label, group in rows[:16:2]]
    main = write_table(
        tmp_path / "main.csv", "file,label,who", rows if grouped == "main" else rows[1:16:2] + rows[16:]
    )
    held = write_table(
        tmp_path / "eval.csv", "file,label," + ("who" if grouped == "both" else "remark"), tested
    )
    _, corpus, (split,), *_ = prepared(main, eval_table=held, group_column="who")
    assert (corpus.classes, corpus.grouping) == (("c0", "c1"), "given")
    assert set(corpus.clips["filename"].iloc[split.train]) == {name for name, *_ in rows[16:]}
    with pytest.raises(bench.InputError, match="no column 'whom'"):
        prepared(main, eval_table=held, group_column="whom")


def test_weights_that_trained_on_the_test_clips_are_not_ranked(tmp_path):
    takes(tmp_path / "takes", "{label}/rec{r}_{t}.wav")
    common = {
        "dataset": tmp_path / "takes",
        "models": "tiny",
        "plugin": TINY,
        "workspace": tmp_path,
        "epochs": 1,
    }
    bench.run(**common)
    moved = shutil.copy(next(tmp_path.glob("runs/*/*/weights.safetensors")), tmp_path / "start.safetensors")
    bench.run(**common, set={"tiny": {"weights": str(moved)}})
    rows = bench.run(**common, set={"tiny": {"weights": str(moved)}}, split_seed=1)
    same, other = (row for row in ranked(rows) if row["weights"] == "local")
    assert (same["seen"], same["rank"], other["rank"]) == (0, 1, None)
    assert other["seen"] == max(record["seen"] for record in records(tmp_path).values()) > 0
    assert "is not ranked" in (tmp_path / "leaderboards/takes.md").read_text()


def test_two_sets_of_one_name_have_a_board_each_and_a_changed_one_keeps_its_own(tmp_path):
    def run(folder, **settings):
        common = {"models": "tiny", "plugin": TINY, "workspace": tmp_path, "epochs": 1}
        return ranked(bench.run(dataset=tmp_path / folder, **common, **settings))

    takes(tmp_path / "A/clips", "{label}/{n}.wav", each=1)
    for number in range(24):
        save(tmp_path / f"B/clips/c{number % 2}/{number}.wav", take(100 + number, 0))
    (first,), (second,) = run("A/clips", seeds=[0, 1]), run("B/clips")
    assert (first["dataset"], second["dataset"]) == ("clips", "clips-B")
    assert ranked(bench.leaderboard(tmp_path / "B/clips", tmp_path)) == [second]
    (tmp_path / "A").rename(tmp_path / "moved")
    for number in range(6):
        save(tmp_path / f"moved/clips/c0/new{number}.wav", take(200 + number, 0))
    now, before = run("moved/clips")
    assert (now["outdated"], before["outdated"], before["run_ids"]) == (False, True, first["run_ids"])


def test_esc10_by_its_names_and_by_its_sound(shared, tmp_path):
    def source(name):
        return Path(name).name.split("-")[1]

    _, corpus, splits, *_ = prepared(shared / "data/esc10", splits="8:2,folds")
    sources = corpus.clips["filename"].map(source)
    assert all(not set(sources[split.test]) & set(sources[split.train]) for split in splits)

    files, truth = sorted((shared / "data/esc10").rglob("*.ogg")), {}
    for path, number in zip(files, np.random.default_rng(0).permutation(400), strict=True):
        (tmp_path / path.parent.name).mkdir(exist_ok=True)
        shutil.copy(path, tmp_path / path.parent.name / f"{number}.ogg")
        truth[f"{path.parent.name}/{number}.ogg"] = source(path)
    clips = prepared(tmp_path).corpus.clips
    found, true = clips["likely"].to_numpy(), clips["filename"].map(truth).to_numpy()
    assert len(set(found)) >= 0.7 * len(set(true))
    assert (found[:, None] == found)[np.triu(true[:, None] == true, 1)].mean() > 0.5


def test_the_identifier_of_a_scene_table(shared):
    clips = prepared(shared / "cases/scene-identifier").corpus.clips
    assert clips["likely"].nunique() == 8
