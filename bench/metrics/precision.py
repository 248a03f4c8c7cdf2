"""Average precision (AP), plain and interpolated, and estimates of its bias."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bench.metrics.arrays import Array, Bools, Floats, Ints, ratio, tally, whole
from bench.metrics.replicates import BiasRange, Replicates

RECALL_LEVELS = 11


class _ClassPrecision(NamedTuple):
    """One class's APs, and the counts from which its out-of-block precision follows.

    Attributes:
        values: Plain, 11-point and all-point AP with each block left out in turn: [3, blocks].
        endpoints: The interpolated precision at recall 0 and at recall 1, without the last block.
        blocks: The block of each positive.
        true_counts: For each positive, the positives of other blocks that score at least as high.
        ranked_counts: For each positive, the clips of other blocks that score at least as high.
    """

    values: Floats
    endpoints: tuple[float, float]
    blocks: Ints
    true_counts: Floats
    ranked_counts: Ints


def average_precision(truth: Bools, scores: Array) -> Floats:
    """Each column's average precision as scikit-learn defines it, or NaN if it has no positives."""
    truth, scores = np.asarray(truth, bool), np.asarray(scores)
    blocks, count = whole(len(truth))
    columns = zip(truth.T, scores.T, strict=True)
    plain = [_compute_class_precision(true, score, blocks, count).values[0, -1] for true, score in columns]
    return np.where(truth.any(axis=0), plain, np.nan)


def compute_map_replicates(truth: Bools, scores: Array, blocks: Ints, count: int) -> dict[str, Replicates]:
    """Compute `map`, `map_11point` and `map_allpoint` with each block left out in turn.

    Args:
        truth: Whether each clip is a positive of each class: [clips, classes].
        scores: The scores, of the same shape.
        blocks: Each clip's block index.
        count: The number of blocks.
    """
    columns = zip(np.ascontiguousarray(truth.T), np.ascontiguousarray(scores.T), strict=True)
    classes = [_compute_class_precision(true, column, blocks, count) for true, column in columns]
    values, endpoints, *by_positive = zip(*classes, strict=True)
    own_block, true_counts, ranked_counts = map(np.concatenate, by_positive)
    sizes = np.array([len(each.blocks) for each in classes])
    label = np.repeat(np.arange(len(classes)), sizes)
    # The positives that remain with each block left out: [blocks, classes].
    remaining = sizes - tally(own_block * len(classes) + label, count * len(classes)).reshape(count, -1)
    class_values = np.stack(values, axis=-1)
    plain, eleven, allpoint = (
        replace(Replicates.from_classes(each, remaining > 0), is_average_precision=True)
        for each in class_values
    )

    # AP is biased upwards because each positive counts in its own precision. The out-of-block precision
    # omits the positive's block, and reweights the other blocks to the prevalence of the whole test set.
    other_positives = remaining[own_block, label]
    other_negatives = len(blocks) - tally(blocks, count)[own_block] - other_positives
    true_rate = ratio(true_counts * sizes[label], other_positives)
    false_rate = ratio((ranked_counts - true_counts) * (len(blocks) - sizes[label]), other_negatives)
    out_of_block = ratio(true_rate, true_rate + false_rate)
    # It is undefined for a positive that outscores all other blocks. The lower estimate averages over the
    # other positives. The upper estimate counts it as 1, and keeps the AP of a class that has one block.
    is_top, weights = ranked_counts == 0, ratio(1, sizes[label] * np.count_nonzero(sizes))
    lower_map = float(ratio((out_of_block * weights).sum(), weights[~is_top].sum()))
    upper = np.where(other_positives > 0, np.where(is_top, 1, out_of_block), class_values[0, -1, label])
    plain_map, upper_map = float(plain.values[-1]), float((upper * weights).sum())

    # Interpolation only raises the population value, so `lower_map` is a lower estimate for it too.
    allpoint_bias = float(allpoint.values[-1]) - lower_map
    # No sample determines the precision at recall 0 (at most 1) or at recall 1 (at least the prevalence).
    first, last = np.array(endpoints)[label].T
    first_bias, last_bias = (
        float((excess * weights).sum()) / RECALL_LEVELS
        for excess in (first - 1, last - ratio(sizes[label], len(blocks)))
    )
    return {
        "map": replace(plain, bias=BiasRange(plain_map - upper_map, plain_map - lower_map)),
        "map_11point": replace(eleven, bias=BiasRange(first_bias, allpoint_bias + last_bias)),
        "map_allpoint": replace(allpoint, bias=BiasRange(0.0, allpoint_bias)),
    }


def _compute_class_precision(truth: Bools, scores: Array, blocks: Ints, count: int) -> _ClassPrecision:
    """Compute one class's precision with each of `count` blocks left out in turn.

    Recall rises only at a positive clip, so those clips' scores are the only thresholds needed.
    """
    positives = np.flatnonzero(truth)
    size = len(positives)
    if not size:
        return _ClassPrecision(np.zeros((3, count)), (0.0, 0.0), positives, np.zeros(0), positives)
    positives = positives[np.argsort(scores[positives], kind="stable")]
    # With the thresholds highest first, the first one that each clip reaches. Tied clips share it.
    row = size - scores[positives].searchsorted(scores, "right")
    positives = positives[::-1]
    inside = (
        np.bincount(row * count + blocks, minlength=(size + 1) * count).reshape(-1, count)[:size].cumsum(0)
    )
    found = inside.sum(axis=1, keepdims=True) - inside

    index, own_block = np.arange(size), blocks[positives]
    kept = np.ones((size, count))
    kept[index, own_block] = 0
    ordinal = kept.cumsum(axis=0)
    true_counts = ordinal[row[positives].searchsorted(index, "right") - 1]  # up to the last tied positive
    precision = true_counts / np.maximum(found, 1)
    envelope = np.maximum.accumulate(precision[::-1], axis=0)[::-1]

    total = np.maximum(ordinal[-1], 1)
    tenths = np.floor(10 * ordinal / total)  # of recall, reached at each positive
    tenths[1:] -= tenths[:-1].copy()
    values = np.empty((3, count))
    values[0] = np.einsum("pb,pb->b", precision, kept) / total
    values[1] = (envelope[0] + np.einsum("pb,pb->b", envelope, tenths)) / RECALL_LEVELS
    values[2] = np.einsum("pb,pb->b", envelope, kept) / total
    endpoints = envelope[0, -1], envelope[-1, -1]
    return _ClassPrecision(
        values, endpoints, own_block, true_counts[index, own_block], found[index, own_block]
    )
