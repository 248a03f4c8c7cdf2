"""AGS: household sounds of at most 4 s, cut from the Action Genome videos."""

import json
from functools import partial
from pathlib import Path

import pandas as pd

import bench

from . import ags_paper

CACHE_NAME = "ags"  # the two sets share clips
DRIVE_FOLDER = "1yhkuZnJOq6UUXGWUxBKfsvsa64O1rQrF"
TABLES_URL = "https://raw.githubusercontent.com/taolunzu11/AGS/ce66cece2095cdb26edf682003a17b176ec98903/"
TABLE_FOLDERS = {".csv": "pann/metadata/", ".json": "ast/egs/audioset/data/datafiles/"}
SHA256 = {
    "train-82-5-1.csv": "d789ed3f3dc7533d5b0f288d01c899befd3412aa68c15a269331b243e709c0bd",
    "eval-82-5-1.csv": "9b914f9107de47df56f886de90f584ad9f71a02afa45578f5e0d9bafe2258d09",
    "train-55-3.json": "44980e3ec68ee28a3e42a6875951348092332cb4670ef44187f53230be41e46a",
    "eval-55-3.json": "6d03513d48c7e7255da476fd3c32feba34b054e1d7d840c06fb236741e57f34f",
}
CLASSES = {
    "1": "shoe", "2": "cup_glass_bottle", "3": "door", "5": "vacuum", "6": "light",
    "7": "television", "8": "dish", "9": "laptop", "11": "food", "12": "closet_cabinet",
    "13": "bag", "14": "broom", "15": "box", "16": "doorknob", "18": "person",
    "22": "book", "26": "clothes", "27": "floor", "29": "chair", "32": "water",
}  # fmt: skip
LEAK = (
    "The authors' 8:2 split leaks: 478 of its 660 test clips come from a video that is also in its "
    "training set, and 104 share both video and class."
)
CLEAR_LEAK = (
    "The authors' 5:5 split leaks: 15 of its 394 test clips come from a video that is also in its "
    "training set, and 6 share both video and class."
)


def fetch(folder: Path, train: str, test: str) -> None:
    names = [name for table in (train, test) for name in _clip_names(_download_table(table))]
    bench.download_drive_folder(DRIVE_FOLDER, folder / "audio", names)


def read(folder: Path, train: str, test: str) -> pd.DataFrame:
    tables = bench.find_files(folder, [train, test])
    names = {
        part: _clip_names(tables.get(table) or _fetch_table_for(table, folder))
        for part, table in (("train", train), ("test", test))
    }
    audio = bench.find_files(folder, names["train"] + names["test"])
    if not audio:
        raise bench.InputError(f"{folder} holds no AGS clip, such as {names['test'][0]}, at any depth.")
    rows = []
    for part, in_part in names.items():
        for name in in_part:
            # A spreadsheet spoiled the tables' other columns, so the name gives the video and class.
            video, class_id, _ = name.split("-")
            rows.append(
                {
                    "path": audio.get(name, folder / name),
                    "filename": name,
                    "label": CLASSES[class_id],
                    "group": video,
                    "paper_group": f"{video}-{class_id}",
                    "part": part,
                }
            )
    return pd.DataFrame(rows)


def _clip_names(table: Path) -> list[str]:
    try:
        if table.suffix == ".csv":
            names = bench.read_table(table, {"filename": "slice_file_name"}, ["filename"])[
                "filename"
            ].tolist()
        else:
            names = [Path(clip["wav"]).name for clip in json.loads(table.read_bytes())["data"]]
    except (ValueError, KeyError, TypeError):
        names = []
    if not names or not all(name.count("-") == 2 and name.split("-")[1] in CLASSES for name in names):
        raise bench.InputError(f"{table} is not the authors' table. Get it from {_url(table.name)}.")
    return names


def _fetch_table_for(name: str, folder: Path) -> Path:
    try:
        return _download_table(name)
    except bench.InputError as error:
        raise bench.InputError(
            f"{error} The AGS audio comes without the authors' split tables: put "
            f"{', '.join(SHA256)} from https://github.com/taolunzu11/AGS anywhere under {folder}."
        ) from None


def _download_table(name: str) -> Path:
    return bench.download(_url(name), bench.cache_folder("datasets", CACHE_NAME, name), SHA256[name])


def _url(name: str) -> str:
    return TABLES_URL + TABLE_FOLDERS[Path(name).suffix] + name


def _source(train: str, test: str) -> bench.Source:
    by_hand = (
        f"Open https://drive.google.com/drive/folders/{DRIVE_FOLDER} in a browser, choose Download all, and "
        "put the zips in one folder as they are."
    )
    return bench.Source(
        partial(read, train=train, test=test), partial(fetch, train=train, test=test), by_hand, CACHE_NAME
    )


_card = partial(
    bench.Card,
    source="https://github.com/taolunzu11/AGS",
    licence="none stated",
    origins=("AudioSet",),
    citation=ags_paper.CITATION,
    published_in=ags_paper.CITATION,
    peak_metrics=("accuracy", "map"),
)

AGS = bench.Dataset(
    name="ags",
    card=_card(
        title="AGS",
        notes=(f"{LEAK} Always answering 'person' has an accuracy of 0.292 on it.", ags_paper.ON_TEST),
        published=ags_paper.TABLES_5_AND_6,
    ),
    source=_source("train-82-5-1.csv", "eval-82-5-1.csv"),
    split="8:2",
    split_notes={"official": LEAK},
    paper=ags_paper.MAIN,
)

AGS_CLEAR = bench.Dataset(
    name="ags-clear",
    card=_card(title="AGS, clear classes", notes=(ags_paper.ON_TEST,), published=ags_paper.TABLE_4),
    source=_source("train-55-3.json", "eval-55-3.json"),
    split="8:2",
    split_notes={"official": CLEAR_LEAK},
    paper=ags_paper.CLEAR,
)
