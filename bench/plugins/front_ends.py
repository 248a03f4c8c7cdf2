"""Front ends: fixed features, computed once in fp32 and cached."""

import warnings
from functools import cache
from math import ceil, inf
from typing import Any, ClassVar, Self

import torch
from pydantic import Field
from torch import Tensor

from bench.errors import InputError
from bench.plugins.lowpass import apply_lowpass
from bench.plugins.recipe import SHORTEST_USUAL_EVENT, Recipe
from bench.plugins.spectra import centred, framed, power_spectra, powers
from bench.values import Value

LOG_POWER_A_DECIBEL = 0.2302585  # ln(10) / 10


class FrontEnd(Value):
    """Turns samples into frames. The class name and the fields are its key in the cache.

    Frame `i` may depend only on samples within a second of `i * hop`, since long audio goes through
    in pieces.
    """

    spectral: ClassVar[bool] = True  # whether a frame's values are frequency bands, which can be masked
    delay: ClassVar[float] = 0.0  # seconds from `i * hop` to the middle of frame `i`

    rate: int = 32_000
    hop: int = 320
    # The recipe's setting. Where it is None, run ids and cache keys do not mention it.
    lowpass_frequency: float | None = Field(None, exclude_if=lambda value: value is None, repr=False)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # New features may be on any scale, which a parent's measure of loudness would misread.
        if "__call__" in vars(cls) and "frame_decibels" not in vars(cls):
            cls.frame_decibels = FrontEnd.frame_decibels  # type: ignore[method-assign]

    @property
    def frame_seconds(self) -> float:
        return self.hop / self.rate

    @property
    def top_frequency(self) -> float:
        return self.rate / 2

    @property
    def block(self) -> int:
        """How many frames make sense only together. Windows start and end between such blocks."""
        return 1

    def __call__(self, samples: Tensor) -> Tensor:
        """[samples] -> [frames, values], with at least one frame. To be exported, it also takes a batch."""
        raise NotImplementedError

    def compute_features(self, samples: Tensor) -> Tensor:
        """Apply `lowpass_frequency` to `samples`, and then this front end."""
        if self.lowpass_frequency and self.lowpass_frequency < self.rate / 2:
            samples = apply_lowpass(samples, self.rate, self.lowpass_frequency)
        return self(samples)

    def amplify(self, features: Tensor, decibels: Tensor) -> Tensor:
        """The features of the same sound, louder by `decibels`."""
        return features + decibels

    def frame_decibels(self, features: Tensor) -> Tensor:
        """Each frame's loudness in decibels, for `trim_db`: [frames]. With all equal, nothing is trimmed."""
        return torch.zeros_like(features[..., 0])

    def padding(self) -> Tensor:
        """The frame that pads a clip under `pad_seconds`: [values]."""
        return self(torch.zeros(self.rate))[0]


class LogMel(FrontEnd):
    """Slaney mel power in decibels, from centred Hann windows. The defaults are PANNs'."""

    window: int = 1024
    bands: int = 64
    low: float = 50.0
    high: float = 14_000.0
    floor: float = 1e-10

    @property
    def top_frequency(self) -> float:
        return self.high

    def under(self, recipe: Recipe) -> Self:
        """With the recipe's sample rate, timing and frequency range. The rest follows from those."""
        wanted = recipe.top_frequency
        rate = recipe.sample_rate or self.rate * ceil(2 * (wanted or 1) / self.rate)
        high, low = wanted or min(self.high, rate / 2), recipe.low_frequency
        low = self.low if low is None else low
        if not low < high <= rate / 2:
            raise InputError(
                f"The frequency range, {low:g} to {high:g} Hz, must rise and end by half the sample rate, "
                f"{rate} Hz."
            )
        hop, window = self.frame_seconds, self.window / self.rate
        if (events := recipe.event_seconds or inf) < SHORTEST_USUAL_EVENT:
            hop, window = hop * events / SHORTEST_USUAL_EVENT, min(window, 0.8 * events)
        timing = {
            "hop": max(1, round((recipe.hop_seconds or hop) * rate)),
            "window": max(16, 2 * round((recipe.window_seconds or window) * rate / 2)),
        }
        return self.model_copy(update={"rate": rate, "low": low, "high": high, **timing})

    def __call__(self, samples: Tensor) -> Tensor:
        power = power_spectra(centred(samples, self.window), torch.hann_window(self.window), self.hop)
        mel = power @ self.filters().to(samples.device)
        return 10 * mel.clamp_min(self.floor).log10()

    @cache  # noqa: B019 (a front end is a small, frozen value)
    def filters(self) -> Tensor:
        """[frequencies, bands]"""
        from torchaudio.functional import melscale_fbanks

        sizes = self.window // 2 + 1, self.low, self.high, self.bands, self.rate
        with warnings.catch_warnings(action="ignore"):  # a short window leaves low bands empty, to no harm
            return torch.as_tensor(melscale_fbanks(*sizes, norm="slaney", mel_scale="slaney"))

    def frame_decibels(self, features: Tensor) -> Tensor:
        return features.amax(-1)


class KaldiFbank(FrontEnd):
    """Kaldi's natural-log filter bank of 25 ms Hann windows, as AST takes it before normalisation."""

    delay = 0.0125

    rate: int = 16_000
    hop: int = 160
    bands: int = 128

    def __call__(self, samples: Tensor) -> Tensor:
        window = self.rate // 40
        size, frames = 1 << (window - 1).bit_length(), framed(samples, window, self.hop)
        frames = frames - frames.mean(-1, keepdim=True)
        frames = frames - 0.97 * torch.cat([frames[..., :1], frames[..., :-1]], -1)
        power = powers(frames * torch.hann_window(window, periodic=False), size)
        return (power[..., :-1] @ self.filters(size)).clamp_min(torch.finfo(torch.float32).eps).log()

    @cache  # noqa: B019
    def filters(self, size: int) -> Tensor:
        """torchaudio's own `fbank` takes one clip, and cannot be exported."""
        from torchaudio.compliance.kaldi import get_mel_banks

        return torch.as_tensor(get_mel_banks(self.bands, size, self.rate, 20.0, 0.0, 100.0, -500.0, 1.0)[0].T)

    def amplify(self, features: Tensor, decibels: Tensor) -> Tensor:
        return features + decibels * LOG_POWER_A_DECIBEL

    def frame_decibels(self, features: Tensor) -> Tensor:
        return features.amax(-1) / LOG_POWER_A_DECIBEL

    def padding(self) -> Tensor:
        return torch.zeros(self.bands)


class Waveform(FrontEnd):
    """The samples themselves, `hop` to a frame, so that they are cropped and mixed like any feature.

    The last frame is the zero-padded remainder: it makes the count equal to `LogMel`'s.
    """

    spectral = False

    def __call__(self, samples: Tensor) -> Tensor:
        frame_count = samples.shape[-1] // self.hop + 1
        filled = torch.nn.functional.pad(samples, (0, frame_count * self.hop - samples.shape[-1]))
        return filled.reshape(*samples.shape[:-1], frame_count, self.hop)

    def amplify(self, features: Tensor, decibels: Tensor) -> Tensor:
        return features * torch.pow(10, decibels / 20)

    def frame_decibels(self, features: Tensor) -> Tensor:
        power: Tensor = torch.linalg.vector_norm(features, dim=-1).square()
        return 10 * power.clamp_min(1e-12).log10()
