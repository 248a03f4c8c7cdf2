import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import limits
from bench.data.labels.own import read_labelled
from bench.errors import InputError


def lay_out(folder, names, table=None, table_name="labels.csv"):
    """Make the files, and return the table's path if there is one, or else the folder."""
    for name in [*names, *([table_name] if table else [])]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(table if name == table_name else "", encoding="utf-8")
    return folder / table_name if table else folder


def values(table, *columns):
    return table[list(columns)].to_numpy().tolist()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            ["cat/x/1.WAV", "cat/._1.wav", "__MACOSX/cat/1.wav", "dog/1.flac", "dog/notes.txt"],
            {"label": ["cat", "dog"]},
        ),
        (["set/audio/cat/1.wav", "set/audio/dog/1.wav"], {"label": ["cat", "dog"]}),
        (["car/1.wav", "train/1.wav"], {"label": ["car", "train"]}),
        (["Test/Cat/1.wav", "train/cat/1.wav"], {"label": ["Cat", "Cat"], "part": ["test", "train"]}),
        (["cat/test/1.wav", "dog/train/1.wav"], {"label": ["cat", "dog"], "part": ["test", "train"]}),
        (["fold1/cat/1.wav", "fold2/dog/1.wav"], {"label": ["cat", "dog"], "fold": ["1", "2"]}),
    ],
)
def test_folder_layouts(tmp_path, names, expected):
    table = read_labelled(lay_out(tmp_path, names))
    assert table.drop(columns=["path", "filename"]).to_dict("list") == expected
    assert table["filename"].is_unique
    assert all(path.is_file() for path in table["path"])


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["notes.txt"], "no audio"),
        (["a.wav", "cat/1.wav", "dog/1.wav"], "outside any class folder: a.wav"),
        (["train/1.wav", "test/1.wav"], "outside any class folder"),
        (["train/cat/1.wav", "test/cat/1.wav", "extra/1.wav"], "mixes"),
        (["train/cat/1.wav", "unlabelled/1.wav"], "mixes"),
    ],
)
def test_unclear_layouts_are_refused(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        read_labelled(lay_out(tmp_path, names))


@pytest.mark.parametrize(
    ("names", "table_name"),
    [
        (["a.wav", "b.wav"], "labels.csv"),
        (["set/audio/a.wav", "set/audio/b.wav"], "set/meta/esc50.csv"),
        (["audio/fold1/a.wav", "audio/fold2/b.wav"], "metadata/labels.csv"),
        (["train/a.wav", "test/b.wav"], "labels.txt"),
        (["audio/train/s/a.wav", "audio/train/s/b.wav", "audio/eval/s/a.wav"], "metadata/train/s.tsv"),
    ],
)
def test_a_folder_is_read_through_its_table(tmp_path, names, table_name):
    lay_out(tmp_path, [*names, "README.txt", "classes.csv"], "file,label\na.wav,dog\nb.wav,cat\n", table_name)
    expected = [[tmp_path / names[0], "a.wav", "dog"], [tmp_path / names[1], "b.wav", "cat"]]
    assert values(read_labelled(tmp_path), "path", "filename", "label") == expected


def test_a_folder_with_two_tables_is_refused(tmp_path):
    for name in ("one.csv", "two.csv"):
        lay_out(tmp_path, ["a.wav"], "file,label\na.wav,dog\n", name)
    with pytest.raises(InputError, match=r"one\.csv, two\.csv"):
        read_labelled(tmp_path)


SPELLINGS = [
    str,
    str.upper,
    lambda name: f"./clips/{name}",
    lambda name: "C:\\Users\\me\\" + name.replace("/", "\\"),
    lambda name: f"/elsewhere/clips/{name}",
    lambda name: name.removesuffix(".wav"),
    lambda name: unicodedata.normalize("NFD", name),
]


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from(SPELLINGS)), min_size=1, max_size=8))
def test_any_spelling_finds_its_own_file_once(tmp_path_factory, picks):
    folder = tmp_path_factory.mktemp("set")
    names = ["cat/1.wav", "dog/1.wav", "café/é 2.wav", "dog/old/v1.5.wav"]
    lines = [f"{spell(names[at])},class {at}" for at, spell in picks]
    table = read_labelled(lay_out(folder, [f"clips/{n}" for n in names], "\n".join(["file,label", *lines])))
    used = dict.fromkeys(at for at, _ in picks)
    assert values(table, "path", "label") == [[folder / "clips" / names[at], f"class {at}"] for at in used]
    assert table["filename"].is_unique


