"""The order of runs, rates that are dropped, boards on the way, `--budget` and `--jobs`."""

import json
import shlex
import signal
import subprocess
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import BENCH, TINY, cli, clip_set, ranked, records

import bench
from bench.runs.execution import sharing
from bench.runs.execution.sharing import Load, on_gpus, on_the_cpu
from bench.runs.planning.shortening import shortened
from bench.training.pace import Pace

SLOW = """
import time
from tiny import Tiny, TinyEncoder


class SlowEncoder(TinyEncoder):
    def forward(self, mel):
        time.sleep(self.pause * self.training)
        return super().forward(mel)


class Slow(Tiny):
    name = "slow"
    recipe = Tiny.recipe.model_copy(update={"epochs": 2000, "patience": None})
    pause: float = 0.01

    def encoder(self, frames):
        encoder = SlowEncoder(16)
        encoder.pause = self.pause
        return encoder


class Slower(Slow):
    name = "slower"
    pause: float = 0.4
"""


@pytest.fixture
def grid(tmp_path, monkeypatch):
    (tmp_path / "slow.py").write_text(SLOW)
    monkeypatch.setenv("PYTHONPATH", str(TINY.parent), prepend=":")
    monkeypatch.chdir(tmp_path)
    clip_set(tmp_path / "tones", noise=0.5)
    return ["run", "--dataset", "./tones", "--groups", "none", "--plugin", TINY, "--plugin", "slow.py"]


def test_later_seeds_take_the_rate_that_won_on_the_first(tmp_path):
    given = {
        "dataset": clip_set(tmp_path / "tones", noise=0.5),
        "models": "tiny",
        "plugin": TINY,
        "workspace": tmp_path,
    }
    given |= {"lr": [1e-6, 0.03], "seeds": [2, 0, 1], "groups": "none"}
    assert [row["state"] for row in bench.run(**given, dry_run=True)].count(
        "to do if its learning rate wins"
    ) == 4
    (row,) = ranked(bench.run(**given))
    ran = sorted(
        (record["spec"]["recipe"]["lr"], record["spec"]["seed"]) for record in records(tmp_path).values()
    )
    assert ran == [(1e-6, 2), (0.03, 0), (0.03, 1), (0.03, 2)] and (row["lr"], row["seeds"]) == (
        0.03,
        [0, 1, 2],
    )
    assert [row["state"] for row in bench.run(**given, dry_run=True)] == ["finished"] * 4


def test_the_cheapest_row_comes_first_with_a_board_and_a_long_grid_says_what_is_quicker(grid, tmp_path):
    words = map(str, [*BENCH, *grid, "--models", "slower,tiny", "--splits", "folds"])
    process, board = (
        subprocess.Popen(words, stderr=subprocess.PIPE, text=True),
        tmp_path / "leaderboards/tones.json",
    )
    deadline = time.monotonic() + 90
    while not board.exists() and process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.1)
    is_running = process.poll() is None
    process.send_signal(signal.SIGINT)
    said = process.communicate()[1]
    assert is_running and process.returncode == 130 and "Traceback" not in said
    assert [(row["model"], row["runs"]) for row in ranked(json.loads(board.read_text()))] == [("tiny", 5)]
    advised = [shlex.split(line)[1:] for line in said.splitlines() if line.startswith("  bench run")]
    assert "--budget" in advised[0] and "yamnet" in cli(*advised[1], "--dry-run").stdout


def test_a_budget_resolves_to_ordinary_settings_and_leaves_out_what_cannot_learn(grid, tmp_path):
    words = [*grid, "--models", "slower,slow,tiny", "--budget", "24s"]
    said = cli(*words).stderr
    assert "slower is left out: it needs" in said and "tiny: its whole recipe" in said
    ran = records(tmp_path)
    slow = next(record for record in ran.values() if record["spec"]["model"]["name"] == "slow")
    assert len(ran) == 2 and slow["budget"] == 24 and 70 <= slow["curves"][-1]["step"] < 2400
    rows = {row["model"]: row for row in ranked(bench.leaderboard("tones"))}
    assert rows["tiny"]["settings"] == {} and {"epochs", "steps"} & set(rows["slow"]["settings"])
    assert (
        slow["command"] in (tmp_path / "leaderboards/tones.md").read_text()
        and "--budget" not in slow["command"]
    )
    assert f"{slow['id']} " in cli(*shlex.split(slow["command"])[1:], "--dry-run").stdout
    assert "0 to do, 2 reused" in cli(*words).stderr and records(tmp_path) == ran


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"budget": "20"}, "with its unit"), ({"budget": "1m", "ray": "auto"}, "does not go with --ray")],
)
def test_a_bad_budget_is_refused(changes, cause):
    with pytest.raises(bench.InputError, match=cause):
        bench.run(dataset="demo", **changes)


@given(st.floats(0.001, 2), st.integers(1, 500), st.floats(0, 3), st.floats(0.05, 0.95))
def test_a_shortened_run_fills_most_of_its_share_and_no_more(update, a_pass, validating, share):
    pace = Pace(
        update=update,
        updates=50 * a_pass,
        updates_a_pass=a_pass,
        validation=validating * update * a_pass / 10,
        validations=50,
    )
    seconds = share * pace.seconds
    settings, updates = shortened(pace, seconds)
    validations = settings.get("epochs") or settings["steps"] // settings["validate_steps"]
    taken = updates * pace.update + validations * pace.validation
    assert validations >= 3 and (updates < 50 or 0.7 * seconds <= taken <= seconds * (1 + 1e-9))


def test_jobs_follow_from_the_grid():
    light, heavy = Load(60, heavy=False), Load(3600, heavy=True)
    assert on_the_cpu([light] * 4, cores=2) == 2
    assert on_the_cpu([light], cores=2) == on_the_cpu([Load(1, heavy=False)] * 4, cores=2) == 1
    assert on_the_cpu([light, light, heavy], cores=2) == 1
    assert on_gpus(35, [8 * 2**30], cores=16) == on_gpus(1, [80 * 2**30], cores=16) == 1
    assert on_gpus(35, [80 * 2**30], cores=2) == 2


def test_a_run_that_is_left_alone_gets_the_threads_of_its_whole_grid(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(sharing, "on_the_cpu", lambda loads, cores: min(len(loads), cores))
    given = {"dataset": clip_set(tmp_path / "tones"), "models": "tiny", "plugin": TINY, "workspace": tmp_path}
    given |= {"seeds": [0, 1], "groups": "none", "device": "cpu"}
    bench.run(**given)
    cli("forget", next(iter(records(tmp_path))), "--workspace", tmp_path)
    bench.run(**given)
    hardware = [record["outcome"]["cost"]["hardware"] for record in records(tmp_path).values()]
    assert len(hardware) == 2 and all("1 thread" in text for text in hardware)
