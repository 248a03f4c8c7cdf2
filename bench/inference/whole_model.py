"""A run's model as one module from samples to scores, for tracing.

`predict` cuts clips with numpy as it gathers their frames. Here the cuts are tensor operations, so that an
exported graph makes them for any length. `bench export` checks that the two agree.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from bench.features.dimensions import to_dimension
from bench.features.frames import frames_in, shortest_span
from bench.inference.predictor import Predictor
from bench.plugins.front_ends import FrontEnd


class WholeModel(nn.Module):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.front_ends, self.recipe = predictor.method.front_ends, predictor.method.recipe
        self.frozen, self.network = predictor.method.frozen, predictor.network

    def forward(self, audio: Tensor) -> Tensor:
        """[batch, samples] -> [batch, classes], or for a detector [batch, cells, classes]."""
        features, end = [each.compute_features(audio) for each in self.front_ends], self.front_ends[0]
        clips = _Clips(features, self.front_ends, self.recipe.trim_db, self.recipe.pad_seconds)
        if self.frozen:
            end = self.frozen.output
            clips = _Clips([self.frozen.traced(clips.windows, clips.length)], [end], None, None)
        seconds = _get_length(audio).double() / self.front_ends[0].rate
        return self.network.traced(clips.windows, clips.length, clips.real_length, seconds, end)


class _Clips:
    """What `Frames` is to stored features."""

    def __init__(
        self,
        features: list[Tensor],
        front_ends: Sequence[FrontEnd],
        trim_db: float | None,
        pad_seconds: float | None,
    ) -> None:
        end, self.features = front_ends[0], features
        self.length = self.real_length = _get_length(features[0])
        if pad_seconds:
            self.length = self.length.clamp_min(frames_in(pad_seconds, end))
            self.features = [
                torch.cat(
                    [values, each.padding().expand(values.shape[0], frames_in(pad_seconds, end), -1)], 1
                )
                for values, each in zip(features, front_ends, strict=True)
            ]
        self.first = torch.zeros_like(features[0][:, 0, 0], dtype=torch.int64)
        self.period = self.first + self.length
        if trim_db and not pad_seconds:
            levels, index = end.frame_decibels(features[0]), torch.arange(features[0].shape[1])
            is_silent = levels < levels.amax(1, keepdim=True) - trim_db
            first, last = (
                torch.where(is_silent, self.length, index).amin(1),
                torch.where(is_silent, 0, index).amax(1),
            )
            self.period = torch.maximum(last - first + 1, self.length.clamp_max(shortest_span(end)))
            self.first = torch.minimum(first, self.length - self.period)

    def windows(self, starts: Tensor, size: Tensor) -> list[Tensor]:
        """For each front end, [batch * windows, size, values]."""
        window_size = to_dimension(size)
        steps = (starts[:, None] + torch.arange(window_size)).flatten()
        indices = self.first[:, None] + steps % self.period[:, None]
        indices = indices + torch.arange(indices.shape[0])[:, None] * self.features[0].shape[1]
        window_count = indices.shape[0] * starts.shape[0]
        return [
            values.flatten(0, 1).index_select(0, indices.flatten()).unflatten(0, (window_count, window_size))
            for values in self.features
        ]


def _get_length(batch: Tensor) -> Tensor:
    """Return `batch.shape[1]` as a scalar tensor. `torch.tensor` would export it as a constant."""
    return torch.full((), batch.shape[1], dtype=torch.int64)
