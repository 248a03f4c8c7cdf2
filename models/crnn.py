"""The segmented-labeling paper's CRNN, pooling frequency alone."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

import bench

BANDS, POOLS = 40, (5, 2, 2)


class CrnnEncoder(bench.Encoder):
    width = 32
    replayable = True

    def __init__(self, filters: int, dropout: float) -> None:
        super().__init__()
        self.normalise = nn.BatchNorm1d(BANDS)
        self.blocks = nn.Sequential()
        for inputs, pool in zip((1, filters, filters), POOLS, strict=True):
            conv = nn.Conv2d(inputs, filters, 3, padding=1, bias=False)
            # ReLU commutes with the max pool, and costs less after it.
            layers = [
                conv,
                nn.BatchNorm2d(filters),
                nn.MaxPool2d((1, pool)),
                nn.ReLU(),
                bench.Dropout(dropout),
            ]
            self.blocks.append(nn.Sequential(*layers))
        self.gru = nn.GRU(2 * filters, 32, num_layers=2, bidirectional=True, batch_first=True)
        self.dense = nn.Sequential(nn.Linear(64, self.width), bench.Dropout(dropout))

    def forward(self, mel: Tensor) -> Tensor:
        """[batch, frames, 40] -> [batch, frames, 32]"""
        picture = self.normalise(mel.flatten(0, 1)).view(*mel.shape, 1).permute(0, 3, 1, 2)
        maps = self.blocks(picture)  # [batch, filters, frames, 2]
        frames: Tensor = self.dense(self.gru(torch.flatten(maps.permute(0, 2, 3, 1), 2))[0])
        return frames


class Crnn(bench.Model):
    name = "crnn"
    citation = (
        "D. V. Chiara and D. Suhartono, Sound Event Detection Using Segmented Labeling, "
        "doi:10.24507/icicelb.14.02.125."
    )
    recipe = bench.Recipe.standard(epochs=50, lr=3e-3, max_grad_norm=2.0, crop_seconds=3, score_seconds=10)
    detection = {"epochs": 30}
    quick = {"filters": 32, "dropout": 0.1, "epochs": 12, "lr": 5e-3}

    filters: Annotated[int, Field(ge=1, le=1024)] = 128
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2  # the paper has 0.5, which learns more slowly

    def front_ends(self) -> tuple[bench.FrontEnd, ...]:
        # 40 ms frames: about the paper's 256 to a clip.
        return (bench.LogMel(hop=1280, window=2048, bands=BANDS, floor=1e-8),)

    def encoder(self, frames: int) -> bench.Encoder:
        return CrnnEncoder(self.filters, self.dropout)
