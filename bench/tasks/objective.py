"""A task in torch: what the one training loop asks of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from bench.data.corpus import Corpus
from bench.data.splitting.splits import Split
from bench.features.frames import Frames, Windows
from bench.metrics import Events, Evidence
from bench.metrics.arrays import Bools, Floats, Ints
from bench.metrics.scoring import USUAL, Scoring
from bench.plugins.regime import Regime
from bench.tasks.network import Network
from bench.tasks.task import Decoding


@dataclass(frozen=True)
class Evaluation:
    evidence: Evidence  # of the test clips
    validation: Evidence | None  # under the same decoding, where there is a validation part
    decoding: Decoding = field(default_factory=Decoding)
    files: dict[str, str] = field(default_factory=dict)  # further texts for the run's folder, by name


@dataclass
class Objective[N: Network](ABC):
    network: N
    corpus: Corpus
    split: Split
    labels: Events  # of the training clips, as `Task.training_labels` gives them
    frames: Frames
    regime: Regime | None
    tune: bool  # whether validation chooses the decoding
    scoring: Scoring = USUAL

    network_type: ClassVar[type[Network]]

    def items(self, window: int, whole: Bools) -> tuple[Ints, Floats]:
        """The clips of one pass, and their weights under balanced sampling: that of their rarest class.

        `window` is the most frames that a step takes of a clip, unless `whole` says to take them all.
        """
        train, labels = self.split.train, self.labels
        rarity = np.full(len(train), 1 / len(train))
        np.maximum.at(rarity, labels.clip, 1 / np.bincount(labels.label, minlength=1)[labels.label])
        return train, rarity

    @abstractmethod
    def targets(self, windows: Windows) -> Tensor: ...

    def truth(self, clips: Ints) -> Bools:
        """[clips, classes], from their own labels."""
        return self.corpus.events_of(clips).presence(len(clips), self.network.classes)

    def true_targets(self, clips: Ints) -> Tensor:
        return torch.from_numpy(self.truth(clips)).float()

    @abstractmethod
    def loss(self, output: Tensor, targets: Tensor) -> Tensor: ...

    @abstractmethod
    def validate(self) -> dict[str, float]:
        """Metrics on the validation part, `loss` among them."""

    @abstractmethod
    def test(self) -> Evaluation:
        """Score the test part, once, with the kept checkpoint."""
