"""DESED as in DCASE task 4: train on synthetic and weak clips, validate and test on real recordings."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

import bench

from .desed import DESED, GET_PUBLIC, GET_SYNTHETIC, parse_video_id, read_subset, read_synthetic

GET_AUDIOSET = (
    "DESED's own tool downloads the weak and validation clips from YouTube: pip install desed, then "
    "python -c \"import desed; desed.download_audioset_data('DIR', unlabel_in_domain=False)\"."
)
GET_ALL = f"Put all four subsets in one directory, and give it as --data-dir. {GET_AUDIOSET}"
# Copies of the YouTube clips are often at 16 kHz, and their resamplers attenuate from about 7 kHz.
LOWPASS_FREQUENCY = 7200.0


@dataclass(frozen=True)
class YouTubeSubset:
    name: str
    part: str
    audio_directory: str
    origin: str
    advice: str


# A video that is in several subsets stays in the first.
YOUTUBE_SUBSETS = (
    YouTubeSubset("public", "test", "eval/public", "YouTube", GET_PUBLIC),
    YouTubeSubset("validation", "validation", "validation", "AudioSet", GET_AUDIOSET),
    YouTubeSubset("weak", "train", "train/weak", "AudioSet", GET_AUDIOSET),
)


def read_clips(directory: Path) -> pd.DataFrame:
    """Return the rows of all four subsets, without the YouTube clips that are missing from `directory`."""
    if not directory.is_dir():
        raise bench.InputError(
            f"desed-dcase is not downloaded automatically. {GET_ALL} {GET_SYNTHETIC} {GET_PUBLIC}"
        )
    synthetic = read_synthetic(directory)
    tables = [synthetic.assign(group="synthetic/" + synthetic["filename"], marks="strong")]
    counts, notes = [], []
    for subset in YOUTUBE_SUBSETS:
        listed = _read_youtube_subset(directory, subset)
        present = listed[listed["path"].map(lambda path: Path(path).exists())]
        if present.empty:
            raise bench.InputError(f"{directory} has no audio of {subset.name}.tsv. {subset.advice}")
        present_count, listed_count = present["path"].nunique(), listed["path"].nunique()
        counts.append(
            f"{subset.name} {present_count:,} of {listed_count:,} ({listed_count - present_count:,} missing)"
        )
        is_shared = present["group"].isin(pd.concat(table["group"] for table in tables))
        if shared_names := sorted(set(present["filename"][is_shared])):
            notes.append(
                f"Left out of the {subset.name} set, because validation or test clips come from the same "
                f"video: {', '.join(shared_names)}."
            )
        tables.append(present[~is_shared])
    rows = pd.concat(tables, ignore_index=True)
    rows.attrs = {"notes": (f"YouTube clips present: {'; '.join(counts)}.", *notes)}
    return rows


def _read_youtube_subset(directory: Path, subset: YouTubeSubset) -> pd.DataFrame:
    rows = read_subset(directory, (f"{subset.name}.tsv",), subset.audio_directory, subset.advice)
    labels = {"marks": "strong"} if "onset" in rows else {"marks": "weak", "onset": 0.0, "offset": 0.0}
    return rows.assign(
        part=subset.part, origin=subset.origin, group=rows["filename"].map(parse_video_id), **labels
    )


DESED_DCASE = bench.Dataset(
    name="desed-dcase",
    card=bench.Card(
        title="DESED (DCASE task 4 set-up)",
        source="https://github.com/turpaultn/DESED",
        licence="see the Zenodo records 2583796 and 4560759; the weak and validation clips are YouTube audio",
        origins=("Freesound", "AudioSet"),
        citation=DESED.card.citation,
        notes=(
            "The official split trains on the 2019 synthetic mixtures and the weakly labelled recordings, "
            "validates on the real validation set, and tests on the public evaluation set.",
        ),
    ),
    source=bench.Source(read_clips, by_hand=GET_ALL),
    split="official",
    split_notes=DESED.split_notes,
    lowpass_frequency=LOWPASS_FREQUENCY,
)
