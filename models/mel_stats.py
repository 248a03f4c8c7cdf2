"""A baseline with no weights: statistics of the log-mel, under a probe's head."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

import bench

LAGS = (1, 4, 16)  # frames


class MelStages(bench.Encoder):
    min_frames = 2 * max(LAGS)

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.width = bands

    def forward(self, mel: Tensor) -> Tensor:
        return mel

    def stages(self, *features: Tensor) -> list[Tensor]:
        """Each band's level, and how far it has risen over each lag."""
        mel = features[0]
        rises = [(mel - torch.cat([mel[:, :lag], mel[:, :-lag]], 1)).relu() for lag in LAGS]
        return [stage[:, :, None] for stage in (mel, *rises)]


class MelStats(bench.Model):
    name = "mel-stats"
    in_all = trainable = False

    bands: Annotated[int, Field(ge=8, le=256)] = 128

    def front_ends(self) -> tuple[bench.FrontEnd, ...]:
        return (bench.LogMel(bands=self.bands, floor=1e-8),)

    def encoder(self, frames: int) -> bench.Encoder:
        return MelStages(self.bands)
