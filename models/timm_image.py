"""Any of timm's image models on a log-mel picture: `timm/resnet18`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import timm
import torch
from pydantic import Field
from timm.layers.conv2d_same import Conv2dSame
from torch import Tensor, nn

import bench

from .depths import STAGES
from .timm_layers import ExportableConv2dSame
from .timm_tags import IMAGENET, trained_on

FINE_TUNING = {"epochs": 24}
MEAN, DEVIATION = -30.0, 25.0  # decibels, of a typical log-mel


class ImageEncoder(bench.Encoder):
    from_last_stage = False  # the first pass sets it where the output's tokens are not the grid of patches
    multiple = 1  # of frames, for networks whose branches disagree on other lengths

    def __init__(self, architecture: str, bands: int, frames: int) -> None:
        super().__init__()
        self.normalise = nn.BatchNorm2d(1, affine=False)
        # For a frozen encoder. Training replaces them at its first step.
        self.normalise.running_mean, self.normalise.running_var = (
            torch.tensor([MEAN]),
            torch.tensor([DEVIATION**2]),
        )
        config = timm.get_pretrained_cfg(architecture)
        # Transformers are built for one size: a whole number of their largest patches.
        self.fixed = -(-frames // 32) * 32 if config and config.fixed_input_size else None
        size = {"img_size": (bands, self.fixed)} if self.fixed else {}
        self.arguments: dict[str, Any] = {"model_name": architecture, "in_chans": 1, "num_classes": 0, **size}
        probe = self.fixed or 128
        try:
            self.create_net()
            self.eval()
            _, steps, self.width = self._shape_for(probe, bands)
        except Exception as error:  # timm's families each fail in their own way
            raise bench.InputError(
                f"timm/{architecture} cannot take a log-mel of {bands} bands and {probe} frames "
                f"({_cause(error)}). Choose another of timm's models."
            ) from error
        self.stride = probe // steps
        try:
            self._shape_for(self.fixed or probe - 27, bands)
        except Exception:
            self.multiple = 32
        self.min_frames = self.fixed or 2 * int(self.stride)
        self.train()

    @torch.no_grad()
    def _shape_for(self, frames: int, bands: int) -> torch.Size:
        shape: torch.Size = self(torch.zeros(1, frames, bands)).shape
        return shape

    def create_net(self, **pretrained: Any) -> None:
        self.net: Any = timm.create_model(**self.arguments, **pretrained)
        for layer in self.net.modules():
            if type(layer) is nn.ReLU6:
                layer.__class__ = bench.ReLU6
            elif bench.DepthwiseConv.fits(layer):
                layer.__class__ = bench.DepthwiseConv
            elif type(layer) is Conv2dSame:
                layer.__class__ = ExportableConv2dSame

    @property
    def centre(self) -> float:
        """A padded, strided convolution is centred on its first input; a patch on its middle."""
        first = next(module for module in self.net.modules() if isinstance(module, nn.Conv2d))
        return super().centre if first.kernel_size == first.stride else 0.0

    def _picture(self, mel: Tensor) -> Tensor:
        plane = mel.transpose(1, 2).contiguous()
        if self.multiple > 1:
            plane = nn.functional.pad(plane, (0, -mel.shape[1] % self.multiple), "replicate")
        # One channel's strides can say either layout. A CPU wants channels-last; a GPU may not.
        picture: Tensor = self.normalise(
            plane.unsqueeze(3).permute(0, 3, 1, 2) if mel.is_cpu else plane.unsqueeze(1)
        )
        return picture

    def stages(self, *features: Tensor) -> list[Tensor]:
        """The last layer at each stride, or blocks at even depths of a transformer."""
        if not hasattr(self.net, "forward_intermediates") or not (
            strides := [s["reduction"] for s in self.net.feature_info]
        ):
            return super().stages(*features)
        ends = sorted({stride: number for number, stride in enumerate(strides)}.values())[-STAGES:]
        if len(ends) == 1:
            ends = sorted({(len(strides) * part - 1) // STAGES for part in range(1, STAGES + 1)})
        found = self.net.forward_intermediates(
            self._picture(features[0]), indices=ends, intermediates_only=True
        )
        return [maps.permute(0, 3, 2, 1) for maps in found]

    def forward(self, mel: Tensor) -> Tensor:
        """[batch, frames, bands] -> [batch, frames / stride, width]"""
        picture = self._picture(mel)
        if not self.from_last_stage:
            maps: Tensor = self.net.forward_features(picture)
            if maps.ndim == 4:
                is_channels_last = getattr(self.net, "output_fmt", "") == "NHWC"
                return maps.mean(1) if is_channels_last else maps.mean(2).transpose(1, 2)
            rows, columns = getattr(getattr(self.net, "patch_embed", None), "grid_size", None) or (0, 0)
            if 0 <= maps.shape[1] - rows * columns == getattr(self.net, "num_prefix_tokens", 0):
                return maps[:, -rows * columns :].reshape(maps.shape[0], rows, columns, -1).mean(1)
            self.from_last_stage = True
        last: Tensor = self.net.forward_intermediates(picture, indices=1, norm=True, intermediates_only=True)[
            -1
        ]
        return last.mean(2).transpose(1, 2)


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {(str(error).splitlines() or [''])[0][:200]}".rstrip(": ")


class ImageModel(bench.Model):
    recipe = bench.Recipe.standard(epochs=50, lr=1e-3, crop_seconds=3, score_seconds=10)
    quick = {"bands": 64, "epochs": 8, "lr": 2e-3}

    architecture: str
    bands: Annotated[int, Field(ge=32, le=256)] = 128

    def front_ends(self) -> tuple[bench.FrontEnd, ...]:
        return (bench.LogMel(bands=self.bands, floor=1e-8),)

    def encoder(self, frames: int) -> bench.Encoder:
        return ImageEncoder(self.architecture, self.bands, frames)

    def load(self, encoder: bench.Encoder, path: Path) -> None:
        assert isinstance(encoder, ImageEncoder)
        tensors = bench.read_tensors(path)
        if any(key.startswith("encoder.net.") for key in tensors):
            return encoder.load_pretrained(tensors)
        with torch.random.fork_rng(devices=[]):
            blank = timm.create_model(**encoder.arguments).state_dict()
        # timm sums the colour channels and resizes positions as it loads.
        overlay = {"state_dict": tensors, "custom_load": False}
        try:
            encoder.create_net(pretrained=True, pretrained_cfg_overlay=overlay)
        except Exception as error:
            raise bench.InputError(
                f"timm cannot fit these weights to {self.architecture} on a log-mel ({_cause(error)}). "
                "Choose another model, or train this one from scratch with --weights none."
            ) from error
        # timm passes over tensors that a file lacks. Those still have the same random draws as `blank`.
        drawn = ((key, values) for key, values in encoder.net.named_parameters() if values.ndim > 1)
        if lacking := [key for key, values in drawn if values.any() and torch.equal(values, blank[key])]:
            raise bench.InputError(
                f"The weights do not fit {self.architecture}. They lack {len(lacking)} of its tensors, "
                f"such as {lacking[0]}."
            )


class TimmImage(ImageModel):
    name = "timm"
    variant = "architecture"
    in_all = False
    citation = "R. Wightman, PyTorch Image Models (timm)."

    def public_weights(self) -> Mapping[str, bench.Weights]:
        if not timm.is_model(self.architecture):
            raise bench.unknown("timm model", self.architecture, timm.list_models())
        try:
            config = timm.get_pretrained_cfg(self.architecture)
        except RuntimeError as error:
            raise bench.InputError(str(error)) from None
        if config is None or not config.hf_hub_id:
            return {}
        data = trained_on(config.tag or "")
        weights = bench.Weights(
            source=config.hf_hub_id, files=("model.safetensors",), trained_on=data, recipe=FINE_TUNING
        )
        return {"imagenet" if IMAGENET in data else "images": weights}
