"""`bench run` against autrainer: timm's MobileNetV2 on ESC-10 fold 1, whole processes, cold caches."""

import csv
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import soundfile
from common import BENCH, Line, timed
from peers import install_peer

CONFIGS = {
    "config.yaml": """
defaults: [_autrainer_, _self_]
results_dir: results
experiment_id: speed
iterations: 12
progress_bar: false
device: {device}
hydra:
  sweeper:
    params:
      +seed: {seed}
      +batch_size: 16
      +learning_rate: 0.001
      dataset: ESC10
      model: MobileNetV2
      optimizer: AdamW
""",
    "dataset/ESC10.yaml": """
id: ESC10
_target_: autrainer.datasets.BaseClassificationDataset
path: data
features_subdir: log_mel_32k
index_column: filename
target_column: label
file_type: npy
file_handler: autrainer.datasets.utils.NumpyFileHandler
criterion: autrainer.criterions.CrossEntropyLoss
metrics: [autrainer.metrics.Accuracy]
tracking_metric: autrainer.metrics.Accuracy
transform:
  type: grayscale
""",
    "model/MobileNetV2.yaml": """
id: MobileNetV2
_target_: autrainer.models.TimmModel
timm_name: mobilenetv2_100
transfer: true
in_chans: 1
transform:
  type: grayscale
""",
}
OURS = "--models mobilenetv2 --dataset esc10 --splits fold1 --weights imagenet --epochs 12 --batch-size 16"
SETTINGS = ("bands=64", "crop_seconds=5", "lr=1e-3", "patience=none", "select_by=none", "trim_db=none")


def measure(
    scratch: Path, esc10: Path, seeds: int, device: str, their_seconds: list[float]
) -> Iterator[Line]:
    """`their_seconds` gains autrainer's times."""
    autrainer = install_peer("autrainer").with_name("autrainer")
    ours, theirs = [], []
    for seed in range(seeds):
        theirs.append(_theirs(scratch / f"theirs{seed}", esc10, seed, autrainer, device))
        their_seconds.append(theirs[-1][0])
        ours.append(_ours(scratch / f"ours{seed}", esc10, seed))
        print(f"seed {seed}: ours {ours[-1]}, autrainer {theirs[-1]}", file=sys.stderr)
    (our_time, our_score), (their_time, their_score) = (
        map(fmean, zip(*side, strict=True)) for side in (ours, theirs)
    )
    yield Line(
        f"`bench run`, MobileNetV2 on ESC-10, mean of {seeds} seeds",
        f"{our_time:.0f} s, accuracy {our_score:.3f}",
        f"autrainer: {their_time:.0f} s, accuracy {their_score:.3f}",
        f"{their_time / our_time:.2f}x",
        "3x",
    )


def _ours(folder: Path, esc10: Path, seed: int) -> tuple[float, float]:
    folder.mkdir()
    settings = [f"--set=mobilenetv2.{setting}" for setting in SETTINGS]
    run = timed([*BENCH, "run", *OURS.split(), *settings, "--data-dir", esc10, "--seeds", seed], folder)
    rows = json.loads((folder / "leaderboards/esc10.json").read_text())
    return run.seconds, rows[0]["metrics"]["accuracy"]["mean"]


def _theirs(folder: Path, esc10: Path, seed: int, autrainer: Path, device: str) -> tuple[float, float]:
    for name, text in CONFIGS.items():
        (folder / "conf" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "conf" / name).write_text(text.format(seed=seed, device=device))
    _lay_out(folder / "data", esc10)
    seconds = sum(timed([autrainer, step], folder).seconds for step in ("preprocess", "train"))
    results = next(folder.glob("results/speed/training/*/_test/test_holistic.yaml")).read_text()
    accuracy = re.search(r"accuracy:\s+all: ([\d.]+)", results)
    assert accuracy, results
    return seconds, float(accuracy[1])


def _lay_out(data: Path, esc10: Path) -> None:
    """Untimed. autrainer needs clips of one length, so the few others are written again at 5 s."""
    (data / "default").mkdir(parents=True)
    (data / "log_mel_32k").mkdir()
    parts: dict[str, list[tuple[str, str]]] = {"train": [], "dev": [], "test": []}
    for path in sorted(esc10.rglob("*.ogg")):
        info, copy = soundfile.info(path), data / "default" / path.name
        if abs(info.duration - 5.005) < 0.0051:
            copy.symlink_to(path)
        else:
            copy = copy.with_suffix(".wav")
            soundfile.write(copy, soundfile.read(path, 5 * info.samplerate, fill_value=0)[0], info.samplerate)
        parts[{"1": "test", "2": "dev"}.get(path.name[0], "train")].append((copy.name, path.parent.name))
    for part, rows in parts.items():
        with (data / f"{part}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("filename", "label"), *rows])
