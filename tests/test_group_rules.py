"""Which evidence joins clips, and what happens where it cannot be right."""

import numpy as np
import pytest
import soundfile
import soxr
from support import RATE, TINY, write_table
from test_recordings import groups_of, prepared, save, take, takes, true_groups

import bench
from bench.runs.exposure import find_trained_clips
from bench.runs.facts import leaked


def generate_names(count, seed=0):
    letters = np.random.default_rng(seed).choice(list("abcdefghijklmnopqrstuvwxyz"), (count, 10))
    return ["".join(row) + ".wav" for row in letters]


def write_recordings(directory, sizes, get_label):
    """Write `sizes[r]` takes of each recording under random names. Return rows of file, label, recording."""
    pairs = [(recording, number) for recording, size in enumerate(sizes) for number in range(size)]
    rows = []
    for name, (recording, number) in zip(generate_names(len(pairs)), pairs, strict=True):
        save(directory / name, take(recording, number))
        rows.append([name, get_label(recording, number), recording])
    return rows


def write_labels(directory, rows):
    return write_table(directory / "t.csv", "file,label", [row[:2] for row in rows])


@pytest.mark.parametrize(
    ("sizes", "get_label"),
    [
        ([15] * 8, lambda recording, _: f"c{recording % 2}"),
        ([20] * 4, lambda recording, _: f"c{recording % 2}"),
        ([30, 25, 5, 5, 4, 4, 1, 1], lambda recording, _: f"c{recording % 2}"),
        ([12] * 6, lambda _, number: f"c{number % 3}"),
    ],
    ids=["a quarter of a class", "half of a class", "most of a class", "across classes"],
)
def test_a_large_recording_is_one_group(tmp_path, sizes, get_label):
    rows = write_recordings(tmp_path, sizes, get_label)
    corpus = prepared(write_labels(tmp_path, rows)).corpus
    assert groups_of(corpus) == true_groups({name: recording for name, _, recording in rows})


def test_a_class_that_sounds_like_one_recording_is_divided_and_named(tmp_path):
    rows = write_recordings(tmp_path, [20] + [2] * 20, lambda recording, _: "door" if recording else "hum")
    _, corpus, (split,), *_ = prepared(write_labels(tmp_path, rows))
    assert set(corpus.clips["label"].iloc[split.test]) == {"door", "hum"}
    assert leaked(corpus, split) is None
    assert any("most of a class: hum." in note and "--group-column" in note for note in corpus.notes)


@pytest.mark.parametrize("header", ["speaker,take", "take,speaker", "Session ID,index"])
def test_a_counter_column_does_not_displace_the_source_column(tmp_path, header):
    rows = write_recordings(tmp_path, [10] * 12, lambda recording, _: f"c{recording % 2}")
    step = -1 if header.startswith("take") else 1
    cells = [[name, label, *[f"s{r}", index % 10][::step]] for index, (name, label, r) in enumerate(rows)]
    corpus = prepared(write_table(tmp_path / "t.csv", f"file,label,{header}", cells)).corpus
    assert groups_of(corpus) == true_groups({name: recording for name, _, recording in rows})


@pytest.mark.parametrize(
    ("header", "get_cells"),
    [
        ("speaker,site", lambda recording, index: [recording, index % 4]),
        ("site,remark", lambda recording, _: [min(recording, 3), ""]),
        ("speaker,remark", lambda recording, _: [recording % 4, ""]),
        ("speaker,remark", lambda recording, _: [recording % 2, ""]),
    ],
    ids=["crossed columns", "most of the set", "a source is a class", "two sources"],
)
def test_source_columns_that_allow_no_split_are_a_question(tmp_path, header, get_cells):
    rows = write_recordings(tmp_path, [4] * 12, lambda recording, _: f"c{recording % 4}")
    cells = [[name, label, *get_cells(r, index)] for index, (name, label, r) in enumerate(rows)]
    table = write_table(tmp_path / "t.csv", f"file,label,{header}", cells)
    for splits in ("8:2", "folds"):
        with pytest.raises(bench.InputError, match=r"--group-column.*--groups none"):
            prepared(table, splits=splits)
    assert prepared(table, groups="none").corpus.grouping == "none"


def test_given_groups_are_not_joined_by_inference(tmp_path):
    truth = takes(tmp_path, "rec{r}_{t}.wav")
    rows = [[name, f"c{r % 2}", name if r < 12 else ""] for name, r in truth.items()]
    corpus = prepared(write_table(tmp_path / "t.csv", "file,label,group", rows)).corpus
    assert groups_of(corpus) == true_groups({name: name if r < 12 else r for name, r in truth.items()})


def test_the_sound_alone_asserts_no_leak_and_removes_no_training_clip(tmp_path):
    rows = write_recordings(tmp_path, [3] * 16, lambda recording, _: f"c{recording % 2}")
    timed = [[name, 0.1, 0.5, label] for name, label, _ in rows]
    header = "filename,onset,offset,event_label"
    strong = write_table(tmp_path / "strong.csv", header, timed[0::3])
    weak = write_table(tmp_path / "weak.csv", "filename,event_labels", [row[:2] for row in rows[1::3]])
    held_out = write_table(tmp_path / "held.csv", header, timed[2::3])
    _, corpus, (split,), *_ = prepared(f"{strong},{weak}", eval_table=held_out)
    assert (len(split.train), leaked(corpus, split)) == (32, None)
    _, corpus, (split,), *_ = prepared(f"{strong},{weak}")
    assert (~corpus.timed[split.train]).sum() == 16


