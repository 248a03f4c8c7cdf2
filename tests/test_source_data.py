"""`fit` and `inspect --html` find a run's data by its content."""

import json
import shutil
from contextlib import chdir

import numpy as np
import pytest
from support import clip_set, event_set, records, write_table

import bench
from bench.errors import InputError
from bench.records.workspace import Workspace
from bench.runs.planning.source_data import find_verified_audio, prepare_source_data

OPTIONS = {"models": "mel-stats", "method": "probe", "jobs": 1}


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """A workspace with a run on class directories and one with --eval-table, both by relative paths."""
    root = tmp_path_factory.mktemp("source") / "original"
    paths = sorted(clip_set(root / "clips", recordings=6).rglob("*.wav"))
    rows = [(path.relative_to(root).as_posix(), path.parent.name) for path in paths]
    write_table(root / "train.csv", "filename,label", rows[::2])
    write_table(root / "test.csv", "filename,label", rows[1::2])
    with chdir(root):
        bench.run(dataset="./clips", **OPTIONS)
        bench.run(dataset="train.csv", eval_table="test.csv", groups="none", **OPTIONS)
    return root.rename(root.with_name("template"))


@pytest.fixture
def root(template, tmp_path, monkeypatch):
    """A copy of the workspace. The working directory has other data under the same relative paths."""
    clip_set(tmp_path / "other/clips", recordings=6, noise=0.03)
    for name in ("train.csv", "test.csv"):
        shutil.copy(template / name, tmp_path / "other")
    monkeypatch.chdir(tmp_path / "other")
    return shutil.copytree(template, tmp_path / "workspace", ignore=shutil.ignore_patterns("mlflow*"))


def read_source_paths(root, board="clips", **overrides):
    _, prepared = prepare_source_data(Workspace(root).records(board), {"workspace": root, **overrides})
    return prepared.corpus.paths


def downgrade_run(root, record_format):
    """Remove from the run on `clips` what earlier releases did not store."""
    (run_directory,) = root.glob("runs/clips/*/")
    for path in run_directory.glob("*.npz"):
        arrays = dict(np.load(path))
        del arrays["audio_digests"]
        np.savez(path, **arrays)
    if record_format == 1:
        record = json.loads((run_directory / "record.json").read_text())
        del record["data"]["content"]
        (run_directory / "record.json").write_text(json.dumps(record))


def relabel_clip(root, filename):
    path = root / "clips" / filename
    return path.rename(root / "clips" / ("mid" if path.parent.name == "low" else "low") / path.name)


def test_fit_trains_on_the_runs_data_and_not_on_the_working_directorys(root):
    for board in ("clips", "train"):
        assert all(root in path.parents for path in read_source_paths(root, board))
    (run,) = Workspace(root).records("clips")
    fit_id = bench.fit(run.record.id, root)
    assert records(root)[fit_id]["data"]["sizes"] == {"train": 36}


@pytest.mark.parametrize("record_format", [1, 2])
def test_moved_data_is_accepted_and_other_data_refused(root, tmp_path, record_format):
    downgrade_run(root, record_format)
    moved = (root / "clips").rename(tmp_path / "moved")
    assert len(read_source_paths(root, dataset=moved)) == 36
    for overrides in ({}, {"dataset": "./clips"}):
        with pytest.raises(InputError, match="differ from the data that run"):
            read_source_paths(root, **overrides)
        with pytest.raises(InputError, match="differ from the data that run"):
            find_verified_audio(Workspace(root).records("clips"), {"workspace": root, **overrides})


def test_fit_refuses_a_relabeled_training_clip(root):
    (run,) = Workspace(root).records("clips")
    held_out = find_verified_audio([run], {"workspace": root}).values()
    training_clip = min(set((root / "clips").rglob("*.wav")) - set(held_out))
    relabel_clip(root, training_clip)
    with pytest.raises(InputError, match="differ from the data that run"):
        bench.fit(run.record.id, root)


@pytest.mark.parametrize("part", ["test.npz", "validation.npz"])
def test_fit_refuses_a_relabeled_clip_of_the_evaluation_table(root, part):
    (run,) = Workspace(root).records("train")
    filename = str(np.load(run.folder / part)["filenames"][0])
    label, text = filename.split("/")[1], (root / "test.csv").read_text()
    new_label = "mid" if label == "low" else "low"
    (root / "test.csv").write_text(text.replace(f"{filename},{label}", f"{filename},{new_label}"))
    with pytest.raises(InputError, match="differ from the data that run"):
        read_source_paths(root, "train")


def test_the_listening_page_follows_a_moved_clip_and_omits_a_replaced_one(root):
    (run,) = Workspace(root).records("clips")
    moved, replaced, unchanged = run.tested.filenames[:3].tolist()
    new_path = relabel_clip(root, moved)
    shutil.copy(f"clips/{replaced}", root / "clips" / replaced)
    paths = find_verified_audio([run], {"workspace": root})
    assert (paths[moved], paths[unchanged]) == (new_path, root / "clips" / unchanged)
    assert replaced not in paths


def test_a_detector_is_fitted_and_compared_across_a_moved_event(tmp_path, capsys):
    training_table = event_set(tmp_path / "train", 8, 2.0)
    evaluation_table = event_set(tmp_path / "test", 12, 2.0, name="test")
    options = OPTIONS | {"eval_table": evaluation_table, "groups": "none", "epochs": 1, "workspace": tmp_path}
    bench.run(dataset=training_table, **options)
    assert len(read_source_paths(tmp_path, "events")) == 20

    (run,) = Workspace(tmp_path).records()
    lines = [line.split("\t") for line in evaluation_table.read_text().splitlines()]
    event = next(line for line in lines if line[0] in run.tested.filenames and line[1])
    event[1:3] = (str(float(time) + 0.01) for time in event[1:3])
    evaluation_table.write_text("".join("\t".join(line) + "\n" for line in lines))
    with pytest.raises(InputError, match="differ from the data that run"):
        bench.fit("mel-stats", tmp_path)

    bench.run(dataset=training_table, **options)
    assert "bench compare mel-stats mel-stats@previous" in capsys.readouterr().err
    common = bench.compare("mel-stats", "mel-stats@previous", workspace=tmp_path)["common"]
    assert (common["relabeled_count"], common["excluded_count"], common["matched_by"]) == (1, 1, "audio")
