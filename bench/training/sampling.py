"""Which windows an epoch trains on, and in which batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bench.features.frames import LENGTH_STEP, Windows, rounded_length
from bench.metrics.arrays import Bools, Ints
from bench.plugins.recipe import Recipe

LENGTH_JITTER = 0.35  # mixes nearby lengths, so that a batch is not one class of short sounds
SPARE = 0.01  # of a window: a clip that is longer by a rounding is not worth a second


@dataclass(frozen=True)
class Sampler:
    recipe: Recipe
    items: Ints  # the clips of one pass; a long recording may stand several times
    balance: NDArray[np.float64]  # each item's chance under balanced sampling
    lengths: Ints  # frames in every clip of the set
    least: int  # frames in a window
    most: int
    whole: Bools  # the clips that are never cropped, and so take several windows if need be

    @property
    def steps_per_epoch(self) -> int:
        if self.recipe.steps:
            return min(self.recipe.steps, self.recipe.validate_steps)
        return max(self.batches_per_pass, -(-self.recipe.least_steps // self.recipe.epochs))

    @property
    def total_steps(self) -> int:
        return self.recipe.steps or self.recipe.epochs * self.steps_per_epoch

    @cached_property
    def batches_per_pass(self) -> int:
        return len(self._batched(self.items))

    def _pieces(self, clips: Ints) -> Ints:
        """How many windows each clip takes."""
        needed = np.ceil(self.lengths[clips] / self.most - SPARE).astype(np.int64).clip(1)
        return np.where(self.whole[clips], needed, 1)

    def _batched(self, clips: Ints) -> list[Ints]:
        """Clips of equally many windows go together, about `batch_size` windows to a batch."""
        batches, smallest, pieces = [], min(2, self.recipe.batch_size), self._pieces(clips)
        for count in np.unique(pieces).tolist():
            alike, size = clips[pieces == count], max(1, self.recipe.batch_size // count)
            alike = np.repeat(alike, 2) if len(alike) * count < smallest else alike
            # Never so many that one holds a single window, which batch norm cannot train on.
            batches += np.array_split(alike, min(-(-len(alike) // size), len(alike) * count // smallest))
        return batches

    def batches(self, rng: np.random.Generator) -> Iterator[Windows]:
        """Passes over the training clips without end, in batches of similar length."""
        while True:
            if self.recipe.balanced:
                clips = rng.choice(self.items, len(self.items), p=self.balance / self.balance.sum())
            else:
                clips = rng.permutation(self.items)
            noise = np.exp(rng.uniform(-LENGTH_JITTER, LENGTH_JITTER, len(clips)))
            order = np.argsort(np.minimum(self.lengths[clips], self.most) * noise)
            groups = self._batched(clips[order])
            for index in rng.permutation(len(groups)):
                yield self._windows(groups[index], rng)

    def _windows(self, clips: Ints, rng: np.random.Generator) -> Windows:
        """The batch has its median length, to the nearest step, unless it keeps clips whole."""
        lengths = self.lengths[clips]
        typical = float(np.median(lengths))
        wanted = max(1, typical - LENGTH_STEP // 2) if typical < self.most else typical
        frames = rounded_length(
            int(lengths.max()) if self.whole[clips].any() else wanted, self.least, self.most
        )
        frames *= int(self._pieces(clips).max())
        choices = lengths if self.recipe.shift else np.maximum(lengths - frames, 0) + 1
        return Windows(clips, rng.integers(choices), frames)
