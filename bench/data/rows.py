"""Every label of a data set, a row each, and which task they pose."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.console import note
from bench.data.components import linked
from bench.data.labels.headers import is_source_header, key
from bench.data.labels.own import columns_in, read_labelled
from bench.data.labels.spelling import KnownNames, spelt_as
from bench.data.labels.tables import OTHER, other_columns
from bench.data.reading import LeftOut, Reading
from bench.data.settings import DataSettings
from bench.data.sources import read_source
from bench.errors import InputError, listed, unknown
from bench.files import digest
from bench.plugins.dataset import Dataset, TaskName

# How the training clips are labelled. The last three train a detector.
Marks = Literal["clips", "tags", "strong", "weak", "clicks"]
EVAL_TABLE = "eval-table"  # the `part` of its clips
TEXT_COLUMNS = ["filename", "label", "group", "fold", "part", "paper_group", "origin"]
DOUBTFUL_SHARE = 0.01  # of clips with a second row, under which that may be a slip


def task_of(marks: Marks) -> TaskName:
    return marks if marks in ("clips", "tags") else "events"


def read_rows(
    dataset: Dataset, settings: DataSettings, official: bool
) -> tuple[pd.DataFrame, Marks, Reading]:
    """The rows have all optional columns. `official` adds the clips that only that split tests on."""
    table = read_source(dataset, dataset.source, settings)
    (rows, found), reading = completed(table, settings.task), Reading.of(table)
    labels = rows[["filename", "label", "onset", "offset"]].astype(str).fillna("nan").to_numpy().tolist()
    reading = replace(reading, label_digest=digest(sorted(labels)))
    if settings.groups == "auto" and not (settings.group_column or settings.group_regex):
        reading = replace(reading, group_conflict=_describe_column_conflict(rows, reading))
    tested: Marks | None = None
    if settings.eval_table:
        columns = columns_in(settings.eval_table, settings.columns)
        table = read_labelled(settings.eval_table, columns, settings.data_dir, settings.lists)
        held_out, tested = completed(table, settings.task)
        held_out["label"] = spelt_as(held_out["label"], sorted(set(rows["label"])), keep_known=True)
        rows, held_out = _with_shared_groups(rows, held_out)
        rows = _with_held_out(rows[~rows["path"].isin(held_out["path"])], held_out.assign(part=EVAL_TABLE))
        if rows["held_out"].all():
            raise InputError(
                f"Every clip is in --eval-table, and {dataset.name} needs training clips of its own."
            )
    elif official and dataset.official_test:
        test, _ = completed(read_source(dataset, dataset.official_test, settings), settings.task)
        rows = _with_held_out(rows, test.assign(part="test"))
    if settings.group_regex:
        rows["group"] = _groups_by_pattern(rows["filename"].tolist(), settings.group_regex)
    rows, marks = for_task(rows, found, tested, settings.task)
    kept = chosen_classes(settings.classes, rows)
    chosen = with_classes(rows, marks, kept)
    gone = (
        tuple(sorted(set(rows[name]) - {"", *chosen[name]})) if kept else () for name in ("label", "filename")
    )
    return chosen, marks, replace(reading, left_out=LeftOut(*gone))


def _describe_column_conflict(rows: pd.DataFrame, reading: Reading) -> str:
    """Return the question to ask if a column such as `video` gives the groups, and `speaker` spans them."""
    header = reading.columns.get("group", "group")
    if key(header).startswith("group"):
        return ""
    for column in other_columns(rows):
        known = rows[(rows[column] != "") & (rows["group"] != "")]
        name = column.removeprefix(OTHER)
        if is_source_header(name) and (known.groupby(column)["group"].nunique() > 1).any():
            return (
                f"Clips with one {name} have different values of {header}, and either column could be the "
                f"groups. Choose one: --group-column '{name}' or --group-column '{header}'."
            )
    return ""


def is_in_test_part(rows: pd.DataFrame) -> NDArray[np.bool_]:
    """Return the rows that a given split tests on. Without a test part, those are its validation rows."""
    part = "test" if (rows["part"] == "test").any() else "validation"
    return (rows["held_out"] if rows["held_out"].any() else rows["part"] == part).to_numpy(bool)


def chosen_classes(asked: Sequence[str], rows: pd.DataFrame) -> tuple[str, ...]:
    """`--classes` as the labels spell them. It parts its list at commas, which a name may hold too."""
    exact = set(rows["label"]) - {""}
    if (
        len(asked) == 1
        and asked[0] not in exact
        and (top := re.fullmatch(r"top *: *(\d+)", asked[0].lower()))
    ):
        if not int(top[1]):
            raise InputError("--classes top:N takes an N of 1 or more.")
        is_test = is_in_test_part(rows)
        clips = rows[(rows["label"] != "") & (~is_test | is_test.all())].groupby("label")["path"].nunique()
        return tuple(sorted(clips.sort_values(ascending=False, kind="stable").index[: int(top[1])]))
    kept = list(KnownNames(exact).rejoined(asked))
    for name in kept:
        if name not in exact:
            raise unknown("class", name, sorted(exact))
    return tuple(sorted(set(kept)))


def with_classes(rows: pd.DataFrame, marks: Marks, kept: Sequence[str]) -> pd.DataFrame:
    """Other classes' clips go. Under tags or events they stay, as examples of what to say nothing about."""
    if not kept:
        return rows
    is_kept = rows["label"].isin(kept)
    return (
        rows[is_kept] if marks == "clips" else rows.assign(label=rows["label"].where(is_kept, ""))
    ).reset_index(drop=True)


