"""Which clips come from one recording, and so stay on one side of a split."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.data.audio.sketch import Sketch
from bench.data.components import joined, linked
from bench.data.corpus import Corpus
from bench.data.labels.headers import key
from bench.data.labels.tables import other_columns
from bench.data.rows import is_in_test_part
from bench.data.splitting.copies import Copy, find_copies, thin_moments
from bench.data.splitting.group_inference import InferredGroups, infer_groups
from bench.data.splitting.history import SplitHistory
from bench.errors import listed
from bench.metrics.arrays import Bools, Ints


def with_recordings(corpus: Corpus, may_guess: bool, history: SplitHistory | None = None) -> Corpus:
    """Add these columns to the clips. Each is a grouping, and keeps whole the groups of the one before.

    certain   the given groups, joined by copies: at any gain or rate, through a codec, or cut elsewhere
    named     with the strong evidence of columns and file names, for clips that have no given group
    likely    with weaker names and the sound, or what `history` holds. It never proves a leak

    `likely_afresh` is `likely` without `history`.
    `likely_in_part` is inferred from each side of a given split alone, so that the test part has no say in
    training. Intervals and run ids rest on `recording`: `likely` if groups were inferred, else the given
    groups, joined where they hold the very same samples. `fingerprint` recognizes a copy of a clip later.
    """
    clips, stated = corpus.clips, recordings(corpus.clips, "group")
    moments = [Sketch.from_bytes(stored).moments for stored in clips["sketch"]]
    copies = find_copies(moments)
    given = pd.factorize(np.array(stated))[0]
    certain = joined(given, linked(len(clips), np.array(copies, np.int64).reshape(-1, 3).T[:2]))
    notes = _conflicts(corpus, copies)
    if joins := given.max() - certain.max():
        across = next(copy for copy in copies if given[copy.first] != given[copy.second])
        pair = " and ".join(clips["filename"].iloc[[across.first, across.second]])
        notes.append(f"Copies or overlapping cuts in other groups, kept together: {joins:,}, such as {pair}.")

    columns = dict.fromkeys(["certain", "named", "likely", "likely_in_part", "likely_afresh"], certain)
    is_ungrouped = ~np.isin(certain, certain[clips["group"] != ""])
    corpus = replace(corpus, grouping="given" if (clips["group"] != "").all() else "none")
    if may_guess and is_ungrouped.any():
        history, is_tested = history or SplitHistory(), is_in_test_part(clips)
        labels = _get_commonest_labels(corpus)

        def infer_among(is_selected: Bools, column: str) -> tuple[InferredGroups, Ints]:
            """Return the selected clips' groups as inferred today, and as `history` holds them."""
            subset, is_inferred = clips[is_selected], is_ungrouped[is_selected]
            inferred = infer_groups(subset, certain[is_selected], labels[is_selected], is_inferred)
            column = " by ".join([column, *sorted(map(key, inferred.columns))])
            restored = inferred.likely.copy()
            restored[is_inferred] = len(subset) + history.restore_groups(
                column,
                subset["sound"][is_inferred],
                inferred.named[is_inferred],
                inferred.likely[is_inferred],
            )
            return inferred, joined(restored)

        inferred, likely = infer_among(np.ones(len(clips), bool), "group")
        in_part = certain.copy() if is_tested.any() else likely
        for number, (side, is_side) in enumerate({"training": ~is_tested, "test": is_tested}.items(), 1):
            if is_tested.any() and is_ungrouped[is_side].any():
                in_part[is_side] = number * len(clips) + infer_among(is_side, f"group in {side}")[1]
        if clips["held_out"].any():  # no split mixes these with the other clips
            likely = joined(inferred.named, in_part)
        columns |= {
            "named": inferred.named,
            "likely": likely,
            "likely_in_part": in_part,
            "likely_afresh": inferred.likely,
        }
        stated = pd.Series(stated).groupby(likely).transform("min").tolist()
        notes = [
            *_describe_inference(clips["filename"], is_ungrouped, inferred._replace(likely=likely)),
            *notes,
        ]
        corpus = replace(
            corpus, grouping=inferred.grouping, group_conflict=corpus.group_conflict or inferred.conflict
        )
    clips = clips.drop(columns=["sketch", *other_columns(clips)])
    clips = clips.assign(**columns, recording=stated, fingerprint=thin_moments(moments))
    return replace(corpus, clips=clips, notes=(*corpus.notes, *notes))


def _describe_inference(
    filenames: "pd.Series[str]", is_ungrouped: Bools, inferred: InferredGroups
) -> list[str]:
    groups = inferred.likely[is_ungrouped]
    scope = "No groups were given" + f" for {len(groups):,} of {len(filenames):,} clips" * (
        not is_ungrouped.all()
    )
    summary = f"{scope}, and neither the file names nor the sound suggest any."
    if inferred.sources:
        largest = sorted(filenames[inferred.likely == np.bincount(groups).argmax()])
        summary = (
            f"{scope}. From {' and '.join(inferred.sources)}, the {len(groups):,} clips seem to be "
            f"{len(set(groups)):,} recordings. The largest is {listed(largest, 3)}."
        )
    return [summary, *filter(None, [inferred.conflict]), *inferred.notes]


def recordings(clips: pd.DataFrame, column: str) -> list[str]:
    """Each clip's group, after joining groups that hold the same audio. A clip with no group is its own."""
    names = clips[column].where(clips[column] != "", clips["filename"])
    numbers = joined(pd.factorize(names)[0], pd.factorize(clips["sound"])[0])
    order, ordered = pd.factorize(names, sort=True)
    return [str(name) for name in ordered[pd.Series(order).groupby(numbers).transform("min")]]


def _get_commonest_labels(corpus: Corpus) -> NDArray[np.str_]:
    """Return the commonest class that each clip has, or an empty string."""
    events, ranks = corpus.events, np.zeros(len(corpus.clips), np.int64)
    order = np.bincount(events.label).argsort(kind="stable")
    np.maximum.at(ranks, events.clip, 1 + order.argsort()[events.label])
    return np.array(["", *np.array(corpus.classes)[order]])[ranks]


def _conflicts(corpus: Corpus, copies: list[Copy]) -> list[str]:
    clips, events = corpus.clips, corpus.events
    whole = np.array([copy[:2] for copy in copies if copy.is_whole], np.int64).reshape(-1, 2)
    sounds = joined(pd.factorize(clips["sound"])[0], linked(len(clips), whole.T))
    repeated = np.bincount(sounds)[sounds] > 1
    labels: dict[int, set[str]] = {clip: set() for clip in np.flatnonzero(repeated).tolist()}
    for clip, label in zip(
        *(column[repeated[events.clip]] for column in (events.clip, events.label)), strict=True
    ):
        labels[clip].add(corpus.classes[label])
    versions: dict[int, dict[str, str]] = {}
    for clip, names in labels.items():
        versions.setdefault(sounds[clip], {})[", ".join(sorted(names)) or "nothing"] = clips["filename"][clip]
    conflicts = sorted(
        " = ".join(f"{file} ({names})" for names, file in sorted(files.items()))
        for files in versions.values()
        if len(files) > 1
    )
    return [f"Conflict, one sound under different labels: {listed(conflicts, 10)}."] if conflicts else []
