"""Where a folder's labels are: in its subfolders' names, in tables, or in a file for each recording."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from bench.console import note
from bench.data.audio.files import EXTENSIONS, note_others
from bench.data.labels.beside import are_timed, paired, read_beside
from bench.data.labels.class_folders import read_class_folders
from bench.data.labels.formats import reader
from bench.data.labels.headers import find_roles
from bench.data.labels.lists import flag_lists
from bench.data.labels.locate import METADATA_FOLDERS
from bench.data.labels.parts import PARTS, split_lists, table_part, with_part
from bench.data.labels.times import with_clicks
from bench.data.reading import Reading
from bench.errors import InputError, listed
from bench.files import files_under


def read_folder(folder: Path, columns: Mapping[str, str], by_class: bool) -> pd.DataFrame | list[Path]:
    """The labels of a folder, or else the label tables to read: one, one a part of a split, or one a kind.

    `by_class` takes class folders even where each recording has a file of timed labels.
    """
    folder = folder.absolute()
    files = files_under(folder)
    paths = [path for path in files if path.suffix.lower() in EXTENSIONS]
    names = [path.relative_to(folder).as_posix() for path in paths]
    pairs = {} if by_class else paired(files, folder, names)
    if pairs and are_timed(pairs, columns):
        return _from_label_files(folder, files, pairs, columns)
    tables = _label_tables(folder, columns)
    root = folder
    # An archive often unpacks into one folder that holds everything.
    while not tables and (inner := _only_subfolder(root, paths)):
        root = inner
        tables = _label_tables(root, columns)
    if len(tables) > 1 and len({table_part(table) for table in tables} - {""}) == len(tables):
        return tables
    if lists := split_lists(root):  # Speech Commands keeps its noises in such a folder
        paths = [path for path in paths if path.parent.name != "_background_noise_"]
    tops = {path.parts[len(root.parts)] for path in paths if len(path.parts) > len(root.parts) + 1}
    if not tables or (len(tops) > 1 and not columns):
        try:
            clips = read_class_folders(root, paths, columns)
        except InputError:
            if not tables:
                raise
        else:
            if tables:
                note(
                    f"The classes are the folders of {root}. To use {tables[0].name}, give its path instead."
                )
            note_others(folder, files, [*paths, *lists])
            split_from = "the folders"
            if not {"part", "fold"} & set(clips):
                clips, split_from = with_part(clips, root)
            clips.attrs["reading"] = Reading(labels_from="the class folders", split_from=split_from)
            return clips
    if len(tables) > 1 and not _are_of_several_kinds(tables):
        found = listed([table.relative_to(folder) for table in tables])
        raise InputError(f"{folder} has more than one label table: {found}. Give the path of one.")
    return tables


def _are_of_several_kinds(tables: Sequence[Path]) -> bool:
    """Whether just one has onsets, so that the others may hold tags or clicks."""
    with suppress(InputError):
        return sum("onset" in find_roles(reader.read_labels(table, {}), {}) for table in tables) == 1
    return False


def _from_label_files(
    folder: Path, files: list[Path], pairs: Mapping[Path, str], columns: Mapping[str, str]
) -> pd.DataFrame:
    """A recording with no label file is left out: nobody has said that it holds no event."""
    table = with_clicks(read_beside(pairs, columns), folder)
    if strangers := sorted(set(table["filename"]) - set(pairs.values())):
        raise InputError(
            f"The label files in {folder} name other recordings than their own: {listed(strangers)}."
        )
    note_others(folder, files, [*pairs, *(folder / name for name in pairs.values()), *split_lists(folder)])
    table = table.assign(path=[folder / name for name in table["filename"]])
    table.attrs["reading"] = replace(Reading.of(table), labels_from=f"{len(pairs):,} label files")
    return table


def _only_subfolder(root: Path, paths: Sequence[Path]) -> Path | None:
    depth = len(root.parts)
    names = {path.parts[depth] for path in paths}
    if len(names) != 1 or all(len(path.parts) <= depth + 2 for path in paths):
        return None
    return root / names.pop()


def _label_tables(folder: Path, columns: Mapping[str, str]) -> list[Path]:
    files = []
    for child in sorted(folder.glob("*")):
        files += sorted(child.rglob("*")) if child.name.lower() in METADATA_FOLDERS else [child]
        if child.name.lower() in PARTS:  # as Hugging Face has it
            files += sorted(child.glob("metadata.*"))
    return [
        path
        for path in files
        if path.suffix.lower() in reader.EXTENSIONS
        and not path.name.startswith((".", "~$"))  # ~$ marks Excel's lock on an open workbook
        and path.is_file()
        and _is_label_table(path, columns)
    ]


def _is_label_table(path: Path, columns: Mapping[str, str]) -> bool:
    try:
        sheet = reader.read_labels(path, columns)
        places = find_roles(sheet, columns, ["filename", "label"])
        return "filename" in places and ("label" in places or bool(flag_lists(sheet, places.values(), [])))
    except InputError:
        # A table with a fault is better reported than passed over.
        return path.suffix.lower() in (".csv", ".tsv", ".xlsx")
