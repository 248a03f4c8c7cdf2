"""Models small enough to train in a second."""

from torch import nn

import bench


class TinyEncoder(bench.Encoder):
    def __init__(self, width):
        super().__init__()
        self.width = width
        self.layers = nn.Sequential(
            nn.BatchNorm1d(16), nn.Conv1d(16, width, 3, padding=1), nn.ReLU(), bench.Dropout(0.1)
        )

    def forward(self, mel):
        return self.layers(mel.transpose(1, 2)).transpose(1, 2)


class Tiny(bench.Model):
    name = "tiny"
    in_all, least_steps = False, 0
    recipe = bench.Recipe.standard(epochs=6, lr=0.03, batch_size=8, mixup=0.2, band_mask=0, precision="fp32")
    detection = {"epochs": 12, "batch_size": 4, "mixup": 0}

    width: int = 16

    def front_ends(self):
        return (bench.LogMel(rate=8000, hop=160, window=256, bands=16, high=4000),)

    def encoder(self, frames):
        return TinyEncoder(self.width)


class Twin(Tiny):
    name = "twin"
