"""An encoder with a task's head, and how it goes over whole clips of any length.

How a clip is cut and padded follows from its own length alone, so its batch cannot change its score.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from bench.devices.device import Device
from bench.features.dimensions import to_dimension
from bench.features.frames import LENGTH_STEP, Frames, Windows, WindowsAt
from bench.features.frozen import Frozen
from bench.metrics.arrays import Floats, Ints
from bench.plugins.front_ends import FrontEnd
from bench.plugins.model import Encoder
from bench.plugins.recipe import Recipe


class Network(nn.Module):
    device: Device

    def __init__(self, encoder: Encoder, classes: int, recipe: Recipe, window: int) -> None:
        """`window` is the most frames that it sees at once."""
        super().__init__()
        self.encoder, self.classes, self.recipe, self.window = encoder, classes, recipe, window
        self.head = self.new_head()

    @classmethod
    def fitted(cls, encoder: Encoder, front_ends: Sequence[FrontEnd], recipe: Recipe) -> Encoder:
        """A model's encoder as this task trains it."""
        return encoder

    @classmethod
    def probe(
        cls, encoder: Encoder, front_ends: Sequence[FrontEnd], recipe: Recipe
    ) -> tuple[Frozen, Encoder]:
        """What this task reads of a frozen encoder, and the encoder of those rows that it fits."""
        raise NotImplementedError

    def new_head(self) -> nn.Linear:
        return nn.Linear(self.encoder.width, self.classes)

    def scores(self, frames: Frames, clips: Ints, durations: Floats) -> Any:
        """Probabilities for whole clips, in the form that the task's predictions take."""
        raise NotImplementedError

    def in_pieces(self, *features: Tensor) -> Tensor:
        """The output for clips that may be several windows long, each window seen on its own."""
        clips, pieces = len(features[0]), features[0].shape[1] // max(self.window, self.encoder.min_frames)
        if pieces < 2:
            output: Tensor = self(*features)
            return output
        cut = (values.unflatten(1, (pieces, -1)).flatten(0, 1) for values in features)
        return self.joined(self(*cut).unflatten(0, (clips, pieces)))

    def joined(self, outputs: Tensor) -> Tensor:
        """From [clips, windows, ...] to one output a clip."""
        raise NotImplementedError

    def move_to(self, device: Device) -> None:
        self.device = device
        place(self, self.encoder, device)

    def logits(self, embeddings: Tensor) -> Tensor:
        """In fp32: half-precision logits would tie, and ties distort average precision."""
        with torch.autocast(embeddings.device.type, enabled=False):
            logits: Tensor = self.head(embeddings.float())
        return logits

    def cut(self, length: Tensor, overlap: float, front_end: FrontEnd) -> tuple[Tensor, Tensor]:
        """The starts and the size of a clip's windows. On tensors, so that an export can trace it."""
        size = ((length + LENGTH_STEP - 1) // LENGTH_STEP * LENGTH_STEP).clamp_max(self.window)
        size = size.clamp_min(self.encoder.min_frames)
        spare = (length - size).clamp_min(0).double()
        # A frame or two of rounding is not worth another window.
        further = ((spare - (0 if overlap else 2)).clamp_min(0) / (size.double() * (1 - overlap))).ceil()
        window_count = to_dimension(further.long() + 1)
        starts = (spare * torch.arange(window_count) / further.clamp_min(1)).round().long()
        return starts - starts % front_end.block, size

    def traced(
        self, windows: WindowsAt, length: Tensor, real_length: Tensor, seconds: Tensor, front_end: FrontEnd
    ) -> Tensor:
        """`scores`, in tensor operations alone, for a batch of clips that last equally long."""
        raise NotImplementedError

    def outputs(self, frames: Frames, clips: Ints, overlap: float) -> Iterator[tuple[Ints, Windows, Tensor]]:
        """Batches of windows of one length: their places in `clips`, and the network's output."""
        self.eval()
        cut = partial(self.cut, overlap=overlap, front_end=frames.front_ends[0])
        for slots, windows in frames.batches(clips, cut):
            with torch.no_grad(), self.device.autocast():
                output = self(*frames.gather(windows))
            yield slots, windows, output.cpu()


def place(module: nn.Module, encoder: Encoder, device: Device) -> None:
    """Move what holds an encoder to a device, in the layout that is fastest there."""
    module.to(device.where)
    # cuDNN would compile depthwise kernels anew for every length, which takes seconds each time.
    is_depthwise = any(isinstance(m, nn.Conv2d) and m.groups > 1 for m in encoder.modules())
    can_be_channels_last = device.is_cpu or (device.is_cuda and not is_depthwise)
    if can_be_channels_last and (device.dtype != torch.float32 or encoder.channels_last_in_fp32):
        module.to(memory_format=torch.channels_last)
