"""What a split of a corpus is: digests for the run spec, and facts for the board."""

import hashlib

import numpy as np

from bench.data.corpus import Corpus
from bench.data.splitting.splits import Split
from bench.errors import listed
from bench.files import digest
from bench.metrics.arrays import Ints
from bench.plugins.dataset import Card
from bench.records.record import DataFacts
from bench.records.spec import SplitSpec
from bench.tasks import TASKS


def split_spec(corpus: Corpus, split: Split) -> SplitSpec:
    if split.folds is None:
        data = digest([corpus.marks, *(_content(corpus, clips) for clips in split.parts.values())])
    else:
        clips = np.unique(np.concatenate([*split.parts.values(), np.flatnonzero(~corpus.timed)]))
        data = digest([corpus.marks, _content(corpus, clips), split.folds[clips].tolist()])
    folds = 0 if split.folds is None else len(set(split.folds[clips[corpus.timed[clips]]].tolist()))
    return SplitSpec(
        name=split.name, seed=split.seed, folds=folds, data=data, test=_content(corpus, split.test)
    )


def whole_spec(corpus: Corpus) -> SplitSpec:
    """For a run that trains on every clip."""
    return SplitSpec(
        name="all", data=digest([corpus.marks, _content(corpus, np.arange(len(corpus.clips)))]), test=""
    )


def compute_content_id(corpus: Corpus) -> str:
    """Records of one kind and another digest were made before or after a change to the set."""
    own = np.flatnonzero(~corpus.clips["held_out"].to_numpy(bool))
    kind = (
        corpus.marks
        + "+eval" * corpus.has_eval_table
        + f"+{digest(corpus.classes)}" * bool(corpus.left_out.classes)
    )
    return f"{kind} {_content(corpus, own, by='digest')}"


def _content(corpus: Corpus, clips: Ints, by: str = "recording") -> str:
    """A digest of the clips' audio, labels and grouping, whatever their names and folder."""
    events = corpus.events_of(clips)
    grouping = corpus.clips[by].iloc[clips].factorize()[0]
    content = hashlib.sha256(digest([corpus.classes, corpus.clips["digest"].iloc[clips].tolist()]).encode())
    for numbers in (grouping, events.clip, events.label, events.onset.round(6), events.offset.round(6)):
        content.update(np.asarray(numbers, "<f8").tobytes())
    if corpus.is_mixed and not corpus.timed[clips].all():
        content.update(digest(corpus.clips["marks"].iloc[clips].tolist()).encode())
    return content.hexdigest()[:16]


def leaked(corpus: Corpus, split: Split) -> int | None:
    """How many test clips share a recording or their audio with the training side. None if it is unknown."""
    clips, training = corpus.clips, np.setdiff1d(np.union1d(split.train, split.validation), split.test)
    proven_count, suspected_count = (
        int(clips[column].iloc[split.test].isin(clips[column].iloc[training]).sum())
        for column in ("named", "likely")
    )
    # Names may hold a recording together in a split that is drawn, but cannot clear one that is given.
    is_doubtful = corpus.grouping == "names" and (suspected_count > 0 or clips["held_out"].any())
    return proven_count or (None if is_doubtful or corpus.grouping in ("none", "sound") else 0)


def _get_origins(card: Card, corpus: Corpus, clips: Ints) -> tuple[str, ...]:
    """Return the collections that `clips` came from. A clip without an `origin` has those of `card`."""
    stated = set(corpus.clips["origin"].iloc[clips])
    return tuple(dict.fromkeys([*(card.origins if "" in stated else ()), *sorted(stated - {""})]))


def data_facts(card: Card, corpus: Corpus, split: Split) -> DataFacts:
    notes = [*corpus.notes, *split.notes]
    where, whose = ("", "the") if split.folds is None else (f" of {split.name}", "its own")
    consequences = {
        "train": "so no model can learn them",
        "validation": "so they had no say in the choice of checkpoint",
        "test": f"so {whose} means over classes leave them out",
    }
    for part, consequence in consequences.items():
        present = set(corpus.events_of(split.parts[part]).label.tolist())
        if absent := [name for index, name in enumerate(corpus.classes) if index not in present]:
            notes.append(
                f"Some classes are absent from the {part} part{where}, {consequence}: {listed(absent, 10)}."
            )
    own = TASKS[corpus.task].facts(corpus, split)
    test_origins, validation_origins = (
        _get_origins(card, corpus, clips) for clips in (split.test, split.validation)
    )
    return DataFacts(
        card=card.model_copy(update={"origins": test_origins}),
        validation_origins=tuple(name for name in validation_origins if name not in test_origins),
        classes=corpus.classes,
        sizes={part: len(clips) for part, clips in split.parts.items()},
        grouping="given" if (corpus.clips["group"].iloc[split.test] != "").all() else corpus.grouping,
        leaked=leaked(corpus, split),
        content=compute_content_id(corpus),
        notes=(*notes, *own.pop("notes", ())),
        **own,
    )
