"""Ctrl-C and kill -9 at seeded moments, each followed by the same command."""

import json
import os
import random
import signal
import subprocess
import time
from contextlib import suppress

import psutil
from support import BENCH, TINY, cli, clip_set, mlflow_runs, records

EPOCHS, SEEDS = 40, 3


def epochs_done(workspace):
    with suppress(FileNotFoundError):
        return sum(len(record["curves"]) for record in records(workspace).values())
    return 0


def interrupt(command, workspace, ready, rng, environment):
    """Start the command, and stop it a random moment after `ready()`."""
    how = rng.choice([signal.SIGINT, signal.SIGKILL])
    process = subprocess.Popen(
        [*BENCH, *command],
        cwd=workspace,
        env=environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    while process.poll() is None and not ready():
        time.sleep(0.01)
    time.sleep(rng.uniform(0, 0.06))
    if process.poll() is not None:
        return False
    workers = psutil.Process(process.pid).children()
    # A terminal sends Ctrl-C to the whole group; kill -9 reaches the driver alone.
    os.killpg(process.pid, how) if how == signal.SIGINT else process.kill()
    log = process.communicate(timeout=60)[1]  # returns once the workers have gone too
    # Ctrl-C in the middle of Python's start or of an import is not ours to handle.
    assert "Traceback" not in log or "to do" not in log or "import" in log, log
    assert not [
        worker
        for worker in workers
        if worker.is_running()
        and worker.status() != psutil.STATUS_ZOMBIE
        and not psutil.wait_procs([worker], 5)[0]
    ]
    return True


def test_interruptions_change_no_score(tmp_path):
    rng = random.Random(0)
    tones = clip_set(tmp_path / "tones", noise=0.5)
    settings = ["--set", "tiny.patience=none", "--epochs", str(EPOCHS), "--seeds", "0,1,2", "--device", "cpu"]
    command = ["run", "--dataset", str(tones), "--models", "tiny", "--plugin", str(TINY), *settings]
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    broken.mkdir()
    environment = os.environ | {"BENCH_CACHE": str(tmp_path / "cache")}

    def after_seconds(seconds):
        deadline = time.monotonic() + seconds
        return lambda: time.monotonic() > deadline

    def after_epochs(count):
        target = epochs_done(broken) + count
        return lambda: epochs_done(broken) >= target

    # While starting, while MLflow's store is made, while training, and while the board is written.
    moments = [
        lambda: after_seconds(rng.uniform(0.3, 2)),
        lambda: (broken / "runs/mlflow.root").exists,
        lambda: after_seconds(rng.uniform(1.5, 3)),
    ]
    moments += [lambda: after_epochs(rng.randint(1, 14))] * 5
    moments += [
        lambda: (broken / "leaderboards/tones/records").exists,
        lambda: after_seconds(rng.uniform(0.1, 0.8)),
    ]
    progress = []
    for moment in moments:
        assert interrupt(command, broken, moment(), rng, environment)
        progress.append(epochs_done(broken))
    assert progress == sorted(progress), "work was lost"
    cli(*command, cwd=broken, env=environment)
    cli(*command, "--workspace", whole)

    assert records(broken).keys() == records(whole).keys()
    for run, record in records(whole).items():
        assert records(broken)[run]["curves"] == record["curves"]
        for name in ("weights.safetensors", "test.npz"):
            assert (broken / "runs/tones" / run / name).read_bytes() == (
                whole / "runs/tones" / run / name
            ).read_bytes()
    client, runs = mlflow_runs(broken, "tones")
    assert [run.info.status for run in runs] == ["FINISHED"] * SEEDS
    assert all(len(client.get_metric_history(run.info.run_id, "val_map")) == EPOCHS for run in runs)
    assert json.loads((broken / "leaderboards/tones.json").read_text())[0]["runs"] == SEEDS
