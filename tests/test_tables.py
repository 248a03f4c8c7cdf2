import csv
import io
import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import limits
from bench.data.labels.class_scores import read_class_scores
from bench.data.labels.tables import read_table
from bench.errors import InputError

EVENTS = "filename,onset,offset,event_label\n"


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def rows(table):
    return table.drop(columns="row").to_numpy().tolist()


@given(
    events=st.lists(
        st.tuples(
            st.sampled_from(["a.wav", "-b c.wav", "dog/é,1;2.flac"]),
            st.sampled_from(["NA", "007", "dog bark", 'a "big", café; hall', "None"]),
            st.integers(0, 2_000_000),
            st.integers(0, 9000),
        ),
        max_size=6,
    ),
    order=st.permutations(range(4)),
    separator=st.sampled_from(",;\t"),
    decimal=st.sampled_from(".,"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    bom=st.sampled_from(["", "\ufeff"]),
    title=st.sampled_from([[], [["Labels, May; draft"], []], [["File", "kitchen"]]]),
    header=st.sampled_from(
        [["filename", "event_label", "onset", "offset"], [" File Name", "CLASS ", "Onset (s)", "Offset (s)"]]
    ),
    pad=st.sampled_from(["", " ", "\xa0"]),
    slash=st.sampled_from("/\\"),
)
def test_any_way_of_saving_gives_the_same_events(
    tmp_path_factory, events, order, separator, decimal, newline, bom, title, header, pad, slash
):
    expected = [[name, label, start / 1000, (start + length) / 1000] for name, label, start, length in events]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=newline)
    writer.writerows([*title, [header[at] for at in order]])
    for name, label, *times in expected:
        cells = [name.replace("/", slash), label, *(str(time).replace(".", decimal) for time in times)]
        writer.writerows([[pad + cells[at] + pad for at in order], [""] * 4])
    path = tmp_path_factory.mktemp("table") / "events.tsv"
    path.write_bytes((bom + text.getvalue()).encode())
    table = read_table(path)
    assert rows(table) == expected
    assert table["row"].tolist() == [len(title) + 2 + 2 * at for at in range(len(events))]


@given(st.lists(st.sampled_from([*',;\t\n\r" ', "a.wav", "1", "-1", "nan", "inf", "é", "1.234,5"])))
def test_a_garbled_table_is_refused_or_gives_sound_times(tmp_path_factory, pieces):
    path = tmp_path_factory.mktemp("table") / "events.csv"
    path.write_text(EVENTS + "".join(pieces), encoding="utf-8")
    try:
        table = read_table(path)
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert ((table["label"] == "") | table["onset"].between(0, table["offset"])).all()


def test_every_bad_row_is_listed_at_once(write):
    path = write(EVENTS + "a,2,1,x\nb,-1,1,x\n\nc,soon,1,x\nd,1,,x\n,1,2,x\nf,1,2,\ng,1,2,x\nh\n")
    with pytest.raises(InputError) as error:
        read_table(path)
    assert [line.strip() for line in str(error.value).splitlines()] == [
        f"{path} has 6 problems:",
        "row 2: the offset 1 is before the onset 2",
        "row 3: onset -1 is negative",
        "row 5: onset 'soon' is not a number",
        "row 6: the event has no offset",
        "row 7: no file name",
        "row 8: the event has no label",
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("file,label\na,caf\xe9\n".encode("cp1252"), "row 2: this is not UTF-8"),
        ("file,label\n".encode("utf-16-le"), "not UTF-8"),
        ("", "is empty"),
        ("a.wav,dog\nb.wav,cat\n", "has no header"),
        ("a,b\nx,y\n", "no filename column.*--file-column"),
        ("file,class,category\na,x,y\n", "--label-column"),
        ('file,label\na,"dog\nb,cat\n', "row 2: a quote"),
        (EVENTS + "a,0,5,1,5,dog\n", "row 2: 6 cells"),
        (EVENTS + "a,1,0,x\n" * 50, "and 40 more"),
        ('file,onset,offset,label\na,0.5,2.5,x\na,1.5,3.5,x\na,1,"1,234",x\n', "row 4: .* ambiguous"),
        ("file,onset,label\na,1,x\n", "no offset column"),
        ("file,label,split\na,x,train\nb,x,test\nc,x,trian\n", "row 4: split 'trian'"),
        ("file,label\na,x\nTotal,1\n", "row 3: .*totals"),
        (b"PK\x03\x04 cut short", "damaged"),
    ],
)
def test_a_refusal_names_its_cause(write, content, cause):
    with pytest.raises(InputError, match=cause):
        read_table(write(content))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("file,label,start,end\na,x,1,2\na,y,3,4\n", {"label": "x", "onset": 1, "offset": 2}),
        ("file,event_label,start_ms,end_ms\na,x,500,1500\n", {"label": "x", "onset": 0.5, "offset": 1.5}),
        ("file,label,onset,duration\na,x,1,2\n", {"label": "x", "onset": 1, "offset": 3}),
        (EVENTS + 'a,"1.234,5","1,235.5",x\n', {"label": "x", "onset": 1234.5, "offset": 1235.5}),
        ("filename,time,event_label\na,1.5,x\n", {"label": "x", "time": 1.5}),
        ("file,label,time,duration\na,x,12:30,4 s\n", {"label": "x"}),
        ("filename\tevent_labels\na\tx,y\n", {"labels": ["x", "y"]}),
        ("file,labels\na,x\n", {"label": "x"}),
        (
            "file,target,category,fold,subset\na,3,x,1.0,Val\n",
            {"label": "x", "fold": "1", "part": "validation"},
        ),
        ("file,label,part\na,x,kitchen\n", {"label": "x"}),
        ("```csv\nfile,label\na,x\n```\n", {"label": "x"}),
    ],
)
def test_roles_are_found_by_header(write, content, expected):
    table = read_table(write(content)).drop(columns="row")
    assert table.iloc[0].to_dict() == {"filename": "a", **expected}
    assert table["filename"].unique().tolist() == ["a"]


