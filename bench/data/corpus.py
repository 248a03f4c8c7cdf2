"""A data set, read and checked: its clips, their content, their groups and their labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench import limits
from bench.data.audio.scan import Hearing, scan
from bench.data.labels.event_tables import to_events
from bench.data.reading import NOTHING, LeftOut
from bench.data.rows import EVAL_TABLE, Marks, read_rows, task_of
from bench.data.settings import DataSettings
from bench.errors import InputError, listed
from bench.files import digest
from bench.metrics import Events
from bench.plugins.dataset import Dataset, Grouping, TaskName

AUDIO_ELSEWHERE = "If the audio is in another folder than the table, give that as --data-dir."


@dataclass(frozen=True)
class Corpus:
    """`clips` has a row a clip, in an order fixed by content. Its columns are `rows.TEXT_COLUMNS`, `path`,
    `marks`, those of `scan`, `held_out` (from the official test source or `--eval-table`), and once they
    are found, those of `with_recordings`.
    """

    name: str
    marks: Marks  # how the training clips are labelled
    clips: pd.DataFrame
    classes: tuple[str, ...]
    events: Events  # a clip label or a weak label is an event of no length at 0
    notes: tuple[str, ...]
    grouping: Grouping = "none"
    group_conflict: str = ""  # why no test set can be drawn from the inferred groups
    label_digest: str = ""  # as `Reading` has it
    account: tuple[str, ...] = ()  # of how the labels were read
    left_out: LeftOut = NOTHING

    @property
    def has_eval_table(self) -> bool:
        return bool((self.clips["part"] == EVAL_TABLE).any())

    def require_consistent_groups(self) -> None:
        """Raise `InputError` if the table's source columns cannot be kept apart in a split."""
        if self.group_conflict:
            raise InputError(self.group_conflict)

    @property
    def task(self) -> TaskName:
        return task_of(self.marks)

    @cached_property
    def timed(self) -> NDArray[np.bool_]:
        """The clips that can validate and test: for detection, those with onsets and offsets."""
        return ~self.clips["marks"].isin(["weak", "clicks"]).to_numpy(bool)

    @property
    def timed_clips(self) -> NDArray[np.int64]:
        return np.flatnonzero(self.timed)

    @property
    def is_mixed(self) -> bool:
        """Whether timed training clips stand beside ones with tags or clicks alone."""
        return self.marks == "strong" and not self.timed.all()

    @cached_property
    def durations(self) -> NDArray[np.float64]:
        return self.clips["seconds"].to_numpy(np.float64)

    @property
    def band(self) -> tuple[float, float]:
        """In hertz: where the typical clip's sound begins, and where nearly every clip's ends."""
        return float(self.clips["lowest"].median()), float(self.clips["highest"].quantile(0.95))

    @property
    def paths(self) -> list[Path]:
        return [Path(path) for path in self.clips["path"]]

    def events_of(self, clips: NDArray[np.int64]) -> Events:
        """The events of some clips, which are numbered from 0 in the order given."""
        number = np.full(len(self.clips), -1)
        number[clips] = np.arange(len(clips))
        kept = self.events.take(number[self.events.clip] >= 0)
        return Events(number[kept.clip], kept.label, kept.onset, kept.offset)


def scan_clips(rows: pd.DataFrame, hearing: Hearing | None = None) -> pd.DataFrame:
    clips = rows.drop_duplicates("path").drop(columns=["onset", "offset"]).reset_index(drop=True)
    clips = pd.concat([clips, scan([Path(path) for path in clips["path"]], True, hearing)], axis=1)
    # Digital silence is the same in every recording, so silent clips are not copies of each other.
    is_silent = (clips["peak"] == 0) & (clips["problem"] == "")
    clips.loc[is_silent, "sound"] = [digest(["silence", name]) for name in clips["filename"][is_silent]]
    return clips


def load_corpus(
    dataset: Dataset, settings: DataSettings, official: bool = False, hearing: Hearing | None = None
) -> Corpus:
    """Read and check a set. `official` adds the clips that only its official split tests on."""
    rows, marks, reading = read_rows(dataset, settings, official)
    if marks in ("weak", "clicks") and not settings.eval_table:
        raise InputError(
            f"{dataset.name} has no onsets and offsets to validate and test on. "
            "Give a strongly labelled table with --eval-table."
        )
    clips, notes = _usable(scan_clips(rows, hearing), settings.skip_bad_files)
    account = tuple(reading.lines(task_of(marks), rows, settings.group_regex))
    corpus = assemble(dataset, rows, marks, clips, [*reading.notes, *notes])
    return replace(
        corpus,
        account=account,
        left_out=reading.left_out,
        label_digest=reading.label_digest,
        group_conflict=reading.group_conflict,
    )


def _usable(clips: pd.DataFrame, skip: bool) -> tuple[pd.DataFrame, list[str]]:
    bad = clips[clips["problem"] != ""]
    if bad.empty:
        return clips, []
    if not skip or len(bad) == len(clips):
        lines = [f"  {path}: {problem}" for path, problem in zip(bad["path"], bad["problem"], strict=True)]
        rest = ["  ... `bench data check` lists them all."] if len(lines) > 200 else []
        heading = f"{len(bad):,} of {len(clips):,} audio files cannot be used:"
        fix = "Mend them, or leave them out with --skip-bad-files."
        if (clips["problem"] == "missing").all():
            fix = AUDIO_ELSEWHERE
        raise InputError("\n".join([heading, *lines[:200], *rest, fix]))
    skipped = f"{len(bad):,} missing or unreadable files were skipped: {listed(sorted(bad['filename']))}."
    return clips.drop(bad.index), [skipped]


def assemble(
    dataset: Dataset, rows: pd.DataFrame, marks: Marks, clips: pd.DataFrame, notes: list[str]
) -> Corpus:
    if marks != "clips":
        clips = clips.assign(label="")
    clips = clips.sort_values(["digest", "label", "filename"], ignore_index=True)
    rows = rows[rows["path"].isin(clips["path"]) & (rows["label"] != "")]
    classes = tuple(sorted(set(rows["label"])))
    fewest = 2 if marks == "clips" else 1
    if not fewest <= len(classes) <= limits.CLASSES:
        raise InputError(
            f"{dataset.name} has {len(classes):,} classes ({listed(classes)}). "
            f"This task needs from {fewest} to {limits.CLASSES:,}."
        )
    events = to_events(rows.assign(filename=rows["path"]), clips["path"].tolist(), classes)
    events = events.take(np.lexsort((events.offset, events.onset, events.label, events.clip)))
    if marks == "strong":
        merged = events.merged()
        if overlaps := len(events) - len(merged):
            notes = [
                *notes,
                f"{overlaps:,} events overlapped another of their class, and were merged with it.",
            ]
        events = merged
    return Corpus(dataset.name, marks, clips, classes, events, tuple(notes))
