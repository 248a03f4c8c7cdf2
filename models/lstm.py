"""The AGS paper's LSTM: two layers over 128 mel bands and 40 MFCCs."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

import bench

BANDS, COEFFICIENTS = 128, 40


class LstmEncoder(bench.Encoder):
    cosines: Tensor

    def __init__(self, hidden: int) -> None:
        from torchaudio.functional import create_dct

        super().__init__()
        self.width = hidden
        self.register_buffer("cosines", create_dct(COEFFICIENTS, BANDS, "ortho"), persistent=False)
        self.normalise = nn.BatchNorm1d(BANDS + COEFFICIENTS)
        self.lstm = nn.LSTM(BANDS + COEFFICIENTS, hidden, num_layers=2, dropout=0.5, batch_first=True)

    def forward(self, mel: Tensor) -> Tensor:
        """[batch, frames, 128] -> [batch, frames, hidden]"""
        # MFCCs are a fixed map of the log-mel, so taking them here lets augmentation reach both.
        with torch.autocast(mel.device.type, enabled=False):
            features = torch.cat([mel, mel @ self.cosines], 2)
            features = self.normalise(features.flatten(0, 1)).view_as(features)
        states: Tensor = self.lstm(features)[0]
        return states


class Lstm(bench.Model):
    name = "lstm"
    citation = "S. Hochreiter and J. Schmidhuber, Long Short-Term Memory, Neural Computation 9(8), 1997."
    recipe = bench.Recipe.standard(epochs=40, lr=2e-3, max_grad_norm=1.0, crop_seconds=3, score_seconds=10)
    quick = {"epochs": 8}

    hidden: Annotated[int, Field(ge=1, le=4096)] = 256

    def front_ends(self) -> tuple[bench.FrontEnd, ...]:
        return (bench.LogMel(hop=640, window=2048, bands=BANDS, floor=1e-8),)

    def encoder(self, frames: int) -> bench.Encoder:
        return LstmEncoder(self.hidden)
