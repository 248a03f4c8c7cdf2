"""How similar clips sound, and clusters of similar clips. docs/own-data.md has the method."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from bench.data.audio.sketch import Sketch
from bench.data.components import list_members
from bench.metrics.arrays import Floats, Ints

Vectors = NDArray[np.float32]

REFERENCE_CLIP_COUNT = 2000  # the first clips in order of content, which give the set's center and axes
TIMBRE_DIMENSIONS, TIMBRE_WEIGHT = 20, 0.3
MIN_SIMILARITY = 0.26  # about one pair of unrelated clips in a thousand reaches it
NEIGHBOR_COUNT, MAX_BLOCK_SIZE = 10, 2000


def embed_sketches(sketches: Sequence[Sketch]) -> Vectors:
    """Return a unit vector for each clip, and 0 for silence. A dot product is two clips' similarity."""
    ripple = np.array([sketch.ripple for sketch in sketches], np.float32)
    timbre = np.array([sketch.timbre for sketch in sketches], np.float32)
    is_audible = ripple.any(1, keepdims=True)
    # Only what nearly all clips have is removed, such as a codec's edge. A large recording's ripple stays.
    ripple -= np.clip(0, *np.quantile(ripple[:REFERENCE_CLIP_COUNT], [0.1, 0.9], axis=0))
    timbre -= timbre[:REFERENCE_CLIP_COUNT].mean(0)
    _, scales, axes = np.linalg.svd(timbre[:REFERENCE_CLIP_COUNT], full_matrices=False)
    axis_count = min(TIMBRE_DIMENSIONS, max(1, len(timbre) // 4))
    timbre = timbre @ axes[:axis_count].T / (scales[:axis_count] + 1e-6)
    for vectors, weight in ((ripple, 1 - TIMBRE_WEIGHT), (timbre, TIMBRE_WEIGHT)):
        vectors *= is_audible * weight**0.5 / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    return np.hstack([ripple, timbre])


def sum_by_group(vectors: Vectors, groups: Ints) -> Vectors:
    """Return the sum of `vectors` for each number from 0 to `groups.max()`."""
    from scipy.sparse import csr_array

    return np.asarray(
        csr_array((np.ones(len(groups), np.float32), (groups, np.arange(len(groups))))) @ vectors
    )


def compute_mean_similarity(vectors: Vectors, sets: Ints, known_groups: Ints) -> Floats:
    """Return each set's mean similarity over the pairs that `known_groups` does not join, or NaN if none."""
    cells = np.unique(sets * (known_groups.max() + 1) + known_groups, return_inverse=True)[1]

    def sum_over_pairs(values: Vectors) -> Floats:
        by_set, by_cell = (np.square(sum_by_group(values, each)).sum(1) for each in (sets, cells))
        return np.asarray(by_set - np.bincount(sets, by_cell[cells] / np.bincount(cells)[cells]))

    pair_counts = sum_over_pairs(np.ones((len(sets), 1), np.float32))
    return sum_over_pairs(vectors) / np.where(pair_counts > 0.5, pair_counts, np.nan)


def cluster_groups(vectors: Vectors, groups: Ints, max_size: float = np.inf) -> Ints:
    """Merge `groups` by average linkage down to MIN_SIMILARITY, into clusters of at most `max_size` clips."""
    from scipy.cluster.hierarchy import linkage

    groups = np.unique(groups, return_inverse=True)[1]
    sizes, clusters = np.bincount(groups), np.arange(groups.max() + 1)
    means = sum_by_group(vectors, groups) / sizes[:, None].astype(np.float32)
    for block in _list_blocks(means):
        distances = (1 - means[block] @ means[block].T)[np.triu_indices(len(block), 1)].clip(0)
        members = {node: [group] for node, group in enumerate(block.tolist())}
        for node, (left, right, distance, _) in enumerate(linkage(distances, "average"), len(block)):
            if distance <= 1 - MIN_SIMILARITY and left in members and right in members:
                merged = members[left] + members[right]
                if sizes[merged].sum() <= max_size:
                    members[node], clusters[merged] = merged, min(merged)
                    del members[left], members[right]
    return np.asarray(clusters[groups])


def _list_blocks(vectors: Vectors) -> Iterator[Ints]:
    """Yield sets of 2 to MAX_BLOCK_SIZE indices, with few similar pairs between different sets."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import breadth_first_order, connected_components

    links = []
    for first in range(0, len(vectors), 500):
        similarity = vectors[first : first + 500] @ vectors[: first + 500].T
        row, column = np.nonzero(similarity >= MIN_SIMILARITY)
        order = np.lexsort((-similarity[row, column], row))
        nearest = order[np.arange(len(row)) - row.searchsorted(row) <= NEIGHBOR_COUNT]
        links.append(np.stack([first + row[nearest], column[nearest]]))
    rows, columns = np.hstack(links)
    graph = coo_array((np.ones(len(rows)), (rows, columns)), shape=(len(vectors),) * 2).tocsr()
    for component in list_members(connected_components(graph)[1]):
        if len(component) > MAX_BLOCK_SIZE:
            component = breadth_first_order(graph, component[0], directed=False)[0]
        if len(component) > 1:
            yield from np.array_split(component, -(-len(component) // MAX_BLOCK_SIZE))
