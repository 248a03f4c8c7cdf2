"""A network that scores every frame."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from bench.features.dimensions import to_dimension
from bench.features.frames import Frames, WindowsAt, sample_at
from bench.features.frozen import Frozen, Timeline, Unpacked, frames_a_cell
from bench.features.stages import StageReader
from bench.metrics.arrays import Floats, Ints
from bench.plugins.front_ends import FrontEnd
from bench.plugins.model import Encoder
from bench.plugins.recipe import Recipe
from bench.tasks.events.decoding import Cells
from bench.tasks.events.stage_head import StageHead
from bench.tasks.events.timing import Timing
from bench.tasks.network import Network

OVERLAP = 0.2  # of neighbouring windows, so that no frame is judged without context
BANDS, WIDEST = 4, 4096  # of the stages of an encoder that is trained


class FrameNetwork(Network):
    @classmethod
    def fitted(cls, encoder: Encoder, front_ends: Sequence[FrontEnd], recipe: Recipe) -> Encoder:
        """An encoder that decides too seldom for short events gets a head over its earlier stages."""
        timing = Timing(recipe.event_seconds)
        if not timing.is_too_coarse(encoder.stride * front_ends[0].frame_seconds):
            return encoder
        step = frames_a_cell(front_ends[0], timing.cell)
        return StageHead(StageReader(encoder, front_ends, BANDS, WIDEST, step), step, encoder)

    @classmethod
    def probe(
        cls, encoder: Encoder, front_ends: Sequence[FrontEnd], recipe: Recipe
    ) -> tuple[Frozen, Encoder]:
        timeline = Timeline(encoder, front_ends, Timing(recipe.event_seconds).cell)
        return timeline, StageHead(Unpacked(timeline.layout), 1)

    def new_head(self) -> nn.Linear:
        head = nn.Linear(self.encoder.width, self.classes * (1 + (self.recipe.pooling == "attention")))
        nn.init.constant_(
            head.bias, -4.0 if self.recipe.event_seconds else -2.0
        )  # few frames hold a given class
        return head

    def forward(self, *features: Tensor) -> Tensor:
        """Logits at every feature frame: [batch, frames, classes], and as many again for attention."""
        logits = self.logits(self.encoder(*features))
        frames = torch.arange(features[0].shape[1], device=logits.device)
        return sample_at(logits, (frames - self.encoder.centre) / self.encoder.stride)

    def joined(self, outputs: Tensor) -> Tensor:
        return outputs.flatten(1, 2)

    def scores(self, frames: Frames, clips: Ints, durations: Floats) -> list[Cells]:
        """For each clip, [cells, classes], cross-faded where windows overlap."""
        sums = [torch.zeros(int(length), self.classes + 1) for length in frames.real_lengths[clips]]
        for slots, windows, logits in self.outputs(frames, clips, OVERLAP):
            for slot, start, scores in zip(slots, windows.starts, self._faded(logits), strict=True):
                covered = sums[slot][start : start + windows.frames]
                covered += scores[: len(covered)]
        each = zip(sums, torch.tensor(durations, dtype=torch.float64), strict=True)
        return [self._in_cells(total, seconds, frames.front_ends[0]).numpy() for total, seconds in each]

    def traced(
        self, windows: WindowsAt, length: Tensor, real_length: Tensor, seconds: Tensor, front_end: FrontEnd
    ) -> Tensor:
        starts, size = self.cut(length, OVERLAP, front_end)
        logits = self(*windows(starts, size))
        indices = (starts[:, None] + torch.arange(logits.shape[1])).flatten()
        faded = self._faded(logits).unflatten(0, (-1, starts.shape[0])).flatten(1, 2)
        sums = torch.zeros_like(faded).scatter_add(1, indices[None, :, None].expand_as(faded), faded)
        sums = sums.index_select(1, torch.arange(to_dimension(real_length)))
        return self._in_cells(sums, seconds, front_end)

    def _faded(self, logits: Tensor) -> Tensor:
        """Probabilities that fade in and out over each window, and as a last column the fade itself."""
        steps = torch.arange(logits.shape[1])
        fade = torch.minimum(steps + 1, logits.shape[1] - steps)[:, None]
        return nn.functional.pad(logits[..., : self.classes].sigmoid(), (0, 1), value=1.0) * fade

    def _in_cells(self, sums: Tensor, seconds: Tensor, front_end: FrontEnd) -> Tensor:
        # As tensors, since the exporter would round a bare number to fp32, and so gain or lose a cell.
        cell, delay, step, slack = torch.tensor(
            [Timing(self.recipe.event_seconds).cell, front_end.delay, front_end.frame_seconds, 1e-9],
            dtype=torch.float64,
        )
        middles = torch.arange(to_dimension((seconds / cell - slack).ceil().long())).double() + 0.5
        return sample_at(sums[..., :-1] / sums[..., -1:], (middles * cell - delay) / step)
