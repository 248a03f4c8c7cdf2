"""The source recordings of clips that have no given group. docs/own-data.md states the rules."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.data.audio.sketch import Sketch
from bench.data.components import joined, list_members
from bench.data.splitting.group_candidates import Candidate, classify_name_patterns, list_candidates
from bench.data.splitting.similarity import (
    MIN_SIMILARITY,
    Vectors,
    cluster_groups,
    compute_mean_similarity,
    embed_sketches,
)
from bench.errors import listed
from bench.metrics.arrays import Bools, Floats, Ints
from bench.plugins.dataset import Grouping

MIN_NAME_SIMILARITY = 0.2
MIN_EVIDENCE_CLIPS = 10
# Groups over the first fraction of a set may together hold the second, which leaves enough to test on.
LARGE_GROUP_FRACTION, MAX_LARGE_GROUPS_FRACTION = 0.4, 0.7
MAX_CLASS_FRACTION_BY_NAME, MAX_CLASS_FRACTION_BY_SOUND = 0.5, 0.9
PIECE_COUNT = 5  # the fewest groups that an oversized cluster is divided into
MAX_CROSS_CLASS_CLIPS = 20_000  # comparing all pairs takes quadratic time
ADVICE = "Name the recordings with --group-column or --group-regex, or use --groups none."


class InferredGroups(NamedTuple):
    named: Ints  # by source columns, and by shared names whose own clips sound like one recording
    likely: Ints  # and by the other confirmed names, and by the sound
    grouping: Grouping  # "sound" unless columns or names cover every clip
    columns: list[str]  # the source columns that were used
    sources: list[str]  # descriptions of the evidence that was used
    notes: list[str]
    conflict: str  # why a test set cannot be drawn; empty if it can


def infer_groups(
    clips: pd.DataFrame, copies: Ints, labels: NDArray[np.str_], is_ungrouped: Bools
) -> InferredGroups:
    """Join the `copies` among the `is_ungrouped` clips by source columns, then names, then sound.

    `labels` has each clip's commonest class. It only limits the size of a group.
    """
    class_names, classes = np.unique(labels, return_inverse=True)
    vectors = (
        embed_sketches([Sketch.from_bytes(stored) for stored in clips["sketch"]]) * is_ungrouped[:, None]
    )
    candidates, named = list_candidates(clips, is_ungrouped), joined(copies)
    used = [candidate for candidate in candidates if candidate.is_source_column]
    by_columns = joined(named, *(candidate.sets for candidate in used))
    if conflict := _describe_conflict(used, by_columns, classes):
        used = []
    else:
        named = by_columns
    is_covered = np.any([~is_ungrouped, *(candidate.has_value for candidate in used)], 0)

    patterns, by_names = classify_name_patterns(clips["filename"]), named
    for candidate in (candidate for candidate in candidates if not candidate.is_source_column):
        similarity = compute_mean_similarity(vectors, candidate.sets, copies)
        is_confirmed = _confirm_by_sound(candidate, similarity, patterns)
        # A set is dropped if it is oversized, or chains into such a group through copies or other names.
        is_confirmed &= ~_is_oversized(candidate.sets, classes, MAX_CLASS_FRACTION_BY_NAME)
        is_confirmed &= ~_is_oversized(
            candidate.join_sets(by_names, is_confirmed), classes, MAX_CLASS_FRACTION_BY_NAME
        )
        if (wider := candidate.join_sets(by_names, is_confirmed)).max() < by_names.max():
            by_names, used, is_covered = wider, [*used, candidate], is_covered | is_confirmed
            named = candidate.join_sets(named, is_confirmed & (similarity[candidate.sets] >= MIN_SIMILARITY))

    likely, is_divided = _cluster_by_sound(vectors, by_names, classes)
    sources = [candidate.description for candidate in used] + ["the sound"] * bool(
        likely.max() < by_names.max()
    )
    grouping: Grouping = "sound" if not is_covered.all() else "column" if used[0].column else "names"
    notes = []
    if is_divided.any():
        is_filled = np.bincount(classes, is_divided) > np.bincount(classes) / 2
        filled = listed(list(filter(None, class_names[is_filled])), 10)
        notes.append(
            f"{is_divided.sum():,} clips sound like recordings that each fill "
            + (f"most of a class: {filled}. " if filled else "much of the set. ")
            + "They were divided so that they can be tested on, and their scores may not hold for new "
            f"recordings. {ADVICE}"
        )
    elif grouping == "sound":
        notes.append(
            "The sound does not reveal every recording, so leaks are unknown. Where you know the recordings, "
            "give them as a group column or --group-regex."
        )
    if (largest_size := np.bincount(likely[is_ungrouped]).max()) > len(clips) / 2:
        notes.append(
            f"One group has {largest_size:,} of the {len(clips):,} clips. If that is wrong: {ADVICE}"
        )
    columns = [candidate.column for candidate in used if candidate.is_source_column]
    return InferredGroups(named, likely, grouping, columns, list(dict.fromkeys(sources)), notes, conflict)


def _describe_conflict(columns: list[Candidate], groups: Ints, classes: Ints) -> str:
    """Return why the source columns cannot all be kept together in a split, or an empty string."""
    group_counts, sizes = pd.Series(groups).groupby(classes).nunique(), np.bincount(groups)
    if not columns or (len(sizes) > 2 and sizes.max() <= len(groups) / 2 and group_counts.median() > 1):
        return ""
    return (
        f"By {' and '.join(column.description for column in columns)}, the {len(groups):,} clips come from "
        f"{len(sizes):,} sources. The largest has {sizes.max():,} clips, and {(group_counts == 1).sum():,} "
        f"of {len(group_counts):,} classes have a single source, so no split can keep the sources apart. "
        + ADVICE
    )


def _confirm_by_sound(candidate: Candidate, similarity: Floats, patterns: Ints) -> Bools:
    """Return the clips whose set has enough mean `similarity`. Small sets of one pattern count together."""
    sets, sizes = candidate.sets, np.bincount(candidate.sets)
    is_small, pattern = sizes <= MIN_EVIDENCE_CLIPS, patterns[np.unique(sets, return_index=True)[1]]
    measured = np.where(is_small, similarity, np.nan)
    similarity = np.where(is_small, 0, similarity)
    # In a pattern with too few clips of its own, the sets keep the result of all the patterns.
    for is_pooled in (~np.isnan(measured), *(is_small & (pattern == each) for each in np.unique(pattern))):
        is_measured = is_pooled & ~np.isnan(measured)
        if sizes[is_measured].sum() > MIN_EVIDENCE_CLIPS:
            similarity[is_pooled] = np.median(measured[is_measured])
    return np.asarray(candidate.has_value & (similarity[sets] >= MIN_NAME_SIMILARITY))


def _cluster_by_sound(vectors: Vectors, groups: Ints, classes: Ints) -> tuple[Ints, Bools]:
    """Return `groups` joined by similarity, and the clips of the clusters that were oversized."""
    clusters, offset = np.zeros(len(groups), np.int64), len(groups)
    partition = pd.Series(classes).groupby(groups).transform("max").to_numpy() * (
        offset > MAX_CROSS_CLASS_CLIPS
    )
    for number, members in enumerate(list_members(partition)):
        clusters[members] = number * offset + cluster_groups(vectors[members], groups[members])
    clusters = joined(clusters)
    is_divided = _is_oversized(clusters, classes, MAX_CLASS_FRACTION_BY_SOUND)
    is_divided &= np.bincount(clusters)[clusters] > np.bincount(groups)[groups]
    for number, cluster in enumerate(np.unique(clusters[is_divided]), 1):
        members = np.flatnonzero(clusters == cluster)
        pieces = cluster_groups(vectors[members], groups[members], len(members) / PIECE_COUNT)
        clusters[members] = number * offset + pieces
    return joined(clusters), is_divided


def _is_oversized(groups: Ints, classes: Ints, max_class_fraction: float) -> Bools:
    """Return the clips whose group has too much of the set or of a class. A rare class is exempt."""
    class_sizes, group_sizes = np.bincount(classes), np.bincount(groups)
    cells, counts = np.unique(groups * len(class_sizes) + classes, return_counts=True)
    group, label = np.divmod(cells, len(class_sizes))
    is_counted = counts > min(MIN_EVIDENCE_CLIPS, float(np.median(class_sizes[classes])) / 2)
    fills_class = is_counted & (counts > max_class_fraction * class_sizes[label])
    is_large = group_sizes[groups] > LARGE_GROUP_FRACTION * len(groups)
    return np.asarray(
        np.isin(groups, group[fills_class]) | (is_large & (is_large.mean() > MAX_LARGE_GROUPS_FRACTION))
    )
