"""YAMNet: Google's MobileNetV1 for AudioSet, in float layers that take clips of any length."""

from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn

import bench

from .yamnet_file import read_tflite

AUDIOSET = bench.Weights(
    source=(
        "https://raw.githubusercontent.com/tensorflow/tflite-support/dd3362ea685bb7ab1f7268c81ec567d3b720ae57/"
        "tensorflow_lite_support/cc/test/testdata/task/audio/yamnet_audio_classifier_with_metadata.tflite"
    ),
    checksum="sha256:10c95ea3eb9a7bb4cb8bddf6feb023250381008177ac162ce169694d05c317de",
    origins=("AudioSet",),
    recipe={"lr": 2e-4, "head_lr_factor": 10.0, "epochs": 20, "select_by": "loss"},
)
WINDOW, FFT, BANDS, OFFSET = 400, 512, 64, 0.001
WIDTHS = (32, 64, 128, 128, 256, 256, *[512] * 6, 1024, 1024)
STAGE_ENDS = (6, 10, 22, 26)  # the last layer at each stride from 4 to 32


@cache
def mel_filters() -> Tensor:
    """[frequencies, bands]. TensorFlow's triangles are straight on the mel scale, unlike torchaudio's."""
    mels = torch.log1p(torch.linspace(0, 8000, FFT // 2 + 1).double() / 700)[:, None]
    low, high = torch.log1p(torch.tensor([125.0, 7500.0]).double() / 700).tolist()
    step = (high - low) / (BANDS + 1)
    return torch.relu(1 - ((mels - low) / step - torch.arange(1, BANDS + 1)).abs()).float()


class YamnetMel(bench.FrontEnd):
    """The natural log of mel magnitudes, from 25 ms windows that are not centred."""

    delay = 0.0125

    rate: int = 16_000
    hop: int = 160

    def __call__(self, samples: Tensor) -> Tensor:
        power = bench.power_spectra(samples, torch.hann_window(WINDOW), self.hop, FFT)
        return (power.sqrt() @ mel_filters() + OFFSET).log()

    def amplify(self, features: Tensor, decibels: Tensor) -> Tensor:
        return ((features.exp() - OFFSET).clamp_min(0) * torch.pow(10, decibels / 20) + OFFSET).log()

    def frame_decibels(self, features: Tensor) -> Tensor:
        return 20 * (features.amax(-1).exp() - OFFSET).clamp_min(1e-6).log10()


class YamnetEncoder(bench.Encoder):
    width, stride, min_frames = 1024, 32, 32
    replayable = True

    def __init__(self) -> None:
        super().__init__()
        layers = [nn.Conv2d(1, WIDTHS[0], 3, 2)]
        for inputs, outputs in pairwise(WIDTHS):
            halves = 64 <= inputs < outputs
            layers += [nn.Conv2d(inputs, inputs, 3, 1 + halves, 1 - halves, groups=inputs)]
            layers += [nn.Conv2d(inputs, outputs, 1)]
        for layer in layers:  # the published file has its batch norms folded in, so there are none to help
            nn.init.kaiming_normal_(layer.weight)
        self.layers, self.activate = nn.ModuleList(layers), bench.ReLU6(inplace=True)
        self.normalise = nn.BatchNorm1d(self.width)

    @property
    def centre(self) -> float:
        return self.stride - 1

    def stages(self, *features: Tensor) -> list[Tensor]:
        maps, stages = features[0].unsqueeze(3).permute(0, 3, 1, 2), []
        for number, layer in enumerate(self.layers):
            # TensorFlow pads a strided layer at its far ends alone.
            maps = self.activate(
                layer(nn.functional.pad(maps, (0, 1, 0, 1)) if layer.stride == (2, 2) else maps)
            )
            if number in STAGE_ENDS:
                stages.append(maps.permute(0, 2, 3, 1))
        return stages

    def forward(self, mel: Tensor) -> Tensor:
        """[batch, frames, 64] -> [batch, frames / 32, 1024]"""
        frames = self.stages(mel)[-1].mean(2)
        normalised: Tensor = self.normalise(frames.transpose(1, 2)).transpose(1, 2)
        return normalised


class Yamnet(bench.Model):
    name = "yamnet"
    citation = "M. Plakal and D. Ellis, YAMNet, in tensorflow/models (research/audioset/yamnet). Apache-2.0."
    in_all = False
    recipe = bench.Recipe.standard(epochs=50, lr=5e-4, crop_seconds=3, score_seconds=10, max_grad_norm=2.0)
    detection = {"select_by": None}

    def front_ends(self) -> tuple[bench.FrontEnd, ...]:
        return (YamnetMel(),)

    def encoder(self, frames: int) -> bench.Encoder:
        return YamnetEncoder()

    def public_weights(self) -> Mapping[str, bench.Weights]:
        return {"audioset": AUDIOSET}

    def load(self, encoder: bench.Encoder, path: Path) -> None:
        if bench.has_checksum(path, AUDIOSET.checksum):
            untrained = [key for key in encoder.state_dict() if key.startswith("normalise.")]
            return encoder.load_pretrained(read_tflite(path), optional=untrained)
        super().load(encoder, path)
