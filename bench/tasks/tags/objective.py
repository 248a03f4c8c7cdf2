"""Tagging in torch: classification with a sigmoid and a threshold for each class."""

from dataclasses import dataclass
from math import log

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from bench.metrics import Evidence, TagScores
from bench.metrics.arrays import Bools
from bench.tasks.clips.objective import ClipNetwork, ClipObjective
from bench.tasks.objective import Evaluation
from bench.tasks.tags.thresholds import tuned_thresholds
from bench.tasks.task import Decoding


class TagNetwork(ClipNetwork):
    over_windows = "amax"  # a long clip has a tag if any part of it does

    def joined(self, outputs: Tensor) -> Tensor:
        return outputs.amax(1)

    def new_head(self) -> nn.Linear:
        head = super().new_head()
        nn.init.constant_(head.bias, -log(self.classes))  # about one tag a clip, from the start
        return head


@dataclass
class TagObjective(ClipObjective):
    network_type = TagNetwork

    def evidence(self, truth: Bools, scores: NDArray[np.float32]) -> Evidence:
        return TagScores(truth, scores, scores > 0.5)

    def test(self) -> Evaluation:
        validation, test = self.split.validation, self.split.test
        truth, scores = self.truth(validation), self.network.scores(self.frames, validation)
        thresholds = tuned_thresholds(truth, scores) if self.tune else np.full(self.network.classes, 0.5)
        tuned = TagScores(truth, scores, scores > thresholds)
        scores = self.network.scores(self.frames, test)
        evidence = TagScores(self.truth(test), scores, scores > thresholds)
        return Evaluation(evidence, tuned, Decoding(tuple(thresholds.tolist())))
