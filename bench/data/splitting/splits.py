"""Train, validation and test parts: by ratio, by fold, or as published."""

import re
from dataclasses import dataclass, replace
from math import isclose
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.data.corpus import Corpus
from bench.data.splitting.groups import recordings
from bench.data.splitting.history import SplitHistory
from bench.data.splitting.stratify import cut, home_folds
from bench.errors import InputError, listed, unknown
from bench.metrics.arrays import Ints
from bench.plugins.dataset import Dataset

VALIDATION_SHARE = 0.15  # of the training side
EVAL_TABLE_VALIDATION_SHARE = 0.3
MADE_FOLDS = 5  # for a set that has none of its own
NO_TEST_PART = (
    "The given split has no test part. Its validation part is tested on, and validation clips are taken "
    "from its training part."
)


@dataclass(frozen=True)
class Split:
    """Rows of `Corpus.clips`. Under the paper protocol `validation` is `test`."""

    name: str
    train: Ints
    validation: Ints
    test: Ints
    seed: int = 0  # 0 also where nothing was drawn
    folds: NDArray[np.str_] | None = None  # every clip's fold, where this split is one of them
    notes: tuple[str, ...] = ()

    @property
    def parts(self) -> dict[str, Ints]:
        return {"train": self.train, "validation": self.validation, "test": self.test}


def asked_splits(dataset: Dataset, names: tuple[str, ...], as_paper: bool) -> tuple[str, ...]:
    """The splits that were named, or the paper's. Empty for the set's default."""
    if not as_paper:
        return names
    if dataset.paper is None:
        raise InputError(f"{dataset.name} has no paper to repeat, so it has no paper protocol.")
    return names or dataset.paper.splits


def default_split(dataset: Dataset, corpus: Corpus) -> str:
    clips = corpus.clips
    if dataset.split and not corpus.has_eval_table:
        return dataset.split
    parts = set(clips["part"]) - {""}
    if clips["held_out"].any() or len(parts) > 1:
        return "official"
    if clips["fold"].nunique() > 1:
        return "folds"
    if parts:
        raise InputError(
            f"The split of {dataset.name} says {parts.pop()} for every clip. Give the test clips with "
            "--eval-table, or split these with --splits 8:2."
        )
    return "8:2"


def wants_official(dataset: Dataset, names: tuple[str, ...]) -> bool:
    """Whether these splits, or else the default one, may need the official test clips."""
    return "official" in [name.lower() for name in names or (dataset.split or "official",)]


def make_splits(
    dataset: Dataset,
    corpus: Corpus,
    names: tuple[str, ...],
    seed: int,
    paper: bool = False,
    history: SplitHistory | None = None,
) -> list[Split]:
    """The splits that the entries of `--splits` stand for. Clips keep the sides in `history`."""
    splits, history = [], history or SplitHistory()
    for name in map(str.lower, names or [default_split(dataset, corpus)]):
        splitter = _Splitter(dataset, corpus, seed, paper, history)
        if name == "official":
            splits.append(splitter.official(name))
        elif corpus.has_eval_table:
            raise InputError("With --eval-table, that table gives the test clips: leave --splits out.")
        else:
            drawn = splitter.by_fold(name) if name.startswith("fold") else [splitter.by_ratio(name)]
            splits += map(splitter.add_group_notes, drawn)
    splits = list(map(splitter.with_untimed, splits)) if corpus.is_mixed else splits
    for split in splits:
        for part, clips in split.parts.items():
            if len(clips) < (2 if part == "train" else 1):
                raise InputError(
                    f"Split {split.name} leaves too few {part} clips: {dataset.name} has "
                    f"{len(corpus.clips):,} clips in {len(set(splitter.groups)):,} groups, and a group, like "
                    "clips with the same audio, stays whole. Each part needs a group, and training two clips."
                    + " --groups none turns the inferred groups off."
                    * (corpus.grouping not in ("given", "none"))
                    + f" Clips keep their sides in {history.path}: delete it to draw afresh."
                    * (not history.stored.empty)
                )
    return splits


