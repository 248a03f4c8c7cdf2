import hashlib
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
from local_server import serve_drive, serving, tar_of, zip_of
from stand_ins import ags_stand_in, desed_stand_in

import bench
from bench_datasets import ags, demo, demo_events, desed, desed_dcase, esc10, esc50, nips4bplus, noise_of_life
from bench_datasets.github_archive import clips_sha256

NAMED = [
    ags.AGS,
    ags.AGS_CLEAR,
    demo.DEMO,
    demo_events.DEMO_EVENTS,
    desed.DESED,
    desed_dcase.DESED_DCASE,
    esc10.ESC10,
    esc50.ESC50,
    noise_of_life.NOISE_OF_LIFE,
    nips4bplus.EVENTS,
    nips4bplus.TAGGED,
]


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    with serving(monkeypatch) as server:
        yield server


def serve_ags_tables(server, shared):
    for table in (shared / "data/ags").iterdir():
        server.files[ags.TABLES_URL + ags.TABLE_FOLDERS[table.suffix] + table.name] = table.read_bytes()


def fetched(source, folder):
    source.fetch(folder)
    return source.read(folder)


def on_disk(clips):
    return sum(path.is_file() for path in set(clips["path"]))


@pytest.mark.parametrize("dataset", NAMED, ids=lambda dataset: dataset.name)
def test_another_folder_is_refused_by_name(dataset, tmp_path):
    (tmp_path / "song.wav").touch()
    for table in ags.SHA256:
        text = "slice_file_name\nV-1-1.wav" if table.endswith("csv") else '{"data": [{"wav": "V-1-1.wav"}]}'
        (tmp_path / table).write_text(text)
    with pytest.raises(bench.InputError, match=f"{tmp_path} holds no"):
        dataset.source.read(tmp_path)


def test_ags_on_its_real_tables(shared, tmp_path, server):
    ags_stand_in(shared, tmp_path, seconds=0.02)
    for dataset, parts, classes, table in (
        (ags.AGS, [660, 2633], 20, "class_labels_pann-5-1.csv"),
        (ags.AGS_CLEAR, [394, 397], 6, "class_labels_ast-3.csv"),
    ):
        clips = dataset.source.read(tmp_path)
        assert clips.groupby("part").size().tolist() == parts
        assert len({path.read_bytes() for path in clips["path"]}) == sum(parts)
        authors = pd.read_csv(shared / "data/ags" / table, dtype=str).iloc[:, -2:].to_numpy().tolist()
        assert set(zip(clips["filename"].str.split("-").str[1], clips["label"], strict=True)) == {
            (class_id, name) for class_id, name in authors
        }
        assert clips["label"].nunique() == classes
        test, train = (part for _, part in clips.groupby("part"))
        videos, both = (test[column].isin(train[column]).sum() for column in ("group", "paper_group"))
        assert f"{videos} of its {len(test)} test clips" in dataset.split_notes["official"]
        assert f"{both} share both" in dataset.split_notes["official"]
    assert server.asked == []


def test_ags_downloads(shared, tmp_path, server):
    serve_ags_tables(server, shared)
    serve_drive(
        server, ags.DRIVE_FOLDER, {"07TCM-18-1.wav": b"", "AGS.zip": zip_of({"a/00ZCA-5-1.WAV": b""})}
    )
    clips = fetched(ags.AGS.source, bench.cache_folder("datasets", "ags"))
    assert (len(clips), clips["group"].nunique(), on_disk(clips)) == (3293, 921, 2)


def test_ags_audio_alone_gets_its_tables_or_says_how(shared, tmp_path, server):
    folder = tmp_path / "audio"
    folder.mkdir()
    (folder / "07TCM-18-1.wav").touch()
    with pytest.raises(bench.InputError, match=rf"404.*eval-82-5-1\.csv.*under {folder}"):
        ags.AGS.source.read(folder)
    serve_ags_tables(server, shared)
    assert len(ags.AGS.source.read(folder)) == 3293
    assert len(list(folder.iterdir())) == 1
    (folder / "train-55-3.json").write_text("<html>")
    with pytest.raises(bench.InputError, match="not the authors' table"):
        ags.AGS_CLEAR.source.read(folder)


