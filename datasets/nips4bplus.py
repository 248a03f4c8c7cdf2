"""NIPS4Bplus: the NIPS4B 2013 bird recordings, with the challenge's tags and events that people timed."""

from functools import partial
from pathlib import Path

import pandas as pd

import bench

from .github_archive import fetch_clips

CACHE_NAME = "nips4bplus"  # the two sets share clips
# A copy of the challenge's files at a fixed commit: the challenge's own archive has no stated checksum.
URL = (
    "https://github.com/jasontran600/multibird_species_classification/archive/"
    "ba6c2cd4c1a5eb71578a9e00296016e3d11fa087.zip"
)
CLIPS = "nips4b_birds_trainfile*"
CLIPS_SHA256 = "40cce0b971b2744adf44235f880f569de075f80977b38b1bc3d1ada4b4f777e9"
TAGS = "nips4b_birdchallenge_train_labels.csv"
EVENTS_URL = (
    "https://raw.githubusercontent.com/fbravosanchez/NIPS4Bplus/e3f0f33f58b3d72d1e67e59a53e6ef27140e0b11/"
    "mod_data_lists/"
)
# Their split is of events, with one recording on both sides, so it is not used.
EVENTS_SHA256 = {
    "mod_all_classes_train_files.csv": "c8d3f75ad4ecc3239a1b142b99ef804ff5bdf8284c2e0747d222a33fbf49695f",
    "mod_all_classes_test_files.csv": "e4ffc439cc286fec28e432518823ec262dbe67e4dd7cc5f75d600443851ada2c",
}


def fetch(folder: Path) -> None:
    for name, sha256 in EVENTS_SHA256.items():
        bench.download(EVENTS_URL + name, folder / name, sha256)
    fetch_clips(URL, folder, CLIPS_SHA256, CLIPS)


def read_events(folder: Path) -> pd.DataFrame:
    return _read(folder)[0]


def read_tags(folder: Path) -> pd.DataFrame:
    return _read(folder)[1]


def _read(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Events and tags, of the same clips. A tagged clip that nobody timed is in neither."""
    tables = bench.find_files(folder, [TAGS, *EVENTS_SHA256])
    if lacking := [name for name in (TAGS, *EVENTS_SHA256) if name not in tables]:
        raise bench.InputError(f"{folder} holds no {' and no '.join(lacking)}, at any depth.")
    try:
        timed = pd.concat([pd.read_csv(tables[name]) for name in EVENTS_SHA256])
        events = pd.DataFrame(
            {
                "filename": timed["file"],
                "label": timed["class_name"],
                "onset": timed["start"].round(4),
                "offset": (timed["start"] + timed["length"]).round(4),
            }
        )
        # The class names are on its second line, and each clip has a 1 under each of its classes.
        marks = pd.read_csv(tables[TAGS], header=1, index_col=0, encoding="latin-1").iloc[1:-1, 3:] == 1
    except (ValueError, KeyError, TypeError) as error:
        raise bench.InputError(f"The tables under {folder} are not the published ones ({error}).") from None
    silent = pd.DataFrame({"filename": marks.index[~marks.any(axis=1)], "label": ""})
    silent = silent[~silent["filename"].isin(events["filename"])]
    marks = marks[marks.index.isin(events["filename"])]
    clips, classes = marks.to_numpy().nonzero()
    tags = pd.DataFrame({"filename": marks.index[clips], "label": marks.columns[classes]})
    audio = bench.find_files(folder, [*marks.index, *silent["filename"]])

    def with_audio(labels: pd.DataFrame) -> pd.DataFrame:
        table = pd.concat([labels, silent], ignore_index=True)
        return table.assign(path=pd.Series([audio.get(name, folder / name) for name in table["filename"]]))

    return with_audio(events), with_audio(tags)


_source = partial(
    bench.Source,
    fetch=fetch,
    by_hand=f"Unpack {URL}, and put {' and '.join(EVENTS_SHA256)} from {EVENTS_URL} beside it.",
    cache_name=CACHE_NAME,
)
_card = partial(
    bench.Card,
    source="https://github.com/fbravosanchez/NIPS4Bplus",
    licence="events CC BY 4.0; none stated for the audio and the tags",
    citation=(
        "V. Morfi, Y. Bas, H. Pamuła, H. Glotin and D. Stowell. NIPS4Bplus: a richly annotated birdsong "
        "audio dataset. PeerJ Computer Science, 2019. doi:10.7717/peerj-cs.223"
    ),
)
UNTIMED = "Tagged recordings that have no timed events are left out."

EVENTS = bench.Dataset(
    name="nips4bplus",
    card=_card(
        title="NIPS4Bplus",
        notes=(
            UNTIMED,
            "soundbench's defaults for short events were chosen on the validation clips of fold 1. Any "
            "other split may test on those clips, which flatters it a little.",
        ),
    ),
    source=_source(read_events),
)
TAGGED = bench.Dataset(
    name="nips4bplus-tags",
    card=_card(title="NIPS4Bplus, the challenge's tags", notes=(UNTIMED,)),
    source=_source(read_tags),
)
