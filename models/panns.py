"""PANNs' Wavegram-Logmel-CNN14: CNN14 with a second, learned spectrogram beside the log-mel."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

import bench

from .cnn14 import CHECKPOINTS, FINE_TUNING, Block, Cnn14, Cnn14Encoder

AUDIOSET = bench.Weights(
    source=f"{CHECKPOINTS}/Wavegram_Logmel_Cnn14_mAP=0.439.pth",
    checksum="md5:17fa9ab65af3c0eb5ffbc5f65552c4e1",
    origins=("AudioSet",),
    recipe=FINE_TUNING,
)


class WaveBlock(Block):
    """A block along time alone: its second convolution is dilated, and it max-pools by 4."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, pool=None)
        self.conv1 = bench.TimeConv(inputs, outputs, 3, padding=1, bias=False)
        self.conv2 = bench.TimeConv(outputs, outputs, 3, padding=2, dilation=2, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        return max_pool2d(super().forward(maps), (1, 4))


class PannsEncoder(Cnn14Encoder):
    def __init__(self, channels: int, dropout: float) -> None:
        super().__init__(channels, dropout, branches=2)
        self.pre_conv0 = bench.TimeConv(1, channels, 11, stride=5, padding=5, bias=False)
        self.pre_bn0 = nn.BatchNorm2d(channels)
        self.pre_block1 = WaveBlock(channels, channels)
        self.pre_block2 = WaveBlock(channels, 2 * channels)
        self.pre_block3 = WaveBlock(2 * channels, 128)
        self.pre_block4 = Block(4, channels, pool=(2, 1))

    def wavegram(self, samples: Tensor) -> Tensor:
        """[batch, frames, 320] -> [batch, channels, (frames - 1) / 2, 32]"""
        batch = samples.shape[0]
        signal = samples[:, :-1].reshape(batch, 1, 1, -1)
        maps = self.pre_bn0(self.pre_conv0(signal)).relu_()
        maps = self.pre_block3(self.pre_block2(self.pre_block1(maps)))
        picture = maps.reshape(batch, 4, 32, -1).transpose(2, 3)
        wavegram: Tensor = self.pre_block4(picture.contiguous())
        return wavegram

    def stem(self, mel: Tensor, *samples: Tensor) -> Tensor:
        logmel, wavegram = super().stem(mel), self.wavegram(*samples)
        # With an even number of frames the wavegram is a step short: repeat its last one.
        wavegram = torch.cat([wavegram, wavegram[:, :, -1:]], 2)[:, :, : logmel.shape[2]]
        return self.fuse(logmel, wavegram)

    def fuse(self, logmel: Tensor, wavegram: Tensor) -> Tensor:
        """Two of [batch, channels, time, 32] -> [batch, 2 * channels, time, 32]"""
        return torch.cat([logmel, wavegram], 1)


class Panns(Cnn14):
    name = "panns"
    in_all = True

    def front_ends(self) -> tuple[bench.FrontEnd, ...]:
        return bench.LogMel(), bench.Waveform()

    def encoder(self, frames: int) -> bench.Encoder:
        return PannsEncoder(self.channels, self.dropout)

    def public_weights(self) -> Mapping[str, bench.Weights]:
        return {"audioset": AUDIOSET} if self.channels == 64 else {}
