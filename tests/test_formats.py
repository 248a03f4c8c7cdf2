"""Each label format gives the same events as a plain table."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from support import TINY, cli, clip_set, event_set, ranked, write_sound, write_table

import bench
from bench.runs.settings import Settings
from bench.surveys.check import check_data

# `click` and `end` are also headers.
EVENTS = {"a.1": [(0.25, 0.75, "click"), (1.0, 1.5, "end")], "b": [(0.5, 1.75, "click")], "c": []}
FLAT = [(f"{name}.wav", *event) for name, events in EVENTS.items() for event in events]
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\t{}Annotation\n"
VIEWS = ("Waveform 1", "Spectrogram 1")


@pytest.fixture
def folder(tmp_path):
    rng = np.random.default_rng(0)
    for name in EVENTS:
        write_sound(tmp_path / "set/site" / f"{name}.wav", 2, [], rng)
    return tmp_path / "set"


def events_of(table):
    timed = table[table["label"] != ""]
    names = [path.name for path in timed["path"]]
    return sorted(zip(names, timed["onset"], timed["offset"], timed["label"], strict=True))


def textgrid(events, long=True):
    spans = [(0, 0.25, ""), *events]
    head = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n'
    if not long:
        tier = f'0\n2\n<exists>\n1\n"IntervalTier"\n"tier 1"\n0\n2\n{len(spans)}\n'
        return head + tier + "".join(f'{a}\n{b}\n"{label}"\n' for a, b, label in spans)
    tier = 'xmin = 0\nxmax = 2\ntiers? <exists>\nsize = 1\nitem []:\n item [1]:\n class = "IntervalTier"\n'
    tier += f' name = "t"\n xmin = 0\n xmax = 2\n intervals: size = {len(spans)}\n'
    return (
        head
        + tier
        + "".join(f' intervals [1]:\n xmin = {a}\n xmax = {b}\n text = "{x}"\n' for a, b, x in spans)
    )


def regions(events):
    return [{"start": a, "end": b, "labels": [label]} for a, b, label in events]


BESIDE = {
    ".txt": lambda events: "".join(f"{a:f}\t{b:f}\t{label}\n\\\t100.0\t900.0\n" for a, b, label in events),
    ".wav.ann": lambda events: "".join(f"x.wav\thome\t{a}\t{b}\t{label}\tm\n" for a, b, label in events),
    ".Table.1.selections.txt": lambda events: (
        RAVEN.format("")
        + "".join(f"{n}\t{view}\t1\t{a}\t{b}\t{x}\n" for n, (a, b, x) in enumerate(events) for view in VIEWS)
    ),
    ".TextGrid": textgrid,
    ".textgrid": lambda events: textgrid(events, long=False).encode("utf-16"),
    ".BirdNET.results.csv": lambda events: (
        "Start (s),End (s),Scientific name,Common name,Confidence\n"
        + "".join(f"{a},{b},Avis,{label},0.9\n" for a, b, label in events)
    ),
    ".csv": lambda events: (
        "Audiofilename,Starttime,Endtime,click,end\nx.wav,0,0.1,UNK,NEG\n"
        + "".join(f"x.wav,{a},{b},{'POS,NEG' if label == 'click' else 'NEG,POS'}\n" for a, b, label in events)
    ),
}


@pytest.mark.parametrize("where", ["site", "labels"])
@pytest.mark.parametrize("suffix", BESIDE)
def test_a_label_file_for_each_recording(folder, suffix, where, capsys):
    (folder / where).mkdir(exist_ok=True)
    for name, events in EVENTS.items():
        content = BESIDE[suffix](events)
        (folder / where / f"{name}{suffix}").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
    write_sound(folder / "site/unlabelled.wav", 2, [], np.random.default_rng(1))
    table = bench.read_labelled(folder)
    assert (events_of(table), table["filename"].nunique()) == (FLAT, 3)
    assert "unlabelled.wav" in capsys.readouterr().err


def studio_task(name, events):
    result = [{"type": "labels", "value": region} for region in regions(events)]
    annotations = [{"was_cancelled": True, "result": []}, {"result": result}]
    return {"data": {"audio": f"/data/upload/3/0a1b2c3d-{name}.wav"}, "annotations": annotations}


TABLES = {
    "headerless": "c.wav\n" + "".join(f"{f}\t{a}\t{b}\t{x}\n" for f, a, b, x in FLAT),
    "titled": "My labels\n\n" + "".join(f'"{f}";"{a}";"{b}";"{x}"\n' for f, a, b, x in FLAT),
    "clock": "file,Start (hh:mm:ss),End (hh:mm:ss),label\n"
    + "".join(f"{f},0:00:0{a},00:0{b},{x}\n" for f, a, b, x in FLAT),
    "raven": RAVEN.format("Begin File\tFile Offset (s)\t")
    + "".join(
        f"{n}\t{view}\t1\t{a + 2 * (f == 'b.wav')}\t{b + 2 * (f == 'b.wav')}\t{f}\t{a}\t{x}\n"
        for n, (f, a, b, x) in enumerate(FLAT)
        for view in VIEWS
    ),
    "jsonl": "".join(
        json.dumps({"path": f, "onset": a, "offset": b, "label": x}) + "\n" for f, a, b, x in FLAT
    ),
    "json": json.dumps({"data": [{"wav": f, "onset": a, "offset": b, "label": x} for f, a, b, x in FLAT]}),
    "studio": json.dumps([*(studio_task(*pair) for pair in EVENTS.items()), {"data": {}, "annotations": []}]),
    "studio csv": pd.DataFrame(
        {
            "annotation_id": 1,
            "audio": f"/data/local-files/?d=site%2F{name}.wav",
            "x": json.dumps(regions(events)),
        }
        for name, events in EVENTS.items()
        if events
    ).to_csv(index=False),
    "presence": "file,onset,offset,label,verdict\nb.wav,0,1,end,NOT_PRESENT\n"
    + "".join(f"{f},{a},{b},{x},PRESENT\n" for f, a, b, x in FLAT),
    "no verdict": "file,onset,offset,label,mood\n" + "".join(f"{f},{a},{b},{x},neg\n" for f, a, b, x in FLAT),
    "numbers": "file,onset,offset,label,class_name\n"
    + "".join(f"{f},{a},{b},{len(x)},{x}\n" for f, a, b, x in FLAT),
}


@pytest.mark.parametrize("kind", TABLES)
def test_one_table_for_all_recordings(folder, kind):
    (table := folder / "labels.txt").write_text(TABLES[kind])
    assert events_of(bench.read_labelled(table)) == FLAT


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (RAVEN.format("Begin File\t") + "1\tS\t1\t0\t1\tb.wav\tx\n2\tS\t1\t2\t3\tc.wav\tx\n", "File Offset"),
        ("file,t_start,t_stop,label\nb.wav,0,1,x\nb.wav,1,2,y\n", "--onset-column"),
        ("file,onset,offset,label\nb.wav,0,1,x\nb.wav,1,1,y\n", "have no length"),
        ("file,label,present\na.1.wav,x,yes\nb.wav,y,yes\nc.wav,x,?\n", "neither yes nor no"),
        ("b.wav,x\nc.wav,y\n", "has no header"),
        ('{"file": "b.wav", "label": }', "not valid JSON"),
        (textgrid(EVENTS["b"])[:-20], "not a whole TextGrid"),
        (json.dumps([studio_task("b", EVENTS["b"])] * 2), "another annotation"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(folder, text, cause):
    (table := folder / "labels.txt").write_text(text)
    with pytest.raises(bench.InputError, match=cause):
        bench.read_labelled(table)


def test_time_columns_can_be_named_and_the_check_says_what_was_read(folder):
    table = write_table(folder / "t.csv", "file,von,bis,label,remark", [[*row, "ok"] for row in FLAT])
    options = ["--onset-column", "von", "--offset-column", "bis"]
    found = json.loads(cli("data", "check", table, *options, "--json").stdout)
    assert (found["task"], found["events"], found["columns"]["onset"]) == ("events", 3, "von")
    assert "Passed over: remark" in found["read"][1] and "0.5 to 1.25 s" in found["read"][2]
    for name, events in EVENTS.items():
        (folder / "site" / f"{name}.txt").write_text(BESIDE[".txt"](events))
    (folder / "site/c.txt").unlink()
    for pair in ((table, folder / "site"), (folder / "site", table)):
        assert json.loads(cli("score", *pair, *options, "--json").stdout)["event_f1_micro"] == 1


def test_events_of_no_length_are_clicks(folder):
    table = write_table(folder / "t.csv", "file,onset,offset,label", [[f, a, a, x] for f, a, _, x in FLAT])
    assert bench.read_labelled(table)["time"].tolist() == [0.25, 1.0, 0.5]


def test_audioset_segments_are_tags(folder):
    (folder / "site/b.wav").rename(folder / "site/ b.wav")
    (table := folder / "t.csv").write_text(
        "# Made up\n# YTID, start_seconds, end_seconds, positive_labels\n"
        'b, 30.0, 40.0, "/m/x,/m/y"\nc, 0.0, 9.0, "/m/x"\n'
    )
    found = check_data(Settings(dataset=str(table)))
    assert (found["task"], found["classes"], found["bad_files"]) == ("tags", {"/m/x": 2, "/m/y": 1}, {})


def test_transcripts_beside_clips_are_passed_over_by_name(tmp_path):
    for path in clip_set(tmp_path, recordings=3).rglob("*.wav"):
        path.with_suffix(".txt").write_text("a tone, 2 times\n")
    done = cli("data", "check", tmp_path)
    assert "Task: clips, from the class folders" in done.stdout and "18 .txt (high/high0_0.txt" in done.stderr


@pytest.mark.parametrize("form", ["lists", "paths", "tables", "metadata"])
def test_a_split_that_a_set_comes_with_is_used(tmp_path, form):
    files = sorted(clip_set(tmp_path, takes=1).rglob("*.wav"))
    parts = {path.name: ["train", "train", "validation", "test"][at % 4] for at, path in enumerate(files)}
    if form == "lists":
        write_sound(tmp_path / "_background_noise_/hum.wav", 1, [], np.random.default_rng(0))
    for part in set(parts.values()):
        own = [path for path in files if parts[path.name] == part]
        if form == "lists" and part != "train":
            (tmp_path / f"{part}_list.txt").write_text("".join(f"{p.parent.name}/{p.name}\n" for p in own))
        elif form != "lists":
            (tmp_path / part).mkdir()
            rows = [[path.rename(tmp_path / part / path.name).name, path.parent.name] for path in own]
            if form != "paths":
                write_table(
                    tmp_path / (f"{part}.csv" if form == "tables" else f"{part}/metadata.csv"),
                    "file,label",
                    rows,
                )
    if form == "paths":
        write_table(
            tmp_path / "all.csv", "file,label", [[f"{parts[p.name]}/{p.name}", p.parent.name] for p in files]
        )
    table = bench.read_labelled(tmp_path / "all.csv" if form == "paths" else tmp_path)
    assert {path.name: part for path, part in zip(table["path"], table["part"], strict=True)} == parts


def test_classes_keeps_some(tmp_path):
    tones, events = clip_set(tmp_path / "tones"), event_set(tmp_path / "events")
    found = check_data(Settings(dataset=str(tones), classes="Low,mid"))
    assert (found["clips"], list(found["classes"])) == (32, ["low", "mid"])
    found = check_data(Settings(dataset=str(events), classes="low"))
    assert (found["clips"], found["events"], list(found["classes"])) == (30, 15, ["low"])
    assert (
        json.loads(cli("score", events, events, "--classes", "low", "--json").stdout)["event_f1_micro"] == 1
    )
    cli("submit", "oracle", events, "--dataset", events, "--classes", "low", cwd=tmp_path)
    assert bench.leaderboard("events", tmp_path)[0]["metrics"]["event_f1_micro"]["mean"] == 1
    with pytest.raises(bench.InputError, match="lo"):
        check_data(Settings(dataset=str(tones), classes="lo,mid"))


def test_detections_as_a_raven_table_with_scores(tmp_path):
    table = event_set(tmp_path / "events")
    (row,) = ranked(bench.run(dataset=table, models="tiny", plugin=TINY, workspace=tmp_path))
    files = [table.with_name(f"events{number}.wav") for number in (0, 9, 1, 2)]
    command = ["predict", row["run_ids"][0], *files, "--workspace", tmp_path, "--plugin", TINY]
    (written := tmp_path / "found.txt").write_text(cli(*command, "--format", "raven").stdout)
    raven = pd.read_csv(written, sep="\t")
    plain = pd.read_csv(io.StringIO(cli(*command, "--scores").stdout), sep="\t").dropna()
    assert raven["Score"].tolist() == plain["score"].tolist() and plain["score"].between(0.3, 1).all()
    assert sorted(set((raven["Begin Time (s)"] - raven["File Offset (s)"]).round(3))) == [0, 6, 9]
    assert bench.read_table(written)[["onset", "offset"]].to_numpy() == pytest.approx(
        plain[["onset", "offset"]].to_numpy()
    )


@pytest.mark.parametrize(
    ("path", "clips", "classes", "events"),
    [
        *(
            (f"label-file-a-recording/{kind}", 3, 2, 6)
            for kind in ("audacity", "raven", "fewshot", "textgrid")
        ),
        ("label-file-a-recording/sites", 6, 2, 12),
        ("clock-times/unit-header.csv", 6, 2, 12),
        ("headerless-events/reference.txt", 6, 2, 6),
        ("json-labels/data.json", 6, 2, 0),
        ("json-labels/metadata.jsonl", 6, 2, 0),
        ("label-lists-as-classes/segments.csv", 12, 3, 0),
        ("label-lists-as-classes/plain.csv", 12, 3, 0),
        ("label-studio-csv/export.csv", 6, 2, 12),
        ("leading-space-name/quoted.csv", 6, 2, 0),
        ("m4a-dropped/clips", 18, 3, 0),
        ("raven-running-times/selections.txt", 4, 2, 8),
        ("split-lists-ignored/words", 30, 2, 0),
    ],
)
def test_inputs_as_their_tools_write_them(shared, path, clips, classes, events):
    found = check_data(Settings(dataset=str(shared / "cases" / path)))
    assert (found["clips"], len(found["classes"]), found["events"], found["bad_files"]) == (
        clips,
        classes,
        events,
        {},
    )


def test_audio_that_a_folders_table_leaves_out_is_named(folder, capsys):
    write_table(folder / "t.csv", "file,label", [["a.1.wav", "x"], ["b.wav", "y"]])
    bench.read_labelled(folder / "site/..")
    assert "1 .wav (site/c.wav)" in capsys.readouterr().err


def test_two_annotations_of_one_label_studio_task_are_no_tags(folder):
    name = next(iter(EVENTS))
    annotations = [{"result": [{"value": {"choices": [choice]}}]} for choice in ("cat", "dog")]
    (folder / "export.json").write_text(
        json.dumps([{"data": {"audio": f"{name}.wav"}, "annotations": annotations}])
    )
    with pytest.raises(bench.InputError, match="has another annotation"):
        bench.read_labelled(folder / "export.json")


def test_label_studio_tasks_that_nobody_has_done_are_counted(folder, capsys):
    tasks = [{"data": {"audio": "c.wav"}, "annotations": []}, studio_task("b", EVENTS["b"])]
    (folder / "export.json").write_text(json.dumps(tasks))
    assert events_of(bench.read_labelled(folder / "export.json")) == FLAT[2:]
    assert "1 tasks have no annotation" in capsys.readouterr().err
