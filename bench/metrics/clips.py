"""Clip classification metrics, from each clip's label and scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bench.metrics.arrays import Array, Bools, Floats, Ints, checked_blocks, f1, ratio, tally, whole
from bench.metrics.precision import average_precision, compute_map_replicates
from bench.metrics.replicates import Replicates, Support, compute_macro_f1_replicates


@dataclass(frozen=True, eq=False)
class ClipScores:
    """One system's scores for each clip. It predicts the class with the highest, the first of equals."""

    labels: Ints  # [N]
    scores: NDArray[np.float32]  # [N, C]

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", np.asarray(self.labels, np.int64))
        object.__setattr__(self, "scores", np.asarray(self.scores, np.float32))
        if self.scores.ndim != 2 or self.labels.shape != self.scores.shape[:1]:
            raise ValueError(f"Scores of shape {self.scores.shape} do not fit {len(self.labels)} labels.")
        if np.any((self.labels < 0) | (self.labels >= self.classes)):
            raise ValueError(f"A label lies outside the {self.classes} classes.")
        if np.isnan(self.scores).any():
            raise ValueError("Some scores are NaN.")

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def classes(self) -> int:
        return int(self.scores.shape[1])

    @property
    def predicted(self) -> Ints:
        return np.asarray(self.scores.argmax(axis=1))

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
        hits, true = counts[..., 0], counts[..., 1]
        return {
            "accuracy": Replicates(ratio(hits.sum(axis=1), true.sum(axis=1))),
            "balanced_accuracy": Replicates.from_classes(ratio(hits, true), true > 0),
            "f1_macro": compute_macro_f1_replicates(counts),
            **compute_map_replicates(self.count_positives(), self.scores, blocks, count),
        }

    def count_positives(self) -> Bools:
        """Return the one-hot labels: [N, C]."""
        return np.asarray(self.labels[:, None] == np.arange(self.classes))

    def by_class(self) -> dict[str, Floats]:
        """Arrays of length C, NaN for a class that no clip has."""
        counts = self._counts(*whole(len(self)))[-1]
        hits, true, _ = counts.T
        return {
            "f1": np.where(true > 0, f1(counts), np.nan),
            "ap": average_precision(self.count_positives(), self.scores),
            "recall": np.where(true > 0, ratio(hits, true), np.nan),
        }

    def confusion(self) -> Ints:
        """Clips by true class (rows) and predicted class (columns)."""
        cells = np.bincount(self.labels * self.classes + self.predicted, minlength=self.classes**2)
        return cells.reshape(self.classes, self.classes)

    def errors_by_clip(self) -> Ints:
        """1 for each wrong clip."""
        return np.asarray(self.predicted != self.labels, np.int64)

    def arrays(self) -> dict[str, Array]:
        """The stored form, which docs/metrics.md describes."""
        return {"labels": self.labels, "scores": self.scores}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(arrays["labels"], arrays["scores"])

    @classmethod
    def join(cls, parts: Sequence["ClipScores"]) -> Self:
        """The parts' clips one after another."""
        labels = np.concatenate([part.labels for part in parts])
        return cls(labels, np.concatenate([part.scores for part in parts]))

    def _counts(self, blocks: Ints, count: int) -> Floats:
        """Right, true and predicted clips with each block left out: [count, C, 3]."""
        true, found = blocks * self.classes + self.labels, blocks * self.classes + self.predicted
        each = [tally(cells, count * self.classes) for cells in (true[true == found], true, found)]
        inside = np.stack(each, axis=-1).reshape(count, self.classes, 3)
        return np.asarray(inside.sum(axis=0) - inside)
