"""Cutting windows of frames out of stored features, for training and for scoring."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from bench.devices.device import Device
from bench.errors import RunError
from bench.metrics.arrays import Array, Floats, Ints
from bench.plugins.front_ends import FrontEnd
from bench.plugins.recipe import Recipe

LENGTH_STEP = 16  # lengths are rounded up to this many frames, since each new shape costs a set-up
SHORTEST_SPAN_SECONDS = 1.0  # of a trimmed clip, so that a repeated click does not become a buzz
CPU_BATCH_SECONDS = 20  # more audio than this falls out of the processor's cache
CUDA_BATCH_SECONDS = 320


WindowsAt = Callable[
    [Tensor, Tensor], list[Tensor]
]  # in a traced model: from starts and a size, to their frames


class Features(NamedTuple):
    front_end: FrontEnd
    clips: Sequence[Array]  # each [frames, values]
    seconds: Floats | None = None  # that a frozen encoder spent on each


@dataclass(frozen=True)
class Windows:
    """A batch: `frames` frames of each clip, from its start. Past a clip's end they begin again."""

    clips: Ints
    starts: Ints
    frames: int


class Stack:
    """The rows of many clips, from which windows are gathered. A row past a clip's end is `padding`."""

    def __init__(self, clips: Sequence[Array], padding: Array, device: Device) -> None:
        self.clips, self.padding, self.device = clips, padding, device
        self.lengths = np.array([len(rows) for rows in clips], np.int64)
        self._offsets, self._on_gpu = np.cumsum(self.lengths) - self.lengths, None
        if device.has_room_for(int(self.lengths.sum()) * padding.nbytes):
            parts = [*clips, padding[None]]
            groups = (np.concatenate(parts[first : first + 256]) for first in range(0, len(parts), 256))
            self._on_gpu = torch.cat([torch.from_numpy(rows).to(device.where) for rows in groups])

    def gather(self, clips: Ints, positions: Ints) -> Tensor:
        """[batch, frames, values]"""
        inside = positions < self.lengths[clips, None]
        if self._on_gpu is not None:
            rows = np.where(inside, self._offsets[clips, None] + positions, len(self._on_gpu) - 1)
            places = self.device.send(torch.from_numpy(rows))
            return self._on_gpu.index_select(0, places.flatten()).view(*rows.shape, -1)
        batch = np.empty((*positions.shape, len(self.padding)), self.padding.dtype)
        for clip, wanted, window in zip(clips.tolist(), positions, batch, strict=True):
            self.clips[clip].take(wanted, 0, window, "clip")
        batch[~inside] = self.padding
        return self.device.send(torch.from_numpy(batch))


class Frames:
    """A model's features for every clip of a set."""

    def __init__(self, features: Sequence[Features], device: Device, recipe: Recipe) -> None:
        self.front_ends, self.encoding_seconds = [each.front_end for each in features], features[0].seconds
        if len({end.frame_seconds for end in self.front_ends}) != 1:
            raise RunError("A model's front ends must have equally many frames a second.")
        self.device, first = device, self.front_ends[0]
        self.stacks = [Stack(each.clips, _padding(each.front_end), device) for each in features]
        self.real_lengths = self.stacks[0].lengths
        self.lengths = np.maximum(self.real_lengths, frames_in(recipe.pad_seconds or 0, first))
        self._firsts, self._periods = np.zeros_like(self.lengths), self.lengths
        if recipe.trim_db and not recipe.pad_seconds:
            self._firsts, self._periods = sounding_spans(features[0], recipe.trim_db)

    def positions(self, windows: Windows) -> Ints:
        """[batch, frames]. A short or trimmed clip repeats its sound, so that no window is mere silence."""
        starts = windows.starts - windows.starts % self.front_ends[0].block
        positions: Ints = starts[:, None] + np.arange(windows.frames)
        return self._firsts[windows.clips, None] + positions % self._periods[windows.clips, None]

    def gather(self, windows: Windows) -> list[Tensor]:
        positions = self.positions(windows)
        return [stack.gather(windows.clips, positions) for stack in self.stacks]

    def batches(
        self, clips: Ints, cut: Callable[[Tensor], tuple[Tensor, Tensor]]
    ) -> Iterator[tuple[Ints, Windows]]:
        """Windows of one size at a time, with their places in `clips`. A clip's stay together and in order.

        `cut` gives the starts and the size of the windows of a clip of some length.
        """
        by_size: dict[int, list[tuple[int, int]]] = {}
        cut_once = cache(lambda length: cut(torch.tensor(length)))
        for place, length in enumerate(self.lengths[clips].tolist()):
            starts, size = cut_once(length)
            by_size.setdefault(int(size), []).extend((place, start) for start in starts.tolist())
        seconds = CUDA_BATCH_SECONDS if self.device.is_cuda else CPU_BATCH_SECONDS
        for frames, found in by_size.items():
            batch = max(1, round(seconds / (frames * self.front_ends[0].frame_seconds)))
            for first in range(0, len(found), batch):
                places, begins = np.array(found[first : first + batch], np.int64).T.copy()
                yield places, Windows(clips[places], begins, frames)


_paddings: dict[tuple[type, str], Array] = {}


def _padding(front_end: FrontEnd) -> Array:
    """Computed once, or it would count towards a model's latency and multiply-adds."""
    key = type(front_end), front_end.model_dump_json()
    if key not in _paddings:
        _paddings[key] = front_end.padding().float().numpy()
    return _paddings[key]


def sounding_spans(features: Features, decibels: float) -> tuple[Ints, Ints]:
    """Each clip's first frame and frame count without the ends that lie `decibels` under its peak."""
    lengths = np.array([len(rows) for rows in features.clips])
    ends = np.zeros((2, len(lengths)), np.int64)
    for clip, rows in enumerate(features.clips):
        # Through DLPack, since `from_numpy` warns of a read-only array.
        levels = features.front_end.frame_decibels(from_dlpack(rows)).numpy()
        ends[:, clip] = np.flatnonzero(~(levels < levels.max() - decibels))[[0, -1]]
    counts = np.maximum(ends[1] - ends[0] + 1, np.minimum(shortest_span(features.front_end), lengths))
    return np.minimum(ends[0], lengths - counts), counts


def shortest_span(front_end: FrontEnd) -> int:
    return round(SHORTEST_SPAN_SECONDS / front_end.frame_seconds)


def frames_in(seconds: float, front_end: FrontEnd) -> int:
    return rounded_up(1 + round(seconds / front_end.frame_seconds), front_end.block)


def rounded_up(frames: float, step: int) -> int:
    return int(-(-frames // step)) * step


def rounded_length(frames: float, least: int, most: int) -> int:
    return max(least, min(most, rounded_up(frames, LENGTH_STEP)))


def sample_at(values: Tensor, positions: Tensor) -> Tensor:
    """Interpolate [..., time, width] at fractional positions in time, holding the ends."""
    last = values.shape[-2] - 1
    positions = positions.clamp_min(0).clamp_max(last)
    before = positions.long()
    after = (before + 1).clamp_max(last)
    share = (positions - before).to(values.dtype)[:, None]
    return torch.lerp(values.index_select(-2, before), values.index_select(-2, after), share)
