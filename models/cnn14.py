"""PANNs' CNN14 on log-mel. Its tensors have the names of the original checkpoints."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d
from torch.nn.utils.fusion import fuse_conv_bn_eval

import bench

CITATION = (
    "Q. Kong et al., PANNs: Large-Scale Pretrained Audio Neural Networks for Audio Pattern Recognition, "
    "arXiv:1912.10211."
)
CHECKPOINTS = "https://zenodo.org/records/3987831/files"
FINE_TUNING = {"lr": 3e-4, "head_lr_factor": 5.0, "epochs": 20}
AUDIOSET = bench.Weights(
    source=f"{CHECKPOINTS}/Cnn14_mAP=0.431.pth",
    checksum="md5:541141fa2ee191a88f24a3219fff024e",
    origins=("AudioSet",),
    recipe=FINE_TUNING,
)
Channels = Annotated[int, Field(ge=2, le=256, multiple_of=2)]


class Block(nn.Module):
    """Twice a 3x3 convolution, batch norm and ReLU, then an average pool."""

    def __init__(self, inputs: int, outputs: int, pool: tuple[int, int] | None = (2, 2)) -> None:
        super().__init__()
        self.conv1: nn.Module = bench.WideConv(inputs, outputs)
        self.conv2: nn.Module = bench.WideConv(outputs, outputs)
        self.bn1: nn.Module = nn.BatchNorm2d(outputs)
        self.bn2: nn.Module = nn.BatchNorm2d(outputs)
        self.pool = pool

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.bn1(self.conv1(maps)).relu_()
        maps = self.bn2(self.conv2(maps)).relu_()
        return avg_pool2d(maps, self.pool) if self.pool else maps

    def fold(self) -> None:
        for number in "12":
            fused = fuse_conv_bn_eval(getattr(self, f"conv{number}"), getattr(self, f"bn{number}"))
            setattr(self, f"conv{number}", fused)
            setattr(self, f"bn{number}", nn.Identity())


class PannsPooling(bench.Encoder):
    """The end of every PANNs network: max plus mean over time, then a dense layer."""

    channels_last_in_fp32 = False  # dense convolutions train faster channels-first
    replayable = True

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.fc1 = nn.Linear(width, width)
        self.clip_dropout = nn.Dropout(0.5)

    def clip(self, *features: Tensor) -> Tensor:
        frames = self(*features)
        embedding: Tensor = self.fc1(self.clip_dropout(frames.amax(1) + frames.mean(1))).relu_()
        return embedding


class Cnn14Encoder(PannsPooling):
    stride = 32
    min_frames = 34

    def __init__(self, channels: int, dropout: float, branches: int = 1) -> None:
        super().__init__(32 * channels)
        self.bn0 = nn.BatchNorm1d(64)
        self.conv_block1 = Block(1, channels)
        self.conv_block2 = Block(branches * channels, 2 * channels)
        self.conv_block3 = Block(2 * channels, 4 * channels)
        self.conv_block4 = Block(4 * channels, 8 * channels)
        self.conv_block5 = Block(8 * channels, 16 * channels)
        self.conv_block6 = Block(16 * channels, 32 * channels, pool=None)
        self.dropout = bench.Dropout(dropout)

    def stem(self, mel: Tensor, *_: Tensor) -> Tensor:
        """[batch, frames, 64] -> [batch, channels, frames / 2, 32]"""
        normalised = self.bn0(mel.flatten(0, 1)).view_as(mel)
        maps: Tensor = self.conv_block1(normalised.unsqueeze(1))
        return maps

    def stages(self, *features: Tensor) -> list[Tensor]:
        maps, stages = self.dropout(self.stem(*features)), []
        for number in range(2, 7):
            maps = self.dropout(getattr(self, f"conv_block{number}")(maps))
            stages += [maps.permute(0, 2, 3, 1)] * (number != 5)  # which has the stride of the next
        return stages

    def forward(self, *features: Tensor) -> Tensor:
        """[batch, frames, 64] -> [batch, frames / 32, 32 * channels]"""
        return torch.mean(self.stages(*features)[-1].permute(0, 3, 1, 2), 3).transpose(1, 2)

    def prepare_for_scoring(self) -> None:
        for block in [module for module in self.modules() if isinstance(module, Block)]:
            block.fold()


class Cnn14(bench.Model):
    name = "cnn14"
    citation = CITATION
    in_all, heavy = False, True
    recipe = bench.Recipe.standard(epochs=50, lr=5e-4, crop_seconds=3, score_seconds=10)
    quick = {"channels": 8, "dropout": 0.0, "epochs": 6, "lr": 3e-3}

    channels: Channels = 64  # of the first block; each later block doubles them
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2  # after each block

    def front_ends(self) -> tuple[bench.FrontEnd, ...]:
        return (bench.LogMel(),)

    def encoder(self, frames: int) -> bench.Encoder:
        return Cnn14Encoder(self.channels, self.dropout)

    def public_weights(self) -> Mapping[str, bench.Weights]:
        return {"audioset": AUDIOSET} if self.channels == 64 else {}

    def load(self, encoder: bench.Encoder, path: Path) -> None:
        encoder.load_pretrained(read_checkpoint(path))


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """PANNs' checkpoints for other rates have the same layers. Only their mel filters tell them apart."""
    tensors, mel = bench.read_tensors(path), bench.LogMel()
    ours = mel.filters()
    theirs = tensors.get("logmel_extractor.melW", ours)
    is_filter_bank = bool((theirs >= 0).all())
    if theirs.shape != ours.shape or (is_filter_bank and not torch.allclose(theirs.float(), ours, atol=1e-4)):
        raise bench.InputError(
            f"{path.name} was trained on other features: its {theirs.shape[1]} mel filters, for a window of "
            f"{2 * len(theirs) - 2} samples, are not this model's {mel.bands} from {mel.low:g} to "
            f"{mel.high:g} Hz for {mel.window} samples at {mel.rate} Hz. Use a checkpoint with those."
        )
    return tensors
