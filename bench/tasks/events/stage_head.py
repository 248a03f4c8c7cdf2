"""A small network over an encoder's stages, which decides in every cell however coarse the last stage is."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from bench.features.frames import sample_at
from bench.features.frozen import Unpacked
from bench.features.stages import StageReader
from bench.plugins.layers import Dropout
from bench.plugins.model import Encoder

WIDTH, DILATIONS = 64, (1, 2, 4, 8, 16, 32)
DROPOUT = 0.1


class StageHead(Encoder):
    """Each stage is projected and brought to a step of `step` frames. Dilated convolutions take their sum."""

    width = WIDTH

    def __init__(self, stages: StageReader | Unpacked, step: int, body: Encoder | None = None) -> None:
        super().__init__()
        self.source, self.stride = stages, step
        self.min_frames = max(body.min_frames, step) if body else int(max(s.stride for s in stages.layout))
        self.max_frames = body.max_frames if body else None
        self.channels_last_in_fp32 = body.channels_last_in_fp32 if body else True
        self.replayable = body.replayable if body else True
        self.projections = nn.ModuleList(
            nn.Sequential(nn.Linear(stage.width, WIDTH), nn.BatchNorm1d(WIDTH)) for stage in stages.layout
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.BatchNorm2d(WIDTH),
                nn.ReLU(),
                Dropout(DROPOUT),
                nn.Conv2d(WIDTH, WIDTH, (1, 3), padding=(0, dilation), dilation=(1, dilation)),
            )
            for dilation in DILATIONS
        )

    def forward(self, *features: Tensor) -> Tensor:
        """[batch, frames, values] -> [batch, frames / step, width]"""
        batch, frames = features[0].shape[:2]
        middles = torch.arange(frames // self.stride, device=features[0].device) * self.stride + self.centre
        each = zip(self.source(*features), self.source.layout, self.projections, strict=True)
        aligned = [
            sample_at(project(values.flatten(0, 1)).view(batch, -1, WIDTH), (middles - centre) / stride)
            for values, (stride, centre, _), project in each
        ]
        maps = sum(aligned[1:], aligned[0]).unsqueeze(1).permute(0, 3, 1, 2)
        for block in self.blocks:
            maps = maps + block(maps)
        return maps.permute(0, 2, 3, 1).squeeze(1)

    def added_parameters(self) -> Iterable[nn.Parameter]:
        is_on_a_body = isinstance(self.source, StageReader)
        return [*self.projections.parameters(), *self.blocks.parameters()] if is_on_a_body else ()

    def prepare_for_scoring(self) -> None:
        if isinstance(self.source, StageReader):
            self.source.encoder.prepare_for_scoring()
