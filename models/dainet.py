"""DaiNet19 on raw samples, in PANNs' version and with the names of its checkpoint."""

from torch import Tensor, nn
from torch.nn.functional import max_pool2d

import bench

from .cnn14 import Channels, PannsPooling


class Residual(nn.Module):
    """Four convolutions and a shortcut, which is projected only where the width changes."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1, self.conv2, self.conv3, self.conv4 = (
            bench.TimeConv(width, outputs, 3, padding=1, bias=False) for width in (inputs, *[outputs] * 3)
        )
        self.bn1, self.bn2, self.bn3, self.bn4 = (nn.BatchNorm2d(outputs) for _ in range(4))
        self.downsample = (
            nn.Identity() if inputs == outputs else bench.TimeConv(inputs, outputs, 1, bias=False)
        )
        self.bn_downsample = nn.Identity() if inputs == outputs else nn.BatchNorm2d(outputs)

    def forward(self, maps: Tensor) -> Tensor:
        shortcut = self.bn_downsample(self.downsample(maps))
        for conv, norm in ((self.conv1, self.bn1), (self.conv2, self.bn2), (self.conv3, self.bn3)):
            maps = norm(conv(maps)).relu_()
        summed: Tensor = self.bn4(self.conv4(maps)).add_(shortcut)
        return summed.relu_()


class DaiNetEncoder(PannsPooling):
    stride = 0.8  # 256 samples
    min_frames = 4

    def __init__(self, channels: int) -> None:
        super().__init__(8 * channels)
        self.conv0 = bench.TimeConv(1, channels, 80, stride=4, bias=False)
        self.bn0 = nn.BatchNorm2d(channels)
        self.conv_block1 = Residual(channels, channels)
        self.conv_block2 = Residual(channels, 2 * channels)
        self.conv_block3 = Residual(2 * channels, 4 * channels)
        self.conv_block4 = Residual(4 * channels, 8 * channels)

    @property
    def centre(self) -> float:
        return (126 + 40) / 320  # the middle of 64 pooled steps, plus half the first kernel

    def forward(self, samples: Tensor) -> Tensor:
        """[batch, frames, 320] -> [batch, frames * 1.25, 8 * channels]"""
        signal = samples[:, :-1].reshape(samples.shape[0], 1, 1, -1)
        maps: Tensor = self.conv_block1(self.bn0(self.conv0(signal)))
        for block in (self.conv_block2, self.conv_block3, self.conv_block4):
            maps = block(max_pool2d(maps, (1, 4)))
        return maps.squeeze(2).transpose(1, 2)


class DaiNet(bench.Model):
    name = "dainet"
    citation = "W. Dai et al., Very Deep Convolutional Neural Networks for Raw Waveforms, arXiv:1610.00087."
    recipe = bench.Recipe.standard(epochs=60, crop_seconds=2, score_seconds=10)
    heavy = True
    quick = {"channels": 8, "epochs": 6, "lr": 5e-3}

    channels: Channels = 64

    def front_ends(self) -> tuple[bench.FrontEnd, ...]:
        return (bench.Waveform(),)

    def encoder(self, frames: int) -> bench.Encoder:
        return DaiNetEncoder(self.channels)
