"""A tiny model with public weights, whose address and checksum the test sets. It logs what it encodes."""

import os
from pathlib import Path

from torch import nn

import bench


class TwoStages(bench.Encoder):
    width, stride, min_frames = 24, 4, 8

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv1d(16, 12, 2, 2), nn.Conv1d(12, 24, 2, 2)

    def stages(self, mel):
        if log := os.environ.get("ENCODED_LOG"):
            with Path(log).open("a") as file:
                file.write("x" * int(mel.shape[0]))
        first = self.first(mel.transpose(1, 2) / 20 + 1).relu()
        return [stage.transpose(1, 2)[:, :, None] for stage in (first, self.second(first).relu())]

    def forward(self, mel):
        return self.stages(mel)[-1][:, :, 0]


class Pretrained(bench.Model):
    name = "pretrained"
    in_all, least_steps = False, 0
    recipe = bench.Recipe.standard(epochs=3, lr=0.03, batch_size=8, precision="fp32")

    def front_ends(self):
        return (bench.LogMel(rate=8000, hop=160, window=256, bands=16, high=4000),)

    def encoder(self, frames):
        return TwoStages()

    def public_weights(self):
        source, checksum = os.environ["PRETRAINED_WEIGHTS"].split()
        return {"audioset": bench.Weights(source=source, checksum=checksum, origins=("AudioSet",))}
