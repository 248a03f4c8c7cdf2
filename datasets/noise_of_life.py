"""noise-of-life: 1,309 household clips in 21 classes. Takes of one recording are not marked."""

from pathlib import Path

import pandas as pd

import bench

from .github_archive import fetch_clips

URL = "https://github.com/amsehili/noise-of-life/archive/a8fb56f44705515f408e47bccc340637b118916e.zip"
CLIPS_SHA256 = "46e4f45de241770bebe535e2d7a713b50cb85ff0b06f8af146950606e5410391"


def read(folder: Path) -> pd.DataFrame:
    paths = bench.find_audio(folder)
    if not any(path.parent.name == "BabyCry" for path in paths):
        raise bench.InputError(f"{folder} holds no noise-of-life clip, such as 'BabyCry/babyCry-001.wav'.")
    return pd.DataFrame({"path": paths, "label": [path.parent.name for path in paths]})


def fetch(folder: Path) -> None:
    fetch_clips(URL, folder, CLIPS_SHA256)


NOISE_OF_LIFE = bench.Dataset(
    name="noise-of-life",
    card=bench.Card(
        title="noise-of-life",
        source="https://github.com/amsehili/noise-of-life",
        licence="CC0, except some Freesound clips under other Creative Commons licences",
        origins=("Freesound",),
        citation="A. Sehili. noise-of-life: a database of everyday sounds. github.com/amsehili/noise-of-life",
        notes=(
            "soundbench's defaults for probes and for finding recordings were chosen on this set, which may "
            "flatter the probes a little.",
        ),
    ),
    source=bench.Source(read, fetch, by_hand=f"Download {URL} and unpack it."),
)
