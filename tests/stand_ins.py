"""Generated audio under the real AGS and DESED file names, beside copies of the real tables.

Each class is a tone in noise, so that a model can learn it. No score on it says anything about those sets.
"""

import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

RATE = 8_000


def ags_stand_in(shared: Path, folder: Path, seconds: float = 0.5) -> Path:
    """Both AGS sets. Clips last from half of `seconds` to all of it, and some are in both folders."""
    tables = shutil.copytree(shared / "data/ags", folder / "tables", copy_function=shutil.copyfile)
    tables.chmod(0o755)
    main = [name for table in tables.glob("*-82-*.csv") for name in pd.read_csv(table)["slice_file_name"]]
    clear = [
        Path(clip["wav"]).name
        for table in tables.glob("*.json")
        for clip in json.loads(table.read_text())["data"]
    ]
    for subfolder, names in (("AGS-4000", main), ("AGS", clear)):
        for name in names:
            length = seconds * (0.5 + zlib.crc32(name.encode()) % 101 / 200)
            tone = 200 + 100 * int(name.split("-")[1])
            _write(folder / subfolder / "audioset" / name, length, [(0, length, tone)])
    return folder


def desed_stand_in(shared: Path, folder: Path, seconds: float = 10.0, clips: int | None = None) -> Path:
    """Both DESED sets in their archives' layouts. `clips` keeps that many of each, in shortened tables."""
    for source, table, audio in (
        ("synthetic.tsv", "synthetic_dataset.csv", "audio/train/synthetic"),
        ("public.tsv", "metadata/eval/public.tsv", "audio/eval/public"),
    ):
        events = pd.read_csv(shared / "data/desed" / source, sep="\t")
        tones = {label: 300 + 330 * at for at, label in enumerate(sorted(events["event_label"].unique()))}
        (folder / table).parent.mkdir(parents=True, exist_ok=True)
        if clips is None:
            shutil.copyfile(shared / "data/desed" / source, folder / table)
        else:
            names = events["filename"].drop_duplicates().sample(frac=1, random_state=0).head(clips)
            events = events[events["filename"].isin(names)]
            events.to_csv(folder / table, sep="\t", index=False)
        by_clip = {}
        for event in events.itertuples():
            by_clip.setdefault(event.filename, []).append(
                (event.onset, event.offset, tones[event.event_label])
            )
        for name, sounds in by_clip.items():
            _write(folder / audio / name, seconds, sounds)
    return folder


def _write(path: Path, seconds: float, sounds: list[tuple[float, float, int]]) -> None:
    """Noise that the name seeds, with a tone for each (onset, offset, hertz)."""
    rng = np.random.default_rng(list(path.name.encode()))
    samples = (rng.random(round(seconds * RATE), np.float32) - 0.5) * 0.1
    for onset, offset, hertz in sounds:
        span = samples[round(onset * RATE) : round(offset * RATE)]
        phase = np.arange(len(span), dtype=np.float32) * (2 * np.pi * hertz / RATE)
        span += rng.uniform(0.05, 0.2) * np.sin(phase)
    path.parent.mkdir(parents=True, exist_ok=True)
    # libsndfile syncs a path to disk on closing, which is slow over thousands of files.
    with path.open("wb") as file:
        soundfile.write(file, samples, RATE, "PCM_16", format="WAV")
