"""The Audio Spectrogram Transformer, on transformers' layers, sized to the clip."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import interpolate

import bench

from .depths import at_even_depths

RATE, BANDS, PATCH = 16_000, 128, 16
MEAN, DEVIATION = -4.2677393, 4.5689974  # of AudioSet's features
WIDTHS = {"tiny": 192, "small": 384, "base": 768}
FINE_TUNING = {"lr": 5e-5, "head_lr_factor": 20.0, "epochs": 15}


def fit_columns(table: Tensor, columns: int) -> Tensor:
    """Positions [1, width, rows, time], cropped at the centre of time or interpolated to `columns`."""
    start = table.shape[3] // 2 - columns // 2
    if columns <= table.shape[3]:
        return table[..., start : start + columns]
    return interpolate(table, (table.shape[2], columns), mode="bilinear")


class Patches(nn.Module):
    """Stands in for transformers' embeddings, whose position table fits one length alone."""

    def __init__(self, width: int, stride: int, frames: int) -> None:
        super().__init__()
        rows, columns = ((size - PATCH) // stride + 1 for size in (BANDS, max(frames, PATCH)))
        self.projection = nn.Conv2d(1, width, PATCH, stride)
        self.tokens = nn.Parameter(0.02 * torch.randn(1, 2, width))  # class and distillation, with positions
        self.positions = nn.Parameter(0.02 * torch.randn(1, width, rows, columns))

    def forward(self, fbank: Tensor) -> Tensor:
        """[batch, frames, 128] -> [batch, 2 + rows * columns, width]"""
        patches = self.projection(fbank.transpose(1, 2).unsqueeze(1))
        patches = patches + fit_columns(self.positions, patches.shape[3])
        return torch.cat([self.tokens.expand(fbank.shape[0], -1, -1), patches.flatten(2).transpose(1, 2)], 1)


class AstEncoder(bench.Encoder):
    min_frames = PATCH
    replayable = True

    def __init__(self, width: int, layers: int, stride: int, frames: int) -> None:
        from transformers import ASTConfig, ASTModel

        super().__init__()
        self.width, self.stride = width, stride
        shape = {"hidden_size": width, "intermediate_size": 4 * width, "num_attention_heads": width // 64}
        self.ast = ASTModel(ASTConfig.from_dict({**shape, "num_hidden_layers": layers, "max_length": PATCH}))
        self.ast.embeddings = Patches(width, stride, frames)  # type: ignore[assignment]

    @property
    def centre(self) -> float:
        return (PATCH - 1) / 2

    def tokens(self, fbank: Tensor) -> Tensor:
        tokens: Tensor = self.ast((fbank - MEAN) / (2 * DEVIATION)).last_hidden_state
        return tokens

    def forward(self, fbank: Tensor) -> Tensor:
        """[batch, frames, 128] -> [batch, columns, width], the mean of each column of patches."""
        rows = (BANDS - PATCH) // int(self.stride) + 1
        return self.tokens(fbank)[:, 2:].reshape(fbank.shape[0], rows, -1, self.width).mean(1)

    def stages(self, *features: Tensor) -> list[Tensor]:
        states = self.ast((features[0] - MEAN) / (2 * DEVIATION), output_hidden_states=True).hidden_states
        rows, batch = (BANDS - PATCH) // int(self.stride) + 1, features[0].shape[0]
        return [
            each[:, 2:].reshape(batch, rows, -1, self.width).transpose(1, 2)
            for each in at_even_depths(states)
        ]

    def clip(self, *features: Tensor) -> Tensor:
        return self.tokens(*features)[:, :2].mean(1)


class Ast(bench.Model):
    name = "ast"
    citation = "Y. Gong, Y.-A. Chung and J. Glass, AST: Audio Spectrogram Transformer, arXiv:2104.01778."
    recipe = bench.Recipe.standard(epochs=50, lr=1e-4, batch_size=12, max_grad_norm=1.0)
    heavy = True
    quick = {"size": "tiny", "layers": 3, "stride": 16, "epochs": 10, "lr": 5e-4}

    size: Literal["tiny", "small", "base"] = "base"
    layers: Annotated[int, Field(ge=1, le=12)] = 12  # pretrained weights fill the first ones
    stride: Annotated[int, Field(ge=4, le=PATCH)] = 10  # between patches

    def front_ends(self) -> tuple[bench.FrontEnd, ...]:
        return (bench.KaldiFbank(),)

    def encoder(self, frames: int) -> bench.Encoder:
        return AstEncoder(WIDTHS[self.size], self.layers, self.stride, frames)

    def public_weights(self) -> Mapping[str, bench.Weights]:
        if self.size != "base":
            files = ("config.json", "pytorch_model.bin")
            deit = f"facebook/deit-{self.size}-patch16-224"
            return {"imagenet": bench.Weights(source=deit, files=files, recipe=FINE_TUNING)}
        return {
            "audioset": bench.Weights(
                source="MIT/ast-finetuned-audioset-10-10-0.4593", origins=("AudioSet",), recipe=FINE_TUNING
            ),
            "imagenet": bench.Weights(source="google/vit-base-patch16-224", recipe=FINE_TUNING),
        }

    def load(self, encoder: bench.Encoder, path: Path) -> None:
        """From a transformers folder of an AST, a ViT or a DeiT, or from a run's own weights."""
        from transformers import AutoModel, logging

        def fitted(grid: Tensor) -> Tensor:
            rows, columns = encoder.get_parameter("ast.embeddings.positions").shape[2:]
            return interpolate(fit_columns(grid, columns), (rows, columns), mode="bilinear")

        if not (path / "config.json").is_file():
            own, key = bench.read_tensors(path), "encoder.ast.embeddings.positions"
            return encoder.load_pretrained(own | {key: fitted(own[key])} if key in own else own)
        bench.check_checkpoint(path)
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        source, report = AutoModel.from_pretrained(path, output_loading_info=True, trust_remote_code=False)
        tensors = {
            key: value for key, value in source.state_dict().items() if key not in report["missing_keys"]
        }
        tokens = torch.cat([tensors[key] for key in tensors if key.endswith("_token")], 1)
        table = tensors["embeddings.position_embeddings"]
        count, projection = tokens.shape[1], "embeddings.patch_embeddings.projection"
        if source.config.model_type == "audio-spectrogram-transformer":
            rows = (BANDS - PATCH) // source.config.frequency_stride + 1
            scale, shift = _renormalisation(path, source.config.num_mel_bins)
            weight = tensors[f"{projection}.weight"]
            tensors[f"{projection}.bias"] = tensors[f"{projection}.bias"] + shift * weight.sum((1, 2, 3))
            tensors[f"{projection}.weight"] = scale * weight
        else:
            rows = source.config.image_size // PATCH
        grid = table[:, count:].transpose(1, 2).unflatten(2, (rows, -1))
        tensors |= {
            "embeddings.tokens": (tokens + table[:, :count]).expand(1, 2, -1),
            "embeddings.positions": fitted(grid),
            "embeddings.projection.weight": tensors[f"{projection}.weight"].sum(1, keepdim=True),
            "embeddings.projection.bias": tensors[f"{projection}.bias"],
        }
        encoder.load_pretrained({f"ast.{key}": tensor for key, tensor in tensors.items()})


def _renormalisation(folder: Path, bands: int) -> tuple[float, float]:
    """The scale and shift from our features to those that an AST checkpoint was trained on."""
    file = folder / "preprocessor_config.json"
    theirs = json.loads(file.read_bytes()) if file.is_file() else {}
    rate = theirs.get("sampling_rate", RATE)
    if (bands, rate) != (BANDS, RATE):
        raise bench.InputError(
            f"{folder.name} was trained on other features: {bands} mel bands at {rate} Hz, where ast has "
            f"{BANDS} at {RATE} Hz. Use a checkpoint with those."
        )
    mean, deviation = theirs.get("mean", MEAN), theirs.get("std", DEVIATION)
    if not theirs.get("do_normalize", True):
        mean, deviation = 0.0, 0.5
    return DEVIATION / deviation, (MEAN - mean) / (2 * deviation)
