"""Classification in torch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from bench.features.frames import Frames, Windows, WindowsAt
from bench.features.frozen import Frozen, Summary
from bench.metrics import ClipScores, Evidence
from bench.metrics.arrays import Bools, Floats, Ints
from bench.plugins.front_ends import FrontEnd
from bench.plugins.model import Encoder
from bench.plugins.recipe import Recipe
from bench.tasks.network import Network
from bench.tasks.objective import Evaluation, Objective


class Unchanged(Encoder):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, rows: Tensor) -> Tensor:
        return rows


class ClipNetwork(Network):
    over_windows = "mean"  # how the logits of a long clip's windows become the clip's

    @classmethod
    def probe(
        cls, encoder: Encoder, front_ends: Sequence[FrontEnd], recipe: Recipe
    ) -> tuple[Frozen, Encoder]:
        summary = Summary(encoder, front_ends)
        return summary, Unchanged(summary.output.width)

    def forward(self, *features: Tensor) -> Tensor:
        """Logits: [batch, classes]."""
        return self.logits(self.encoder.clip(*features))

    def clip_logits(self, frames: Frames, clips: Ints) -> Tensor:
        batches = [(slots, logits) for slots, _, logits in self.outputs(frames, clips, overlap=0.0)]
        logits = torch.cat([logits for _, logits in batches])
        slots = torch.from_numpy(np.concatenate([slots for slots, _ in batches]))[:, None].expand_as(logits)
        empty = torch.zeros(len(clips), self.classes)
        return empty.scatter_reduce(0, slots, logits, self.over_windows, include_self=False)

    def traced(
        self, windows: WindowsAt, length: Tensor, real_length: Tensor, seconds: Tensor, front_end: FrontEnd
    ) -> Tensor:
        starts, size = self.cut(length, 0.0, front_end)
        logits = self(*windows(starts, size)).reshape(-1, starts.shape[0], self.classes)
        return self.probabilities(getattr(logits, self.over_windows)(1))

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(1) if self.recipe.loss == "ce" else logits.sigmoid()

    def scores(self, frames: Frames, clips: Ints, durations: Floats | None = None) -> NDArray[np.float32]:
        """[clips, classes]"""
        return self.probabilities(self.clip_logits(frames, clips)).numpy()


@dataclass
class ClipObjective(Objective[ClipNetwork]):
    network_type = ClipNetwork

    def __post_init__(self) -> None:
        self._targets = np.zeros((len(self.corpus.clips), self.network.classes), bool)
        self._targets[self.split.train[self.labels.clip], self.labels.label] = True

    def targets(self, windows: Windows) -> Tensor:
        return self.network.device.send(torch.from_numpy(self._targets[windows.clips]).float())

    def loss(self, output: Tensor, targets: Tensor) -> Tensor:
        recipe = self.network.recipe
        targets = targets * (1 - recipe.label_smoothing) + recipe.label_smoothing / targets.shape[1]
        return (cross_entropy if recipe.loss == "ce" else binary_cross_entropy_with_logits)(output, targets)

    def validate(self) -> dict[str, float]:
        logits = self.network.clip_logits(self.frames, self.split.validation)
        truth = self.truth(self.split.validation)
        loss = self.loss(logits, self.true_targets(self.split.validation)).item()
        # The loop reports a loss that is not finite; the metrics would only trip over it.
        scores = np.nan_to_num(self.network.probabilities(logits).numpy())
        return {"loss": loss, **self.evidence(truth, scores).metrics()}

    def test(self) -> Evaluation:
        test, validation = (
            self.evidence(self.truth(clips), self.network.scores(self.frames, clips))
            for clips in (self.split.test, self.split.validation)
        )
        return Evaluation(test, validation if self.tune else None)

    def evidence(self, truth: Bools, scores: NDArray[np.float32]) -> Evidence:
        return ClipScores(truth.argmax(1), scores)