@pytest.mark.parametrize("on_disk", [["x/cat/1.wav"], ["x/cat/1.wav", "x/dog/2.wav"]])
def test_a_missing_file_is_not_its_namesake_in_another_folder(tmp_path, on_disk):
    table = read_labelled(lay_out(tmp_path, on_disk, "file,label\nC:\\dog\\1.wav,dog\ncat/1.wav,cat\n"))
    assert [path.exists() for path in table["path"]] == [False, True]


def test_a_missing_part_does_not_borrow_the_other_parts_files(tmp_path):
    text = "file,label\ntrain/dog/1.wav,dog\ntest/dog/1.wav,dog\n"
    table = read_labelled(lay_out(tmp_path, ["train/dog/1.wav"], text))
    assert [path.exists() for path in table["path"]] == [True, False]


def test_absolute_paths_and_an_audio_folder(tmp_path):
    text = f"file,label\n{tmp_path}/disk/a.wav,dog\nb.wav,cat\n../disk/a.wav,dog\n"
    path = lay_out(tmp_path, ["disk/a.wav", "disk/x/b.wav"], text, "tables/labels.csv")
    table = read_labelled(path, audio_folder=tmp_path / "disk")
    assert table["filename"].tolist() == ["a.wav", "b.wav"]
    assert all(path.is_file() for path in table["path"])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("file,label\n", "no rows"),
        ("file,label\n1.wav,dog\n", r"row 2: 1.wav could be any of .*cat/1.wav, .*dog/1.wav"),
        ("file,label\nx/a.wav,dog\ny/a.wav,dog\n", "match one file"),
        ("file,label\na.wav,\n", "row 2: a.wav has no label"),
        ("file,label,group\na.wav,dog,1\na.wav,dog,2\n", "row 3: a.wav has the group '2'"),
        ("file,label,fold\na.wav,dog,1\ncat/1.wav,cat,\n", "row 3: cat/1.wav has no fold"),
    ],
)
def test_contradictions_are_refused_with_their_rows(tmp_path, table, cause):
    with pytest.raises(InputError, match=cause):
        read_labelled(lay_out(tmp_path, ["a.wav", "cat/1.wav", "dog/1.wav"], table))


def test_spellings_of_a_class_merge_and_a_blank_group_is_left_to_inference(tmp_path):
    text = "file,label,group,fold\na,Dog  Bark,r1,\nb,dog bark,r1,\nc,dog bark ,,\na,DogBark,,\n"
    table = read_labelled(lay_out(tmp_path, [], text))
    assert list(table) == ["path", "filename", "label", "group"]
    assert values(table, "label", "group") == [["dog bark", "r1"], ["dog bark", "r1"], ["dog bark", ""]]


def test_weak_click_and_event_tables(tmp_path):
    weak = read_labelled(lay_out(tmp_path, [], "filename\tevent_labels\na\tDog, Cat,Dog\nb\t\n"))
    assert values(weak, "filename", "label", "listed") == [
        ["a", "Dog", True],
        ["a", "Cat", True],
        ["b", "", True],
    ]
    clicks = read_labelled(lay_out(tmp_path, [], "filename,time,event_label\na,1,Dog\na,2,Dog\na\n"))
    assert values(clicks, "time", "label") == [[1, "Dog"], [2, "Dog"]]
    events = read_labelled(lay_out(tmp_path, [], "file,onset,offset,label\na,1,2,Dog\na,1,3,Cat\nb\nb\n"))
    assert values(events, "filename", "label") == [["a", "Dog"], ["a", "Cat"], ["b", ""]]


