"""Restrict two rows on different versions of a dataset to their common test clips and classes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from bench.board.evidence_subsets import Subset, find_relabeled_clips, has_selected_label, select_subset
from bench.board.row import Row
from bench.data.components import joined
from bench.errors import InputError, listed
from bench.metrics.arrays import Ints
from bench.records.record import StoredEvidence
from bench.tasks import TASKS


@dataclass(frozen=True)
class CommonClips:
    """What a comparison across two versions scored, and what it excluded."""

    clip_count: int  # scored in both rows
    only_a_count: int  # test clips of A that are not test clips of B
    only_b_count: int
    relabeled_count: int  # test clips of both whose labels differ
    excluded_count: int  # test clips of both that cannot be scored against one set of labels
    classes: tuple[str, ...]  # of both versions
    excluded_classes: tuple[str, ...]  # of one version only
    labels_from: Literal["a", "b"]  # the row on the later version
    matched_by: Literal["audio", "filename"]


def restrict_to_common_clips(a: Row, b: Row) -> tuple[Row, Row, CommonClips]:
    """Return copies of `a` and `b` with the same clips, classes, labels and groups, and a summary.

    The labels are those of the later version. A detector stores counts and not scores, so it cannot be
    rescored, and its relabeled clips are excluded.

    Raises:
        InputError: The rows have different tolerances, too few common classes, or no common test clip.
    """
    if a.spec.scoring != b.spec.scoring:
        raise InputError(
            f"{a.name} and {b.name} were scored with different tolerances: {a.spec.scoring or 'default'} and "
            f"{b.spec.scoring or 'default'}. Run them with the same --segment, --collar and --collar-share."
        )
    is_a_later = a.version.recency > b.version.recency
    earlier, later = (b, a) if is_a_later else (a, b)
    classes = _find_common_classes(earlier, later)
    has_digests = all(fold.audio_digests is not None for row in (a, b) for fold in row.tested[0])
    subsets = {
        row: Subset(
            clips, np.array([row.first.data.classes.index(c) for c in classes]), row.first.data.classes
        )
        for row, clips in zip((a, b), _match_clips(a, b, has_digests), strict=True)
    }
    matched_count, reference = len(subsets[a].clips), later.evidence[0]
    is_relabeled = find_relabeled_clips(a.evidence[0], subsets[a], b.evidence[0], subsets[b])
    is_scored = has_selected_label(reference, subsets[later])
    if TASKS[a.spec.task].is_timed:
        is_scored &= ~is_relabeled
    if not is_scored.any():
        raise InputError(
            f"{a.name} and {b.name} have no common test clip that can be scored against the same labels "
            f"({matched_count:,} clips are in both test sets)."
        )
    subsets = {row: replace(subset, clips=subset.clips[is_scored]) for row, subset in subsets.items()}
    # Two clips are dependent if either version assigns them to one recording.
    groups = joined(*(np.unique(row.groups[subsets[row].clips], return_inverse=True)[1] for row in (a, b)))
    filenames = later.filenames[subsets[later].clips]

    def restrict_row(row: Row) -> Row:
        seeds = [select_subset(seed, subsets[row], reference, subsets[later]) for seed in row.evidence]
        restricted = replace(row)
        restricted.tested = [[StoredEvidence(filenames, groups.astype(str), seed)] for seed in seeds]
        return restricted

    summary = CommonClips(
        clip_count=len(filenames),
        only_a_count=len(a.filenames) - matched_count,
        only_b_count=len(b.filenames) - matched_count,
        relabeled_count=int(is_relabeled.sum()),
        excluded_count=matched_count - len(filenames),
        classes=classes,
        excluded_classes=tuple(sorted(set(a.first.data.classes) ^ set(b.first.data.classes))),
        labels_from="a" if is_a_later else "b",
        matched_by="audio" if has_digests else "filename",
    )
    return restrict_row(a), restrict_row(b), summary


def _find_common_classes(earlier: Row, later: Row) -> tuple[str, ...]:
    classes = tuple(name for name in later.first.data.classes if name in earlier.first.data.classes)
    min_count = 2 if later.spec.task == "clips" else 1
    if len(classes) < min_count:
        raise InputError(
            f"Expected at least {min_count} common classes to compare on, got {len(classes)}: {earlier.name} "
            f"has {listed(earlier.first.data.classes)}; {later.name} has {listed(later.first.data.classes)}."
        )
    return classes


def _match_clips(first: Row, second: Row, has_digests: bool) -> tuple[Ints, Ints]:
    """Return the indices of the common test clips in each row. A clip is matched at most once."""

    def list_keys(row: Row) -> list[tuple[str, ...]]:
        if not has_digests:
            return [(filename,) for filename in row.filenames.tolist()]
        digests = np.concatenate([f.audio_digests for f in row.tested[0] if f.audio_digests is not None])
        return list(zip(digests.tolist(), row.filenames.tolist(), strict=True))

    first_keys, second_keys = list_keys(first), list_keys(second)
    pairs: dict[int, int] = {}
    # The first pass also requires equal filenames, which pairs duplicates of one sound correctly.
    for key_length in (2, 1):
        _add_pairs(pairs, [key[:key_length] for key in first_keys], [key[:key_length] for key in second_keys])
    indices = np.array(sorted(pairs.items()), np.int64).reshape(-1, 2)
    return indices[:, 0], indices[:, 1]


def _add_pairs(pairs: dict[int, int], first_keys: Sequence[object], second_keys: Sequence[object]) -> None:
    """Add to `pairs` the unpaired indices of `first_keys` and `second_keys` that have equal keys."""
    paired, unpaired = set(pairs.values()), defaultdict(list)
    for index, key in enumerate(second_keys):
        if index not in paired:
            unpaired[key].append(index)
    for index, key in enumerate(first_keys):
        if index not in pairs and unpaired[key]:
            pairs[index] = unpaired[key].pop(0)
