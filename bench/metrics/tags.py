"""Multi-label metrics, from each clip's tags, scores and decisions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bench.metrics.arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    checked_blocks,
    f1,
    ratio,
    tally,
    whole,
    without_blocks,
)
from bench.metrics.events import stamps
from bench.metrics.precision import average_precision, compute_map_replicates
from bench.metrics.replicates import Replicates, Support, compute_macro_f1_replicates


@dataclass(frozen=True, eq=False)
class TagScores:
    """One system's results, each [N, C]. The decisions are kept, as each fold has its own thresholds."""

    truth: Bools
    scores: NDArray[np.float32]
    decisions: Bools

    def __post_init__(self) -> None:
        for name, dtype in (("truth", bool), ("scores", np.float32), ("decisions", bool)):
            object.__setattr__(self, name, np.asarray(getattr(self, name), dtype))
        if self.truth.ndim != 2 or not self.truth.shape == self.scores.shape == self.decisions.shape:
            raise ValueError("Tags, scores and decisions need one shape: clips by classes.")
        if np.isnan(self.scores).any():
            raise ValueError("Some scores are NaN.")

    def __len__(self) -> int:
        return len(self.truth)

    def metrics(self) -> dict[str, float]:
        return {name: float(values[-1]) for name, values in self.leave_out(*whole(len(self))).items()}

    def leave_out(self, blocks: ArrayLike, count: int | None = None) -> dict[str, Floats]:
        """Each metric with each block of clips left out in turn. `count` adds empty blocks at the end."""
        replicates = self.compute_replicates(*checked_blocks(blocks, len(self), count))
        return {name: each.values for name, each in replicates.items()}

    def compute_replicates(
        self, blocks: Ints, count: int, support: Support | None = None
    ) -> dict[str, Replicates]:
        """Compute each metric's replicates for `count` blocks, given each clip's index in `blocks`.

        `support` is unused: only the bias of PSDS depends on it.
        """
        counts = self._counts(blocks, count)
        positives = counts[..., 1]
        pairs = positives * (without_blocks(np.ones(len(self)), blocks, count)[:, None] - positives)
        columns = zip(*map(np.ascontiguousarray, (self.truth.T, self.scores.T)), strict=True)
        ordered = np.stack(
            [_count_ordered_pairs(truth, scores, blocks, count) for truth, scores in columns], axis=-1
        )
        ranking_precision = without_blocks(self._ranking_precision(), blocks, count)
        return {
            "map": compute_map_replicates(self.truth, self.scores, blocks, count)["map"],
            "roc_auc": Replicates.from_classes(ratio(ordered, pairs), pairs > 0),
            "lwlrap": Replicates(ratio(ranking_precision, positives.sum(1))),
            "f1_micro": Replicates(f1(counts.sum(1))),
            "f1_macro": compute_macro_f1_replicates(counts),
        }

    def count_positives(self) -> Bools:
        """Return the true tags: [N, C]."""
        return self.truth

    def by_class(self) -> dict[str, Floats]:
        """Arrays of length C, NaN for a class that no clip has."""
        counts = self._counts(*whole(len(self)))[-1]
        hits, true, found = counts.T
        measures = {"f1": f1(counts), "precision": ratio(hits, found), "recall": ratio(hits, true)}
        present = {name: np.where(true > 0, values, np.nan) for name, values in measures.items()}
        return {"ap": average_precision(self.truth, self.scores), **present, "clips": true}

    def errors_by_clip(self) -> Ints:
        """Each clip's false and missed tags."""
        return np.asarray((self.truth != self.decisions).sum(1))

    def arrays(self) -> dict[str, Array]:
        """The stored form, which docs/metrics.md describes."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(*(arrays[field.name] for field in fields(cls)))

    @classmethod
    def join(cls, parts: Sequence["TagScores"]) -> Self:
        """The parts' clips one after another."""
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def _counts(self, blocks: Ints, count: int) -> Floats:
        """Right, true and given tags with each block left out: [count, C, 3]."""
        kinds = self.truth & self.decisions, self.truth, self.decisions
        return np.stack([without_blocks(kind, blocks, count) for kind in kinds], axis=-1)

    def _ranking_precision(self) -> Floats:
        """For each clip, summed over its tags: the share of true ones among the classes scored as high."""
        clip, label = np.nonzero(self.truth)
        own = stamps(clip, self.scores[clip, label].astype(np.float64))
        true = np.sort(own)
        true_above = np.searchsorted(true.real, clip, "right") - np.searchsorted(true, own)
        above = np.concatenate(
            [
                (self.scores[clip[part]] >= own.imag[part, None]).sum(1)
                for part in np.array_split(np.arange(len(clip)), 1 + len(clip) // 4096)
            ]
        )
        return tally(clip, len(self), true_above / above)


def _count_ordered_pairs(truth: Bools, scores: Array, blocks: Ints, count: int) -> Floats:
    """Count one class's pairs of a positive above a negative, with each block left out. A tie counts 1/2."""
    positives = np.flatnonzero(truth)
    positives = positives[np.argsort(scores[positives], kind="stable")]
    thresholds, negative_scores, negative_blocks = scores[positives], scores[~truth], blocks[~truth]
    histogram = sum(
        tally(
            thresholds.searchsorted(negative_scores, side) * count + negative_blocks,
            (len(positives) + 1) * count,
        )
        for side in ("left", "right")
    )
    below = np.reshape(histogram, (-1, count))[:-1].cumsum(axis=0) / 2  # negatives, by positive and block
    is_kept = blocks[positives, None] != np.arange(count)
    return np.asarray(((below.sum(axis=1, keepdims=True) - below) * is_kept).sum(axis=0))