def test_where_a_clip_was_cut_from_is_not_an_event(write, capsys):
    path = write("slice_file_name,fsID,start,end,salience,fold,classID,class\na.wav,17,58.5,62.5,1,5,2,dog\n")
    assert rows(read_table(path)) == [["a.wav", "dog", "17", "5"]]
    assert "read as clip labels" in capsys.readouterr().err
    assert read_table(path, needs=("onset", "offset"))["offset"].tolist() == [62.5]


def test_options_name_the_columns(write):
    path = write("Export\nDatei;Geräusch;label;Raum\na.wav;Hund;old;Küche\n")
    table = read_table(path, {"filename": "datei", "label": "Geräusch", "group": "Raum"})
    assert rows(table) == [["a.wav", "Hund", "Küche"]]
    with pytest.raises(InputError, match=r"--group-column.*Did you mean 'Raum'"):
        read_table(path, {"filename": "Datei", "group": "Rauum"})


def test_empty_tables_and_clips_with_no_event(write):
    assert read_table(write(""), needs=()).empty
    assert list(read_table(write(EVENTS))) == ["row", "filename", "label", "onset", "offset"]
    table = read_table(write(EVENTS + "a.wav\nb.wav,,,\n"))
    assert table["label"].tolist() == ["", ""]
    assert table[["onset", "offset"]].isna().all(axis=None)
    with pytest.raises(InputError, match="row 3: no duration"):
        read_table(write("filename,duration\na,1\nb,\n"), needs=("filename", "duration"))


def test_a_workbook_reads_as_it_looks(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the recordings"])
    tab = book.create_sheet("labels")
    for row in [
        ["Labels"],
        [],
        [None, "File", "Class", "Fold"],
        [None, "a.wav", "007", 1.0],
        [None, 12, 3, 2],
    ]:
        tab.append(row)
    book.save(tmp_path / "labels.xlsx")
    table = read_table(tmp_path / "labels.xlsx")
    assert table.to_numpy().tolist() == [[4, "a.wav", "007", "1"], [5, "12", "3", "2"]]
    book.copy_worksheet(tab)
    book.save(tmp_path / "labels.xlsx")
    with pytest.raises(InputError, match="each of the sheets"):
        read_table(tmp_path / "labels.xlsx")


def test_tables_past_the_limits_are_refused(write, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TABLE_ROWS", 3)
    monkeypatch.setattr(limits, "TABLE_BYTES", 2**20)
    assert len(read_table(write("file,label\n" + "a,x\n" * 3))) == 3
    with pytest.raises(InputError, match="3 rows"):
        read_table(write("file,label\n" + "a,x\n" * 4))
    with pytest.raises(InputError, match="1 MB"):
        read_table(write("x" * 2**21))
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 2**21)
    with pytest.raises(InputError, match="once unpacked"):
        read_table(tmp_path / "big.xlsx")


def test_class_scores(write):
    table = read_class_scores(write("file;Time;dog bark\na.wav;0,25;-3\n"), ["dog_bark", "time"])
    expected = pd.DataFrame({"filename": ["a.wav"], "dog_bark": [-3.0], "time": [0.25]})
    pd.testing.assert_frame_equal(table, expected)
    assert read_class_scores(write("file,label\na.wav,dog\n"), ["dog", "cat"]) is None
    with pytest.raises(InputError, match="none for 'rain'"):
        read_class_scores(write("file,dog,cat\na,1,0\n"), ["dog", "cat", "rain"])
    with pytest.raises(InputError, match=r"row 2: no score for cat\s+row 3: a is also in row 2"):
        read_class_scores(write("file,dog,cat\na,1,\na,1,0\n"), ["dog", "cat"])


@pytest.mark.parametrize(
    ("name", "length", "roles"),
    [
        ("ags/eval-82-5-1.csv", 660, ["label", "group"]),
        ("esc50.csv", 2000, ["label", "group", "fold"]),
        ("desed/synthetic.tsv", 6032, ["label", "onset", "offset"]),
        ("desed/validation.tsv", 4239, ["label", "onset", "offset"]),
        ("desed/weak.tsv", 1578, ["label"]),
        ("desed/validation_durations.tsv", 1168, ["duration"]),
        ("desed/baseline-predictions/predictions_th_0.19.tsv", 3968, ["label", "onset", "offset"]),
    ],
)
def test_public_tables(shared, name, length, roles):
    table = read_table(shared / "data" / name, needs=())
    assert (len(table), list(table)) == (length, ["row", "filename", *roles])


def test_milliseconds_that_may_be_in_thousands_are_refused(write):
    header = "filename;onset_ms;offset_ms;event_label\n"
    for cell in ("1,250", "1.250"):
        with pytest.raises(InputError, match=f"row 3: offset_ms '{cell}' is ambiguous"):
            read_table(write(f"{header}a.wav;0;500;dog\nb.wav;0;{cell};dog\n"))
    table = read_table(write(f"{header}a.wav;0;1500;dog\nb.wav;0;125,125;dog\n"))
    assert table["offset"].tolist() == pytest.approx([1.5, 0.125125])