def test_too_many_classes_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CLASSES", 1)
    with pytest.raises(InputError, match="2 classes"):
        read_labelled(lay_out(tmp_path, ["cat/1.wav", "dog/1.wav"]))


MIXED = 'file,onset,offset,time,label\na.wav,0,1,,dog\na.wav,1,2,,"Chewing, mastication"\n'


@pytest.mark.parametrize(
    "cell",
    [
        "dog,Chewing, mastication",
        "Chewing, mastication; dog",
        "chewing, mastication, Dog",
        '["dog", "Chewing, mastication"]',
        "['dog', 'Chewing, mastication']",
    ],
)
def test_tags_among_timed_events_may_be_listed_in_any_form(tmp_path, cell):
    quoted = cell.replace('"', '""')
    table = read_labelled(lay_out(tmp_path, ["a.wav", "b.wav"], f'{MIXED}b.wav,,,,"{quoted}"\n'))
    tags = table[table["filename"] == "b.wav"]
    assert sorted(values(tags, "label", "marks")) == [["Chewing, mastication", "weak"], ["dog", "weak"]]


@pytest.mark.parametrize(("time", "cause"), [("-1", "is negative"), ("soon", "is not a number")])
def test_a_bad_click_among_timed_events_is_refused(tmp_path, time, cause):
    text = f"{MIXED}b.wav,,,0.5,dog\nc.wav,,,{time},dog\n"
    with pytest.raises(InputError, match=f"row 5: time .* {cause}"):
        read_labelled(lay_out(tmp_path, ["a.wav", "b.wav", "c.wav"], text))


def test_a_column_of_dates_makes_no_tag_a_click(tmp_path):
    text = "file,onset,offset,timestamp,label\na.wav,0,1,2024-05-01,dog\nb.wav,,,2024-05-02,dog\n"
    table = read_labelled(lay_out(tmp_path, ["a.wav", "b.wav"], text))
    assert values(table, "onset", "marks") == [[0, "strong"], [0, "weak"]]


def test_timed_test_clips_stay_timed_beside_a_mixed_training_table(tmp_path):
    lay_out(tmp_path, ["a.wav", "b.wav", "c.wav"], f"{MIXED}b.wav,,,,dog\n", "train.csv")
    (tmp_path / "test.csv").write_text("file,onset,offset,label\nc.wav,0,1,dog\n")
    kinds = values(read_labelled(tmp_path).drop_duplicates("filename"), "filename", "part", "marks")
    assert sorted(kinds) == [
        ["a.wav", "train", "strong"],
        ["b.wav", "train", "weak"],
        ["c.wav", "test", "strong"],
    ]


def test_a_named_split_column_is_never_passed_over(tmp_path):
    table = lay_out(tmp_path, ["a.wav", "b.wav"], "file,label,use\na.wav,dog,trn\nb.wav,cat,tst\n")
    with pytest.raises(InputError, match="use 'trn' is not train, validation or test"):
        read_labelled(table, {"part": "use"})


def test_a_listed_test_file_that_is_no_clip_is_named(tmp_path, capsys):
    lay_out(tmp_path, ["cat/1.wav", "cat/2.wav", "dog/3.wav"], "cat/1.wav\ndog/33.wav\n", "testing_list.txt")
    assert read_labelled(tmp_path)["part"].tolist() == ["test", "train", "train"]
    assert "not among the clips: dog/33.wav" in capsys.readouterr().err


def test_a_full_stop_or_wide_letters_make_no_new_class(tmp_path, capsys):
    labels = ["door", "door", "Door.", "\uff44\uff4f\uff4f\uff52", "C", "C#", "..."]
    names = [f"{number}.wav" for number in range(len(labels))]
    rows = "".join(f"{name},{label}\n" for name, label in zip(names, labels, strict=True))
    table = read_labelled(lay_out(tmp_path, names, f"file,label\n{rows}"))
    assert table["label"].tolist() == [*["door"] * 4, "C", "C#", "..."]
    assert "Door." in capsys.readouterr().err
