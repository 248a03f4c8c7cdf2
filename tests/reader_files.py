"""Every file and data set that the manual's examples name, tiny and generated."""

import shutil

import numpy as np
import soundfile
import soxr
import torch
from safetensors.torch import save_file
from support import PITCHES, ROOT, event_set, write_sound

from bench_models.mobilenetv2 import MobileNetV2
from bench_models.panns import Panns

ESC_CLASSES = {"Rain": None, "Sea waves": None, "Fire crackling": None, "Dog bark": "low", "Rooster": "high"}


def fill_cache(cache):
    """The named sets, as if they had been downloaded."""
    rng, sets = np.random.default_rng(0), cache / "datasets"
    for number, (label, pitch) in enumerate(ESC_CLASSES.items()):
        for fold in range(1, 6):
            path = sets / "esc10" / f"00{number} - {label}" / f"{fold}-{number}{fold}-A.wav"
            write_sound(path, 1, [(0.2, 0.8, pitch)] if pitch else [], rng)
    clips = {
        f"V{video}-{label}-1.wav": pitch
        for video in range(10)
        for label, pitch in zip((1, 2, 3), PITCHES, strict=True)
    }
    for name, pitch in clips.items():
        write_sound(sets / "ags" / name, 0.5, [(0, 1, pitch)], rng)
    for side, names in (("train", list(clips)[:24]), ("eval", list(clips)[24:])):
        (sets / "ags" / f"{side}-82-5-1.csv").write_text("\n".join(["slice_file_name", *names]))
        entries = ",".join(f'{{"wav": "{name}"}}' for name in names)
        (sets / "ags" / f"{side}-55-3.json").write_text(f'{{"data": [{entries}]}}')
    event_set(sets / "desed", 12, 2.0, name="synthetic")
    event_set(sets / "desed-public", 6, 2.5, name="public")
    for label, pitch in zip(("BabyCry", "Keys", "Water"), PITCHES, strict=True):
        for take in range(10):
            write_sound(sets / "noise-of-life" / label / f"{take}.wav", 0.5, [(0, 1, pitch)], rng)
    for folder in sets.iterdir():
        (folder / ".fetched").touch()


def write_new_recordings(folder):
    """What the walk-through predicts on. `door.wav` is at MobileNetV2's sample rate, as its export needs."""
    rng = np.random.default_rng(1)
    write_sound(folder / "morning.wav", 6, [(0, 2, "low"), (4, 6, "high")], rng)
    write_sound(folder / "new/door.wav", 0.5, [(0, 1, "low")], rng)
    samples, rate = soundfile.read(folder / "new/door.wav")
    wanted = MobileNetV2().front_ends()[0].rate
    for path in (folder / "door.wav", folder / "new/door.wav"):
        soundfile.write(path, soxr.resample(samples, rate, wanted), wanted)


def fill_workspace(folder, cache):
    """A clone's boards, the reader's own files, and two other workspaces beside them."""
    rng = np.random.default_rng(0)
    shutil.copytree(ROOT / "leaderboards", folder / "leaderboards")
    for other in ("colleague", "cluster"):
        shutil.copytree(ROOT / "leaderboards/esc10", folder.parent / other / "leaderboards/esc10")
    for name in ("my-clips", "kitchen"):
        for label in PITCHES:
            for take in range(8):
                write_sound(folder / name / label / f"rec{take}_{label}.wav", 0.5, [(0, 1, label)], rng)

    shutil.copy(event_set(folder, 12, 2.0, name="strong"), folder / "validation.tsv")
    _, *events = (line.split("\t") for line in event_set(folder, 9, 2.5).read_text().splitlines())
    clicks = [f"{name}\t{float(onset) + 0.3}\t{label}" for name, onset, _, label in events]
    (folder / "clicks.tsv").write_text("\n".join(["filename\ttime\tevent_label", *clicks]))
    lengths = [f"strong{number}.wav\t2" for number in range(12)]
    (folder / "durations.tsv").write_text("\n".join(["filename\tduration", *lengths]))
    (folder / "predictions").mkdir()
    shutil.copy(folder / "strong.tsv", folder / "predictions" / "0.5.tsv")
    guesses = [f"{path.name},Rain" for path in (cache / "datasets/esc10").rglob("*.wav")]
    (folder / "scores.csv").write_text("\n".join(["filename,label", *guesses]))

    (folder / "downloads").mkdir()
    small = Panns(channels=Panns.quick["channels"]).encoder(100)
    torch.save({"model": small.state_dict()}, folder / "downloads" / "Wavegram_Logmel_Cnn14_mAP=0.439.pth")
    save_file(
        MobileNetV2().encoder(100).state_dict(prefix="encoder."), folder / "downloads/mobilenetv2.safetensors"
    )
