"""Small sets of real audio files, and the command line."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile

ROOT = Path(__file__).resolve().parents[1]
TINY = ROOT / "tests" / "plugins" / "tiny.py"
FAULTY = TINY.with_name("faulty.py")
BENCH = [sys.executable, "-P", "-m", "bench"]
RATE = 8000
PITCHES = {"low": 300, "mid": 1000, "high": 2800}


def cli(*arguments, status=0, **options):
    done = subprocess.run([*BENCH, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def write_sound(path, seconds, events, rng, noise=0.02):
    """Noise with a tone for each (onset, offset, class)."""
    time = np.arange(round(seconds * RATE)) / RATE
    samples = noise * rng.standard_normal(len(time))
    for onset, offset, label in events:
        tone = 0.2 * np.sin(2 * np.pi * PITCHES[label] * rng.uniform(0.95, 1.05) * time)
        samples += tone * ((time >= onset) & (time < offset))
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE)


def clip_set(folder, recordings=8, takes=2, noise=0.02):
    """A folder a class, with files named `CLASS+RECORDING_TAKE.wav` of 0.3 to 1 s."""
    rng = np.random.default_rng(0)
    for label in PITCHES:
        for number in range(recordings * takes):
            path = folder / label / f"{label}{number // takes}_{number % takes}.wav"
            write_sound(path, rng.uniform(0.3, 1), [(0, 1, label)], rng, noise)
    return folder


def event_set(folder, clips=30, seconds=3.0, labels=("low", "high"), name="events"):
    """A DESED table beside its audio. Each clip has one burst of about a second, but every tenth has none."""
    rng = np.random.default_rng([1, clips])
    lines = ["filename\tonset\toffset\tevent_label"]
    for number in range(clips):
        length = rng.uniform(0.7, 1.2)
        onset = round(rng.uniform(0, seconds - length), 2)
        events = [(onset, round(onset + length, 2), labels[number % len(labels)])] if number % 10 != 9 else []
        write_sound(folder / f"{name}{number}.wav", seconds, events, rng)
        lines += [f"{name}{number}.wav\t" + "\t".join(map(str, event)) for event in events or [("", "", "")]]
    (folder / f"{name}.tsv").write_text("\n".join(lines) + "\n")
    return folder / f"{name}.tsv"


def records(workspace):
    """Every record under runs/, by id."""
    found = (json.loads(path.read_text()) for path in sorted(workspace.glob("runs/*/*/record.json")))
    return {record["id"]: record for record in found}


def ranked(rows):
    return [row for row in rows if not row["reference"]]


def mlflow_runs(where, experiment):
    """The client and the runs of a workspace, or of a tracking URI."""
    from mlflow import MlflowClient

    client = MlflowClient(where if isinstance(where, str) else f"sqlite:///{where}/runs/mlflow.db")
    return client, client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def can_unshare(*kinds):
    command = ["unshare", "--map-root-user", *kinds, "true"]
    return sys.platform == "linux" and subprocess.run(command, capture_output=True).returncode == 0


def trainer_for(device=None, **given):
    """The trainer of a grid's one run, to take single steps with."""
    from bench.plugins.registry import Registry
    from bench.runs.planning.grid import plan
    from bench.runs.settings import Settings
    from bench.runs.stages import Stages

    settings = Settings.gather(None, given)
    run = Stages(plan(settings, Registry(settings.plugin)).runs[0].job, device or "cpu")
    return run.fitter(run.training_labels(), run.method.frames(run.features()))


def tag_set(folder, clips=60):
    """Clips of 1 to 2 s with any of the tones, each for 0.3 s. Returns each file's tags."""
    rng, tags = np.random.default_rng(2), {}
    for number in range(clips):
        seconds = rng.uniform(1, 2)
        tags[f"{number}.wav"] = own = [label for label in PITCHES if rng.random() < 0.45]
        onsets = rng.uniform(0, seconds - 0.3, len(own))
        write_sound(folder / f"{number}.wav", seconds, zip(onsets, onsets + 0.3, own, strict=True), rng)
    return tags


def write_table(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path