def test_esc10_and_its_checksum(shared):
    clips = esc10.read(shared / "data/esc10")
    assert clips.groupby(["label", "fold"]).size().tolist() == [8] * 50
    assert clips["group"].nunique() == 304 and "Dog bark" in set(clips["label"])
    assert clips_sha256(shared / "data/esc10") == esc10.CLIPS_SHA256


@pytest.mark.parametrize(
    ("module", "clip", "label"),
    [(esc10, "002 - Rain/1-7-A.ogg", "Rain"), (noise_of_life, "BabyCry/babyCry-001.wav", "BabyCry")],
)
def test_a_pinned_download_keeps_only_the_right_clips(tmp_path, server, monkeypatch, module, clip, label):
    line = f"{clip} {hashlib.sha256(b'rain').hexdigest()}\n"
    monkeypatch.setattr(module, "CLIPS_SHA256", hashlib.sha256(line.encode()).hexdigest())
    server.files[module.URL] = zip_of({f"repository-x/{clip}": b"snow"})
    with pytest.raises(bench.InputError, match="checksum"):
        module.fetch(tmp_path)
    server.files[module.URL] = zip_of({f"repository-x/{clip}": b"rain"})
    module.fetch(tmp_path)
    assert module.read(tmp_path)["label"].tolist() == [label]


def test_nips4bplus_joins_its_two_sources_and_leaves_out_untimed_recordings(tmp_path, server, monkeypatch):
    clips = [f"nips4b_birds_trainfile00{number}.wav" for number in (1, 2, 3)]
    header = "file,type,class_name,species,start,length,label\n"
    events = [
        f"{header}{clips[0]},bird,{row}\n".encode() for row in ("A_call,a,1.0,0.25,0", "B_song,b,2,1,1")
    ]
    tags = (
        ",,,,,\n,,,class name >,A_call,B_song\nFilename,card_species,Empty,class number > ,1,2\n"
        f"{clips[0]},1,,\xad,1,\n{clips[1]},0,1,\xad,,\n{clips[2]},1,,\xad,,1\n,TOTAL,1,\xad,1,1\n"
    )
    tables = dict(zip(nips4bplus.EVENTS_SHA256, events, strict=True))
    server.files |= {nips4bplus.EVENTS_URL + name: table for name, table in tables.items()}
    audio = {f"x/train/{name}": b"" for name in clips} | {"x/test/nips4b_birds_testfile0001.wav": b""}
    server.files[nips4bplus.URL] = zip_of(audio | {f"x/{nips4bplus.TAGS}": tags.encode()})
    lines = "".join(f"train/{name} {hashlib.sha256().hexdigest()}\n" for name in clips)
    monkeypatch.setattr(nips4bplus, "CLIPS_SHA256", hashlib.sha256(lines.encode()).hexdigest())
    with pytest.raises(bench.InputError, match="checksum"):
        nips4bplus.fetch(tmp_path)
    sums = {name: hashlib.sha256(table).hexdigest() for name, table in tables.items()}
    monkeypatch.setattr(nips4bplus, "EVENTS_SHA256", sums)
    timed, tagged = fetched(nips4bplus.EVENTS.source, tmp_path), nips4bplus.TAGGED.source.read(tmp_path)
    assert timed[["filename", "label", "offset"]].fillna(0).to_numpy().tolist() == [
        [clips[0], "A_call", 1.25],
        [clips[0], "B_song", 3],
        [clips[1], "", 0],
    ]
    assert tagged[["filename", "label"]].to_numpy().tolist() == [[clips[0], "A_call"], [clips[1], ""]]
    assert on_disk(timed) == 2


def test_noise_of_life(shared):
    clips = noise_of_life.read(shared / "data/noise-of-life")
    assert (len(clips), clips["label"].nunique()) == (1309, 21)


