"""DESED: 2,045 synthetic soundscapes with timed events, and 692 real recordings to test on."""

from pathlib import Path

import pandas as pd

import bench

SYNTHETIC_URL = "https://zenodo.org/records/2583796/files/Synthetic_dataset.zip"
SYNTHETIC_CHECKSUM = "md5:06ebea7cc467ace800752bd21ec7178d"
PUBLIC_URL = "https://zenodo.org/records/4560759/files/DESED_public_eval.tar.gz"
PUBLIC_CHECKSUM = "md5:c1bf328257523f7e93244f3c1b160eb4"
GET_SYNTHETIC = "Download Synthetic_dataset.zip from https://zenodo.org/records/2583796 and unpack it."
GET_PUBLIC = "Download DESED_public_eval.tar.gz from https://zenodo.org/records/4560759 and unpack it."


def fetch_synthetic(folder: Path) -> None:
    bench.download_archive(SYNTHETIC_URL, folder / "synthetic", SYNTHETIC_CHECKSUM)


def fetch_public(folder: Path) -> None:
    bench.download_archive(PUBLIC_URL, folder / "public", PUBLIC_CHECKSUM)


def read_synthetic(folder: Path) -> pd.DataFrame:
    clips = read_subset(folder, ("synthetic_dataset.csv", "synthetic.tsv"), "train/synthetic", GET_SYNTHETIC)
    return clips.assign(part="train", origin="Freesound")


def read_public(folder: Path) -> pd.DataFrame:
    advice = f"The official split tests on it, and --splits 8:2 does not. {GET_PUBLIC}"
    clips = read_subset(folder, ("public.tsv",), "eval/public", advice)
    return clips.assign(part="test", origin="YouTube", group=clips["filename"].map(parse_video_id))


def parse_video_id(filename: str) -> str:
    """Return the 11-character id in `VIDEO_START_END.wav`. AudioSet's clips have a `Y` before it."""
    return Path(filename).stem.rsplit("_", 2)[0][-11:]


def read_subset(
    directory: Path, table_names: tuple[str, ...], audio_directory: str, advice: str
) -> pd.DataFrame:
    """Read the first of `table_names` under `directory`. If there is none, the error ends with `advice`."""
    tables = [table for name in table_names for table in sorted(directory.rglob(name))]
    if not tables:
        raise bench.InputError(f"{directory} holds no {' or '.join(table_names)}. {advice}")
    # Other DESED sets also number their files, so look in the archive's own folder where there is one.
    audio_root = min(directory.rglob(f"audio/{audio_directory}"), default=directory)
    return bench.read_labelled(tables[0], None, audio_root, lists="always")


# The F-score and error rate of Table 2, and the class-wise F-scores of Table 4 in the same order.
_OVERALL = {"strong": (0.650, 0.480), "point": (0.616, 0.701), "segmented": (0.703, 0.428)}
_BY_CLASS = {
    "Dishes": (0.0, 0.678, 0.005),
    "Dog": (0.229, 0.726, 0.786),
    "Cat": (0.429, 0.481, 0.649),
    "Alarm_bell_ringing": (0.769, 0.533, 0.736),
    "Speech": (0.886, 0.78, 0.84),
    "Blender": (0.539, 0.348, 0.477),
    "Running_water": (0.218, 0.0, 0.518),
    "Electric_shaver_toothbrush": (0.819, 0.136, 0.801),
    "Frying": (0.701, 0.0, 0.697),
    "Vacuum_cleaner": (0.13, 0.0, 0.235),
}
_CRNN = {
    "dropout": 0.5,
    "weights": "none",
    "epochs": 100,
    "batch_size": 32,
    "loss": "bce",
    "select_by": "segment_error_rate",
    "precision": "fp32",
}

DESED = bench.Dataset(
    name="desed",
    card=bench.Card(
        title="DESED (DCASE 2019 synthetic set)",
        source="https://doi.org/10.5281/zenodo.2583796",
        licence="see the Zenodo records 2583796 and 4560759",
        origins=("Freesound",),
        citation=(
            "N. Turpault, R. Serizel, J. Salamon and A. P. Shah. Sound event detection in domestic "
            "environments with weakly labeled data and soundscape synthesis. 2019."
        ),
        notes=("The training clips are synthetic mixtures. The official split tests on real recordings.",),
        published=tuple(
            bench.Published(
                model="crnn",
                metrics={"segment_f1_micro": f_score, "segment_error_rate": error_rate},
                split="8:2",
                where="Tables 2 and 4",
                labels=labels,
                class_f1={name: scores[column] for name, scores in _BY_CLASS.items()},
            )
            for column, (labels, (f_score, error_rate)) in enumerate(_OVERALL.items())
        ),
        published_in=(
            "D. V. Chiara and D. Suhartono. Sound event detection using segmented labeling. "
            "doi:10.24507/icicelb.14.02.125"
        ),
    ),
    source=bench.Source(read_synthetic, fetch_synthetic, GET_SYNTHETIC),
    split="official",
    official_test=bench.Source(read_public, fetch_public, GET_PUBLIC, cache_name="desed-public"),
    split_notes={
        "ratio": (
            "These mixtures reuse event recordings, and no grouping separates them: in a random 8:2 split, "
            "87% of uncut test events have the class and exact length of a training event."
        )
    },
    paper=bench.Paper(models={"crnn": _CRNN}, splits=("8:2",), lr=(1e-3,), labels=tuple(_OVERALL)),
)
