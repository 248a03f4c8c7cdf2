"""Plugins whose layers and size arithmetic an exporter must handle, and some that it must refuse."""

import torch
from torch import nn

import bench

BANDS = 16


class Recurrent(nn.Module):
    """Uses the output sequence and every final state."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer
        self.projection = nn.Linear(layer.hidden_size * (1 + layer.bidirectional), BANDS)

    def forward(self, frames):
        time_major = not self.layer.batch_first
        output, state = self.layer(frames.transpose(0, 1) if time_major else frames)
        states = torch.cat(state) if isinstance(state, tuple) else state
        weights = torch.arange(1, states.shape[0] + 1)[:, None, None]
        summary = (states * weights).mean((0, 2))[:, None, None]
        return self.projection(output.transpose(0, 1) if time_major else output) + summary


class LearnedInitialState(nn.GRU):
    def __init__(self):
        super().__init__(BANDS, BANDS, num_layers=2, batch_first=True)
        self.initial_state = nn.Parameter(torch.randn(2, 1, BANDS))

    def forward(self, frames):
        return super().forward(frames, self.initial_state.expand(-1, frames.shape[0], -1).contiguous())[0]


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, frames):
        return self.function(frames)


def scale_by_size_arithmetic(frames):
    frame_count = frames.shape[1]
    phase = torch.arange(frame_count) % -(-frame_count // 7)
    return frames * (1 + phase[:, None])


LAYERS = {
    "recurrent": lambda: nn.Sequential(
        Recurrent(nn.LSTM(BANDS, 5, num_layers=2, bidirectional=True)),
        Recurrent(nn.GRU(BANDS, 6, bias=False, bidirectional=True, batch_first=True)),
        Recurrent(nn.RNN(BANDS, 7, nonlinearity="relu", bidirectional=True, batch_first=True)),
        Recurrent(nn.RNN(BANDS, 4)),
        LearnedInitialState(),
    ),
    "attention": lambda: nn.TransformerEncoderLayer(BANDS, 2, 32, batch_first=True),
    "size-arithmetic": lambda: Function(scale_by_size_arithmetic),
    "small-constant": lambda: Function(lambda frames: (frames.relu() + 1e-9).log() / 20),
    "fixed-length": lambda: Function(lambda frames: frames + 1e-9 * int(frames.shape[1])),
    "fixed-batch": lambda: Function(lambda frames: frames.reshape(len(frames), -1, BANDS)),
    "value-branch": lambda: Function(lambda frames: frames if frames.max() > 0 else -frames),
    "projected-lstm": lambda: nn.Sequential(
        nn.LSTM(BANDS, 2 * BANDS, proj_size=BANDS, batch_first=True), Function(lambda result: result[0])
    ),
}


class LayerEncoder(bench.Encoder):
    width = BANDS

    def __init__(self, layer):
        super().__init__()
        self.normalize, self.layer = nn.BatchNorm1d(BANDS, affine=False, momentum=None), layer

    def forward(self, mel):
        return self.layer(self.normalize(mel.transpose(1, 2)).transpose(1, 2))


class LayerModel(bench.Model):
    name, variant = "layer", "kind"
    in_all, least_steps = False, 0
    recipe = bench.Recipe.standard(epochs=1, lr=0.01, batch_size=8, precision="fp32", score_seconds=3)

    kind: str

    def front_ends(self):
        return (bench.LogMel(rate=8000, hop=160, window=256, bands=BANDS, high=4000),)

    def encoder(self, frames):
        return LayerEncoder(LAYERS[self.kind]())
