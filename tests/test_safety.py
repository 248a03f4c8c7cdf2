"""Nothing of the user's is lost, and a damaged file costs one run at most."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import soundfile
from made_up_records import add_run
from support import BENCH, RATE, TINY, cli, clip_set, mlflow_runs, ranked, records

import bench
from bench.data.audio import decoding
from bench.data.audio.scan import scan
from bench.features.store import Store
from bench.files import file_digest, lock
from bench.records.workspace import Workspace


@pytest.fixture(scope="module")
def _trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("safety")
    run(root / "space", clip_set(root / "tones"))
    return root


@pytest.fixture
def space(_trained, tmp_path):
    """A copy of a workspace with two runs, and the data beside it."""
    shutil.copytree(_trained / "tones", tmp_path / "tones")
    return shutil.copytree(_trained / "space", tmp_path / "space", symlinks=True)


def run(space, tones=None):
    tones = tones or space.with_name("tones")
    return ranked(
        bench.run(dataset=tones, models="tiny", plugin=TINY, seeds=[0, 1], epochs=2, workspace=space)
    )


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def test_a_users_files_beside_a_board_are_left_alone(tmp_path):
    boards = tmp_path / "leaderboards"
    add_run(Workspace(tmp_path))
    bench.leaderboard(workspace=tmp_path, write=True)
    ours = [path for path in boards.rglob("*") if path.is_file() and "records" not in path.parts]
    theirs = [path for path in ours if path.name != "board.json"]
    for path in theirs:
        path.write_text("mine")
    add_run(Workspace(tmp_path), model="other")
    for _ in range(2):
        bench.leaderboard(workspace=tmp_path, write=True)
    assert {path.read_text() for path in theirs} == {"mine"}
    assert "scores-strict-8-2.soundbench.png" in (boards / "toy.soundbench.md").read_text()
    assert "toy.soundbench.md" in (boards / "index.md").read_text()
    assert not list(boards.rglob("*.soundbench.soundbench.*"))


def test_clearing_the_cache_takes_only_what_we_wrote(space, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(cache := tmp_path / "project"))
    names = [
        "features/mfcc.npy",
        "features/old/index.json",
        "scans/01.txt",
        "datasets/mine/a.wav",
        "weights/best.pth",
    ]
    for path in (theirs := [cache / name for name in names]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    run(tmp_path / "fresh", space.with_name("tones"))
    cli("data", "fetch", "demo")
    cli("cache", "clear", "--downloads")
    assert {path for path in cache.rglob("*") if path.is_file() and path.suffix != ".lock"} == set(theirs)


def test_another_tools_runs_are_passed_over(space):
    for folder in (space / "runs/exp/one", space / "runs/tones/notes", space / "leaderboards/mine"):
        folder.mkdir(parents=True)
        for name in ("record.json", "board.json"):
            (folder / name).write_text('{"loss": 1}')
    listed = cli("list", "--workspace", space)
    assert (listed.stdout.count("finished"), listed.stderr) == (2, "")
    assert {row["dataset"] for row in bench.leaderboard(workspace=space, write=True)} == {"tones"}


@pytest.mark.parametrize("name", ["record.json", "test.npz"])
def test_a_damaged_run_is_mended_or_costs_itself_alone(space, name):
    before, first = ranked(bench.leaderboard(workspace=space)), min(records(space))
    own, copy = space / "runs/tones" / first / name, space / "leaderboards/tones/records" / first / name
    whole = own.read_bytes()
    for path in (own, copy):
        cut_short(path)
        assert ranked(bench.leaderboard(workspace=space, write=True)) == before
        assert path.read_bytes() == whole
    cut_short(own)
    cut_short(copy)
    shown = cli("leaderboard", "--workspace", space, "--format", "json")
    assert json.loads(shown.stdout)[0]["runs"] == 1 and "is damaged" in shown.stderr
    assert run(space)[0]["metrics"] == before[0]["metrics"]


def test_cut_weights_are_trained_again(space):
    first, clip = min(records(space)), next(space.with_name("tones").rglob("*.wav"))
    whole = (weights := space / "runs/tones" / first / "weights.safetensors").read_bytes()
    cut_short(weights)
    refused = cli("predict", first, clip, "--workspace", space, "--plugin", TINY, status=2)
    assert "are damaged" in refused.stderr
    run(space)
    assert weights.read_bytes() == whole
    assert [each.info.status for each in mlflow_runs(space, "tones")[1]] == ["FINISHED"] * 2
    if sys.platform != "win32":
        assert weights.stat().st_mode == weights.with_name("record.json").stat().st_mode


@pytest.mark.parametrize("damage", [cut_short, lambda path: path.write_text("no database" * 99)])
def test_a_damaged_store_and_board_state_are_rebuilt(space, damage):
    first, second = sorted(records(space))
    damage(space / "runs/mlflow.db")
    damage(space / "leaderboards/tones/board.json")
    cli("forget", first, "--workspace", space)
    assert json.loads((space / "leaderboards/tones.json").read_text())[0]["run_ids"] == [second]
    assert not list(space.rglob("*.soundbench.*"))
    run(space)
    assert len(mlflow_runs(space, "tones")[1]) == 2


def test_a_running_run_is_not_forgotten(space):
    first, second = sorted(records(space))
    with lock(Workspace(space).run_folder("tones", second)):
        assert "is running" in cli("forget", first, second, "--workspace", space, status=2).stderr
    assert len(records(space)) == 2


def test_audio_that_changes_while_features_are_made_is_not_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    tones, mono = clip_set(tmp_path / "tones"), decoding.SndfileAudio.mono
    scan(sorted(tones.glob("*/*")), sketched=True)

    def edit_then_decode(audio):
        soundfile.write(os.fsdecode(audio.file.name), np.zeros(RATE), RATE)
        return mono(audio)

    monkeypatch.setattr(decoding.SndfileAudio, "mono", edit_then_decode)
    with pytest.raises(bench.RunsFailed, match="has changed since it was checked"):
        run(tmp_path, tones)
    edited = {file_digest(path) for path in tones.glob("*/*")}
    assert all(Store(folder).names() <= edited for folder in (tmp_path / "cache/features").glob("[!.]*"))


def test_absurd_samples_name_their_file(tmp_path):
    soundfile.write(clip_set(tmp_path) / "low/loud.wav", np.full(RATE, 1e25), RATE, "FLOAT")
    assert "loud.wav: holds samples as large as 1e+25" in cli("data", "split", tmp_path, status=2).stderr


def test_a_plugin_that_prints_spoils_no_result(space, tmp_path):
    (plugin := tmp_path / "chatty.py").write_text(TINY.read_text() + "print('hello')\n")
    done = cli("data", "check", tmp_path / "tones", "--json", "--plugin", plugin)
    assert json.loads(done.stdout)["clips"] == 48 and "hello" in done.stderr


def test_a_cache_that_cannot_be_written_says_what_to_do(tmp_path):
    (tmp_path / "file").touch()
    environment = os.environ | {"BENCH_CACHE": str(tmp_path / "file/cache")}
    for dataset in (clip_set(tmp_path / "tones"), "demo"):
        done = cli(
            "run",
            "--dataset",
            dataset,
            "--models",
            "tiny",
            "--plugin",
            TINY,
            cwd=tmp_path,
            env=environment,
            status=2,
        )
        assert "Set BENCH_CACHE" in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="signals to a process group")
@pytest.mark.parametrize("seconds", [0.1, 0.2, 0.5, 1.5])
def test_ctrl_c_at_start_up_is_quiet(tmp_path, seconds):
    command = [*BENCH, "run", "--dataset", clip_set(tmp_path / "tones"), "--models", "tiny", "--plugin", TINY]
    process = subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a shell's background job ignores it
    )
    time.sleep(seconds)
    os.killpg(process.pid, signal.SIGINT)
    printed = process.communicate()[1]
    assert process.returncode in (130, -signal.SIGINT)
    assert "bench/" not in printed  # on a slow machine it may come while Python itself starts