def test_esc50_downloads(shared, tmp_path, server):
    table = {"ESC-50-master/meta/esc50.csv": (shared / "data/esc50.csv").read_bytes()}
    server.files[esc50.URL] = zip_of(table)
    with pytest.raises(bench.InputError, match="holds 0 clips"):
        esc50.fetch(tmp_path)
    names = pd.read_csv(shared / "data/esc50.csv")["filename"]
    server.files[esc50.URL] = zip_of(table | {f"ESC-50-master/audio/{name}": b"" for name in names})
    clips = fetched(esc50.ESC50.source, tmp_path)
    assert (on_disk(clips), clips["label"].nunique(), clips["fold"].nunique()) == (2000, 50, 5)
    assert clips.iloc[0][["label", "group"]].tolist() == ["dog", "100032"]


def test_desed_on_its_real_tables_in_either_layout(shared, tmp_path):
    desed_stand_in(shared, tmp_path, seconds=0.01)
    for rearranged in (False, True):
        if rearranged:
            shutil.move(tmp_path / "audio", tmp_path / "wavs")
            shutil.move(tmp_path / "synthetic_dataset.csv", tmp_path / "metadata/synthetic.tsv")
        train, test = desed.DESED.source.read(tmp_path), desed.DESED.official_test.read(tmp_path)
        assert (on_disk(train), len(train), set(train["part"])) == (2045, 6032, {"train"})
        assert on_disk(test) == 692
    assert set(train["label"]) == set(test["label"]) == set(desed.DESED.card.published[0].class_f1)


def test_desed_downloads(tmp_path, server, monkeypatch):
    rows = "filename\tonset\toffset\tevent_label\n{}\t0.5\t1.5\tDog\n"
    body = zip_of({"synthetic_dataset.csv": rows.format("1.wav"), "audio/train/synthetic/1.wav": b""})
    server.files[desed.SYNTHETIC_URL] = body
    monkeypatch.setattr(desed, "SYNTHETIC_CHECKSUM", f"md5:{hashlib.md5(body).hexdigest()}")
    name = "-a_b_0_10.wav"
    body = tar_of(
        {"d/metadata/eval/public.tsv": rows.format(name).encode(), f"d/audio/eval/public/{name}": b""}
    )
    server.files[desed.PUBLIC_URL] = body
    monkeypatch.setattr(desed, "PUBLIC_CHECKSUM", f"md5:{hashlib.md5(body).hexdigest()}")
    assert on_disk(fetched(desed.DESED.source, tmp_path)) == 1
    test = fetched(desed.DESED.official_test, tmp_path)
    assert on_disk(test) == 1 and test["group"].tolist() == ["-a_b"]


def test_published_figures_fit_their_papers_grids():
    assert [len(dataset.card.published) for dataset in NAMED] == [6, 48, 0, 0, 3, 0, 0, 0, 0, 0, 0]
    for dataset in NAMED:
        for row in dataset.card.published:
            assert row.model in dataset.paper.models and row.split in dataset.paper.splits
    best = max(ags.AGS_CLEAR.card.published, key=lambda row: row.metrics["accuracy"])
    assert (best.model, best.split, best.lr, best.metrics) == ("ast", "8:2", 1e-4, {"accuracy": 0.968})


def test_demo_can_be_learnt_but_is_not_trivial(tmp_path):
    clips = fetched(demo.DEMO.source, tmp_path)
    assert clips.groupby("label").size().tolist() == [42] * 8
    assert set(clips.groupby("group").size()) == {3}
    waves = np.stack([soundfile.read(path)[0] for path in clips["path"]])
    spectra = np.abs(np.fft.rfft(waves.reshape(len(waves), -1, 128)))
    features = np.log(spectra.std(axis=1) / spectra.mean(axis=1))
    distances = np.square(features[:, None] - features).sum(axis=2)
    groups, labels = clips["group"].to_numpy(str), clips["label"].to_numpy(str)
    distances[groups[:, None] == groups] = np.inf
    assert 0.4 < np.mean(labels[distances.argmin(axis=1)] == labels) < 0.95


def test_demo_events(tmp_path):
    demo_events.fetch(tmp_path)
    events = fetched(demo_events.DEMO_EVENTS.source, tmp_path)
    assert on_disk(events) == 150
    assert set(events["label"]) == set(demo.SOUNDS) - set(demo.BACKGROUNDS)
    assert events.groupby("group")["label"].nunique().tolist() == [6] * 10
    assert demo_events.DEMO_EVENTS.card.synthetic