class _Splitter:
    def __init__(
        self, dataset: Dataset, corpus: Corpus, seed: int, paper: bool, history: SplitHistory
    ) -> None:
        self.history = history
        self.dataset, self.corpus, self.seed, self.paper = dataset, corpus, seed, paper
        clips = corpus.clips
        # What a guess may not change rests on `certain`, and what is drawn on `groups` or `in_part`.
        groupings = clips[["certain", "named", "likely", "likely_in_part"]].to_numpy().T
        self.certain, self.named, self.groups, self.in_part = groupings
        if paper:
            column = "paper_group" if (clips["paper_group"] != "").any() else "group"
            self.certain = self.named = self.groups = self.in_part = np.array(recordings(clips, column))
        is_own = ~clips["held_out"].to_numpy(bool)
        self.own, self.untimed = (
            np.flatnonzero(is_own & (corpus.timed | (not corpus.is_mixed))),
            np.flatnonzero(~corpus.timed),
        )

    def with_untimed(self, split: Split) -> Split:
        """Clips with tags or clicks alone only train, and not even that where their recording is held out."""
        held, timed = np.union1d(split.validation, split.test), self.corpus.timed
        groups = self.certain if split.name == "official" else self.named
        spare = self.untimed[~np.isin(groups[self.untimed], groups[held])]
        notes = [
            f"{len(spare):,} training clips have tags or clicks alone. Such clips neither validate nor test."
        ]
        if excluded := sorted(self.corpus.clips["filename"].iloc[np.setdiff1d(self.untimed, spare)]):
            notes.append(
                f"{len(excluded):,} more share a recording or a part with validation or test clips, and were "
                f"left out: {listed(excluded)}."
            )
        train, validation, test = (clips[timed[clips]] for clips in split.parts.values())
        return replace(
            split,
            train=np.union1d(train, spare),
            validation=validation,
            test=test,
            notes=(*split.notes, *notes),
        )

    def cut(
        self, name: str, clips: Ints, share: float, purpose: str, groups: NDArray[Any]
    ) -> tuple[Ints, Ints]:
        """Divide `clips` into those that remain and those held out for `purpose` in the split `name`."""
        if not len(clips):
            return clips, clips
        contents = [f"{self.seed} {purpose} {digest}" for digest in self.corpus.clips["digest"].iloc[clips]]
        column, sounds = f"{purpose} of {name} seed {self.seed}", self.corpus.clips["sound"].iloc[clips]
        previous = self.history.get_sides(column, sounds)
        held = cut(groups[clips], contents, self.corpus.events_of(clips), share, previous)
        self.history.set_sides(column, sounds, held)
        return clips[~held], clips[held]

    def with_validation(
        self, name: str, training: Ints, test: Ints, groups: NDArray[Any]
    ) -> tuple[Ints, Ints, Ints]:
        if self.paper:
            return training, test, test
        for grouping in (groups, self.certain):  # an inferred group must not cost a class its training
            train, validation = self.cut(name, training, VALIDATION_SHARE, "validation", grouping)
            if set(self.corpus.events_of(validation).label) <= set(self.corpus.events_of(train).label):
                break
        return train, validation, test

    def add_group_notes(self, split: Split) -> Split:
        """Return `split` with a note on any inferred group that it divides, though it was drawn."""
        if self.paper or (split.folds is not None and self.corpus.clips["fold"].nunique() > 1):
            return split
        notes, afresh = [], self.corpus.clips["likely_afresh"].to_numpy()
        if np.isin(self.groups[split.validation], self.groups[split.train]).any():
            notes.append("There are so few recordings that validation clips share some with training clips.")
        if not self.corpus.clips["held_out"].any() and (
            count := np.isin(afresh[split.test], afresh[np.union1d(split.train, split.validation)]).sum()
        ):
            notes.append(
                f"{count:,} test clips of {split.name} sound like a recording on the training side, and keep "
                "their side from an earlier split. Delete the board's splits*.csv to draw afresh."
            )
        return replace(split, notes=(*split.notes, *notes))

    def by_ratio(self, name: str) -> Split:
        share = _test_share(name)
        name = (
            f"{10 - round(share * 10)}:{round(share * 10)}"
            if isclose(share * 10, round(share * 10))
            else name
        )
        paper = self.dataset.paper
        if self.paper and paper and name == paper.official_ratio:
            return self.official(name)
        self.corpus.require_consistent_groups()
        parts = self.with_validation(name, *self.cut(name, self.own, share, "test", self.groups), self.groups)
        return Split(name, *parts, self.seed, notes=self.notes("ratio"))

    def official(self, name: str) -> Split:
        part = self.corpus.clips["part"].to_numpy(str)
        if self.corpus.has_eval_table:
            return self.by_eval_table(np.flatnonzero(self.corpus.clips["held_out"].to_numpy(bool)))
        test, validation = np.flatnonzero(part == "test"), np.flatnonzero(part == "validation")
        training = np.flatnonzero(part != "test")
        if len(validation) and not len(test):
            parts = self.with_validation(name, np.setdiff1d(training, validation), validation, self.in_part)
            return Split(name, *parts, self.seed, notes=(NO_TEST_PART,))
        if not len(test):
            raise InputError(f"{self.dataset.name} has no official split. Use a ratio, such as 8:2.")
        if len(validation) and not self.paper:
            return Split(
                name, np.setdiff1d(training, validation), validation, test, notes=self.notes("official")
            )
        parts = self.with_validation(name, training, test, self.in_part)
        return Split(name, *parts, self.seed, notes=self.notes("official"))

    def by_eval_table(self, held_out: Ints) -> Split:
        test, validation = self.cut(
            "eval table", held_out, EVAL_TABLE_VALIDATION_SHARE, "validation", self.in_part
        )
        train = self.own[~np.isin(self.certain[self.own], self.certain[held_out])]
        notes = ["The evaluation table gives the validation and test clips, none of which is trained on."]
        if related := len(self.own) - len(train):
            notes.append(
                f"{related:,} clips share a recording with that table, and were left out of training."
            )
        return Split("official", train, validation, test, self.seed, notes=tuple(notes))

    def by_fold(self, name: str) -> list[Split]:
        given = self.corpus.clips["fold"].iloc[self.own].nunique() > 1
        folds, notes = self.given_folds() if given else (self.made_folds(), ())
        names = sorted(set(folds[self.own].tolist()), key=lambda fold: (len(fold), fold))
        if name != "folds" and name not in names:
            raise unknown("split", name, [*names, "folds", "official"])
        seed = self.seed if not given or len(names) < 3 else 0
        splits = []
        for fold, following in zip(names, names[1:] + names[:1], strict=True):
            test, validation = np.flatnonzero(folds == fold), np.flatnonzero(folds == following)
            training = np.setdiff1d(self.own, test)
            parts = (np.setdiff1d(training, validation), validation, test)
            if self.paper or len(names) < 3:
                parts = self.with_validation(fold, training, test, self.groups)
            splits.append(Split(fold, *parts, seed, folds, notes + self.notes("folds")))
        return [split for split in splits if name in ("folds", split.name)]

    def given_folds(self) -> tuple[NDArray[np.str_], tuple[str, ...]]:
        """The set's folds, with each recording gathered in the fold that has most of it."""
        given = "fold" + self.corpus.clips["fold"].str.lower().str.replace(r"^fold[\s_-]*", "", regex=True)
        folds = home_folds(self.certain, given.to_numpy(str))
        moved = sorted(self.corpus.clips["filename"][folds != given.to_numpy(str)])
        text = f"{len(moved):,} clips were moved to the fold that holds the rest of their recording or audio"
        return folds, (f"{text}: {listed(moved)}.",) if moved else ()

    def made_folds(self) -> NDArray[np.str_]:
        self.corpus.require_consistent_groups()
        folds = np.full(len(self.groups), "", "U8")
        rest = self.own
        for number in range(1, MADE_FOLDS):
            rest, fold = self.cut("folds", rest, 1 / (MADE_FOLDS + 1 - number), f"fold{number}", self.groups)
            folds[fold] = f"fold{number}"
        folds[rest] = f"fold{MADE_FOLDS}"
        return folds

    def notes(self, kind: str) -> tuple[str, ...]:
        note = self.dataset.split_notes.get(kind)
        return (note,) if note else ()


def _test_share(name: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?):(\d+(?:\.\d+)?)", name)
    if not match or not float(match[1]) or not float(match[2]):
        raise InputError(
            f"{unknown('split', name, ['folds', 'fold1', 'official', '8:2'])} "
            "A ratio is train:test, with both above 0."
        )
    return float(match[2]) / (float(match[1]) + float(match[2]))