def completed(table: pd.DataFrame, task: TaskName | None) -> tuple[pd.DataFrame, Marks]:
    """A source's table with every column, and what it looks like it holds."""
    table = table.copy(deep=False)
    table.attrs = {}  # which pandas would copy at every step
    if table.empty:
        raise InputError("The data set has no clips.")
    rows = table.reindex(columns=TEXT_COLUMNS + other_columns(table)).astype(object).fillna("").astype(str)
    rows["path"] = [str(Path(path).absolute()) for path in table["path"]]
    if "filename" not in table:
        rows["filename"] = [Path(path).name for path in table["path"]]
    rows["onset"] = table.get("onset", table.get("time", 0.0))
    rows["offset"] = table.get("offset", rows["onset"])
    kinds: dict[str, Marks] = {"onset": "strong", "time": "clicks", "listed": "tags"}
    marks: Marks = next((kind for column, kind in kinds.items() if column in table), "clips")
    if marks == "clips" and (several := _with_several(rows)):
        if not task and len(several) < DOUBTFUL_SHARE * rows["path"].nunique():
            raise InputError(
                f"Nearly every clip has one class, but {listed(several)} has several. Mend that, or give "
                "--task tags if a clip may have any number."
            )
        marks = "tags"
    return rows.assign(held_out=False, marks=table.get("marks", marks)), marks


def for_task(
    rows: pd.DataFrame, found: Marks, tested: Marks | None, task: TaskName | None
) -> tuple[pd.DataFrame, Marks]:
    """The labels as the task takes them. `tested` is what an evaluation table holds."""
    kinds = {found, tested}
    if task == "events" or (not task and kinds & {"strong", "clicks"}):
        if tested not in (None, "strong"):
            raise InputError("For detection, --eval-table needs filename, onset, offset and event_label.")
        own = rows["marks"].where(rows["marks"].isin(["strong", "clicks"]), "weak")
        if (own[rows["held_out"]] != "strong").any():
            raise InputError("Every clip to test a detector on needs onsets and offsets, and some have none.")
        timed: Marks = found if found in ("strong", "clicks") else "weak"
        return rows.assign(marks=own).reset_index(drop=True), timed
    marks: Marks = "tags" if task == "tags" or (not task and "tags" in kinds) else "clips"
    rows = rows.assign(onset=0.0, offset=0.0, marks=marks).drop_duplicates(
        ["path", "label"], ignore_index=True
    )
    if marks == "tags" and not task:
        note(f"{len(_with_several(rows)):,} clips have several classes, so the task is tagging.")
    unlabelled = sorted(set(rows["filename"]) - set(rows["filename"][rows["label"] != ""]))
    if marks == "clips" and (unfit := _with_several(rows) + unlabelled):
        raise InputError(
            f"Classification needs exactly one class for each clip, unlike {listed(unfit)}. "
            "With --task tags, a clip may have any number."
        )
    return (rows[rows["label"] != ""] if marks == "clips" else rows), marks


def _with_several(rows: pd.DataFrame) -> list[str]:
    labelled = rows[rows["label"] != ""].drop_duplicates(["path", "label"])
    return sorted(set(labelled["filename"][labelled["path"].duplicated()]))


def _with_held_out(rows: pd.DataFrame, held_out: pd.DataFrame) -> pd.DataFrame:
    """Names are unique within one table alone, so one that both use gets a prefix."""
    names = held_out["filename"]
    renamed = held_out.assign(
        filename=names.mask(names.isin(rows["filename"]), "eval/" + names), held_out=True
    )
    both = pd.concat([rows, renamed], ignore_index=True)
    return both.fillna(dict.fromkeys(other_columns(both), ""))


def _with_shared_groups(rows: pd.DataFrame, held_out: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A file that both tables name has one group. Where they call it differently, the two are one."""
    groups = dict(zip(rows["path"], rows["group"], strict=True))
    known = held_out["path"].map(lambda path: groups.get(path, ""))
    held_out = held_out.assign(group=held_out["group"].mask(held_out["group"] == "", known))
    links = pd.DataFrame({"group": known, "other": held_out["group"]})[known != ""]
    names, pairs = np.unique(links.to_numpy(str), return_inverse=True)
    first = pd.Series(names, names).groupby(linked(len(names), pairs.reshape(-1, 2).T)).transform("first")
    main, held = (table.assign(group=table["group"].replace(first.to_dict())) for table in (rows, held_out))
    return main, held


def _groups_by_pattern(filenames: list[str], pattern: str) -> list[str]:
    """The pattern's first group, or its whole match, in the base name or else in the whole name."""
    compiled = re.compile(pattern)
    found = [compiled.search(name.rpartition("/")[2]) or compiled.search(name) for name in filenames]
    if missed := sorted({name for name, match in zip(filenames, found, strict=True) if not match}):
        raise InputError(f"--group-regex {pattern} does not match {listed(missed)}.")
    return [match[min(compiled.groups, 1)] or "" for match in found if match]
