"""A user's own data set, from class folders, a label table, or a label file a recording."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from bench import limits
from bench.data.audio.files import EXTENSIONS, note_others
from bench.data.labels.beside import SAMPLE
from bench.data.labels.consistency import consistent
from bench.data.labels.folders import read_folder
from bench.data.labels.formats import reader
from bench.data.labels.headers import key
from bench.data.labels.locate import locate
from bench.data.labels.mixed import with_tags_apart
from bench.data.labels.parts import split_lists, table_part, with_part
from bench.data.labels.several import as_parts, of_several_kinds
from bench.data.labels.tables import other_columns, read_table
from bench.data.labels.times import with_clicks
from bench.data.reading import Reading
from bench.data.settings import Lists
from bench.errors import InputError, listed
from bench.files import files_under

COLUMNS = ("path", "filename", "label", "group", "fold", "part", "onset", "offset", "time", "listed", "marks")


def read_labelled(
    path: Path,
    columns: Mapping[str, str] | None = None,
    audio_folder: Path | None = None,
    lists: Lists = "auto",
    further: Sequence[Path] = (),
) -> pd.DataFrame:
    """The table that a `Source` gives, with `time` for clicks, and `listed` for lists of classes.

    The names in a label table are looked for under `audio_folder`, or else around the table.
    `further` are tables with other kinds of labels for other clips.
    """
    if not path.exists():
        raise InputError(f"There is no folder or label table at {path}.")
    if audio_folder and not audio_folder.is_dir():
        raise InputError(f"There is no audio folder at {audio_folder}.")
    if path.suffix.lower() in EXTENSIONS and path.is_file():
        raise InputError(f"{path} is one audio file. Give a folder of class folders, or a label table.")
    chosen = {role: name for role, name in (columns or {}).items() if name}
    found = read_folder(path, chosen, by_class=lists == "never") if path.is_dir() else [path, *further]
    if isinstance(found, list):
        clips, reading = _from_tables(found, path, chosen, audio_folder, lists, bool(further))
        folder = found[0].parent
    else:
        reading, folder = Reading.of(found), path
        clips = consistent(found, path, lists) if "row" in found else found
    if "row" in clips and not {"part", "fold"} & set(clips):
        clips, split_from = with_part(clips, folder)
        reading = replace(reading, split_from=split_from)
    if (classes := clips.loc[clips["label"] != "", "label"].nunique()) > limits.CLASSES:
        raise InputError(
            f"{path} has {classes:,} classes, and the limit is {limits.CLASSES:,}. "
            "If the labels were read from the wrong column, use --label-column."
        )
    kept = [name for name in COLUMNS if name in clips] + other_columns(clips)
    clips = clips[kept].reset_index(drop=True)
    clips.attrs["reading"] = reading
    return clips


def columns_in(path: Path, columns: Mapping[str, str]) -> dict[str, str]:
    """Those of the named columns that a table has, or the first few in a folder."""
    if not columns or not path.exists():
        return {}
    tables = (
        [file for file in files_under(path) if file.suffix.lower() in reader.EXTENSIONS]
        if path.is_dir()
        else [path]
    )
    keys: set[str] = set()
    for table in tables[:SAMPLE]:
        with suppress(InputError):  # which reading the table will raise
            keys.update(map(key, reader.read_labels(table, columns).header))
    return {role: name for role, name in columns.items() if key(name) in keys}


def shared_columns(columns: Mapping[str, str], first: Path, second: Path) -> tuple[dict[str, str], ...]:
    """A column option holds for each of two tables that has the column. If neither does, the first must."""
    of_second = columns_in(second, columns)
    rest = {role: name for role, name in columns.items() if role not in of_second}
    return rest | columns_in(first, of_second), of_second


def _from_tables(
    paths: list[Path],
    given: Path,
    columns: Mapping[str, str],
    audio_folder: Path | None,
    lists: Lists,
    are_named: bool,
) -> tuple[pd.DataFrame, Reading]:
    """One table, one for each part of a split, or one for each kind of label. `given` may be their folder."""
    is_split = not are_named and all(map(table_part, paths))
    is_several = len(paths) > 1 and not is_split
    lists = "always" if is_several and lists == "auto" else lists
    located = [
        _located(path, columns_in(path, columns) if is_several else columns, audio_folder, lists)
        for path in paths
    ]
    reading, folder = Reading.of(located[0]), given.absolute()
    tables = [consistent(table, path, lists) for table, path in zip(located, paths, strict=True)]
    if given.is_dir():
        used = [file for table in located for file in table["path"]] + [*paths, *split_lists(paths[0].parent)]
        files, read = files_under(folder), set(map(os.path.normpath, used))
        note_others(folder, files, [file for file in files if os.path.normpath(file) in read])
    if is_several:
        names = listed([path.name for path in paths])
        return of_several_kinds(tables, paths, may_overlap=are_named), replace(reading, labels_from=names)
    if len(paths) > 1:
        names = listed([path.relative_to(folder) for path in paths])
        return as_parts(tables, paths), replace(reading, split_from=names)
    return tables[0], reading


def _located(path: Path, columns: Mapping[str, str], audio_folder: Path | None, lists: Lists) -> pd.DataFrame:
    table = with_clicks(
        with_tags_apart(read_table(path, columns, lists=lists, others=True, mixed=True)), path
    )
    if table.empty:
        raise InputError(f"{path} has a header and no rows.")
    first = table.drop_duplicates("filename")
    files = locate(
        dict(zip(first["filename"].tolist(), first["row"].tolist(), strict=True)), path, audio_folder
    )
    located = [files[name] for name in table["filename"].tolist()]
    return table.assign(path=pd.Series([file for file, _ in located]), filename=[name for _, name in located])
