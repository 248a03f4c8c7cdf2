"""An encoder's stages as plain sequences, and where their steps lie in time."""

from collections.abc import Sequence
from itertools import pairwise
from math import log2
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bench.plugins.front_ends import FrontEnd
from bench.plugins.model import Encoder

TRIAL_FRAMES = 128


class Stage(NamedTuple):
    stride: float  # frames from one step to the next
    centre: float  # the frame on which the first is centred
    width: int


class StageReader(nn.Module):
    """Gives each stage as [batch, time, width]: its frequencies averaged into a few bands, side by side.

    There are up to `bands` of them, and fewer where all stages together would pass `widest` values.
    With a `step`, stages that are finer than so many frames are averaged over time, and where all are
    coarser, the features themselves come first.
    """

    def __init__(
        self, encoder: Encoder, front_ends: Sequence[FrontEnd], bands: int, widest: int, step: int = 0
    ) -> None:
        super().__init__()
        self.encoder, frames = encoder, max(encoder.min_frames, TRIAL_FRAMES)
        silence = [end.padding().expand(1, frames, -1).contiguous() for end in front_ends]
        with torch.no_grad():
            shapes = [stage.shape[1:] for stage in encoder.eval().stages(*silence)]
        while bands > 1 and sum(min(bands, rows) * channels for _, rows, channels in shapes) > widest:
            bands //= 2
        self._edges = [_edges(rows, min(bands, rows)) for _, rows, _ in shapes]
        layout = []
        for (steps, _, channels), edges in zip(shapes, self._edges, strict=True):
            stride = encoder.stride / 2 ** round(log2(steps / shapes[-1][0]))
            share = 1 if stride == encoder.stride else (stride - 1) / (encoder.stride - 1)
            layout.append(Stage(stride, encoder.centre * share, len(edges) * channels))
        self._with_input = front_ends[0].spectral and 0 < step < layout[0].stride
        layout = [Stage(1, 0, silence[0].shape[2])] * self._with_input + layout
        self._pools = [max(1, int(step / stage.stride)) for stage in layout]
        self.layout = [
            Stage(stride * pool, centre + stride * (pool - 1) / 2, width)
            for (stride, centre, width), pool in zip(layout, self._pools, strict=True)
        ]

    def forward(self, *features: Tensor) -> list[Tensor]:
        stages = [features[0]] * self._with_input + [
            torch.cat([stage[:, :, low:high].mean(2) for low, high in edges], 2)
            for stage, edges in zip(self.encoder.stages(*features), self._edges, strict=True)
        ]
        return [
            nn.functional.avg_pool1d(stage.transpose(1, 2), pool).transpose(1, 2) if pool > 1 else stage
            for stage, pool in zip(stages, self._pools, strict=True)
        ]


def _edges(rows: int, bands: int) -> list[tuple[int, int]]:
    return list(pairwise(band * rows // bands for band in range(bands + 1)))