def test_the_names_of_one_source_are_no_evidence_for_another(tmp_path):
    truth = takes(tmp_path, "{label}/{r}-{t}.wav", each=3)
    for number in range(24):
        name = f"c{number % 2}/x{'pq'[number % 2]}-{number // 2}.wav"
        truth[name] = 100 + number
        save(tmp_path / name, take(100 + number, 0))
    corpus = prepared(tmp_path).corpus
    assert (corpus.grouping, groups_of(corpus)) == ("sound", true_groups(truth))


@pytest.mark.parametrize("part", ["test", "val"])
def test_top_classes_are_counted_without_the_given_test_clips(tmp_path, part):
    labels = ["a"] * 8 + ["b"] * 6 + ["c"] * 4 + ["a", "b"] + ["c"] * 10
    rows = write_recordings(tmp_path, [1] * 30, lambda recording, _: labels[recording])
    cells = [[name, label, "train" if recording < 18 else part] for name, label, recording in rows]
    table = write_table(tmp_path / "t.csv", "file,label,split", cells)
    assert prepared(table, classes="top:2").corpus.classes == ("a", "b")


def test_weights_recognize_copies_of_their_training_clips(tmp_path):
    for number in range(24):
        save(tmp_path / f"original/c{number % 2}/{number}.wav", take(number, 0, seconds=2))
    common = {"groups": "none", "workspace": tmp_path}
    bench.run(dataset=tmp_path / "original", models="tiny", plugin=TINY, epochs=1, **common)
    _, corpus, (split,), *_ = prepared(tmp_path / "original", **common)
    weights, trained = (
        next(tmp_path.glob("runs/*/*/weights.safetensors")),
        set(corpus.clips["filename"][split.train]),
    )
    transforms = {
        "quiet.wav": lambda samples: (0.2 * samples, RATE),
        "resampled.flac": lambda samples: (soxr.resample(samples, RATE, 22050), 22050),
        "coded.mp3": lambda samples: (soxr.resample(samples, RATE, 44100), 44100),
        "trimmed.wav": lambda samples: (samples[2345:-1234], RATE),
    }
    for suffix, transform in transforms.items():
        for name, path in zip(corpus.clips["filename"], corpus.paths, strict=True):
            save(tmp_path / f"{suffix}.copy/{name}.{suffix}", *transform(soundfile.read(path)[0]))
        copy = prepared(tmp_path / f"{suffix}.copy", groups="none").corpus
        recognized = copy.clips["filename"][find_trained_clips(weights, copy)]
        assert set(recognized.str.removesuffix(f".{suffix}")) == trained, suffix


def test_silent_clips_do_not_join_their_recordings(tmp_path):
    truth = takes(tmp_path, "{label}/rec{r}_{t}.wav")
    for recording in range(0, 24, 2):
        truth[name := f"c0/rec{recording}_z.wav"] = recording
        save(tmp_path / name, np.zeros(RATE))
    for settings in ({}, {"group_regex": r"rec\d+"}):
        assert groups_of(prepared(tmp_path, **settings).corpus) == true_groups(truth)


def test_a_recording_with_most_of_the_set_stays_whole_and_is_named(tmp_path):
    rows = write_recordings(tmp_path, [60] + [4] * 10, lambda _, number: f"c{number % 2}")
    corpus = prepared(write_labels(tmp_path, rows)).corpus
    assert groups_of(corpus) == true_groups({name: recording for name, _, recording in rows})
    assert any("One group has 60 of the 100 clips" in note for note in corpus.notes)


def test_a_few_ungrouped_clips_are_judged_within_the_whole_set(tmp_path):
    rows = write_recordings(tmp_path, [15] + [6] * 12, lambda recording, _: f"c{recording % 2}")
    cells = [[name, label, recording or ""] for name, label, recording in rows]
    corpus = prepared(write_table(tmp_path / "t.csv", "file,label,group", cells)).corpus
    assert groups_of(corpus) == true_groups({name: recording for name, _, recording in rows})


def test_a_placeholder_in_a_source_column_is_no_source(tmp_path):
    rows = write_recordings(tmp_path, [4] * 18, lambda recording, _: f"c{recording % 2}")
    cells = [[name, label, recording if recording < 6 else "Unknown"] for name, label, recording in rows]
    corpus = prepared(write_table(tmp_path / "t.csv", "file,label,speaker", cells)).corpus
    assert (corpus.grouping, groups_of(corpus)) == ("sound", true_groups({name: r for name, _, r in rows}))


def test_a_source_column_that_spans_the_recording_column_is_a_question(tmp_path):
    rows = write_recordings(tmp_path, [4] * 12, lambda recording, _: f"c{recording % 2}")
    table = write_table(tmp_path / "t.csv", "file,label,speaker,recording", [[*row, row[0]] for row in rows])
    with pytest.raises(bench.InputError, match="--group-column 'speaker' or --group-column 'recording'"):
        prepared(table)
    for column, group_count in (("speaker", 12), ("recording", 48)):
        assert len(groups_of(prepared(table, group_column=column).corpus)) == group_count


def test_every_class_is_trained_on_with_two_recordings_each(tmp_path):
    rows = write_recordings(tmp_path, [10] * 8, lambda recording, _: f"c{recording % 4}")
    _, corpus, (split,), *_ = prepared(write_labels(tmp_path, rows))
    clips = corpus.clips
    assert (
        set(clips["label"].iloc[split.train]) == set(clips["label"].iloc[split.test]) == set(corpus.classes)
    )
    assert not set(clips["likely"].iloc[split.test]) & set(clips["likely"].drop(split.test))


def test_very_short_copies_are_found(tmp_path):
    for number in range(20):
        for name, gain in ((f"{number}.wav", 1), (f"{100 + number}.wav", 0.7)):
            save(tmp_path / f"c{number % 2}" / name, gain * take(number, 0, seconds=0.2))
    assert prepared(tmp_path, groups="none").corpus.clips["certain"].value_counts().tolist() == [2] * 20
