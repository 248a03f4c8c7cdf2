"""A low-pass filter that leaves no trace of the sample rate at which a clip was stored."""

from functools import cache
from math import ceil, pi

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv1d, pad

ATTENUATION_DECIBELS = 140  # the level of float32's rounding errors
TRANSITION_FRACTION = 0.07  # of `stop_frequency`
BLOCK_SAMPLES = 64


def apply_lowpass(samples: Tensor, sample_rate: int, stop_frequency: float) -> Tensor:
    """Remove everything above `stop_frequency` from [..., samples], without delay or change of length."""
    kernels = torch.from_numpy(_design_kernels(sample_rate, stop_frequency)).to(samples.device)
    half_length, sample_count = (kernels.shape[-1] - BLOCK_SAMPLES) // 2, samples.shape[-1]
    padded = pad(samples.reshape(-1, 1, sample_count), (half_length, half_length + BLOCK_SAMPLES))
    blocks = conv1d(padded, kernels, stride=BLOCK_SAMPLES)
    return blocks.transpose(1, 2).flatten(1).narrow(1, 0, sample_count).reshape(samples.shape)


@cache
def _design_kernels(sample_rate: int, stop_frequency: float) -> np.ndarray:
    """Return a Kaiser-windowed sinc at each offset in a block: [BLOCK_SAMPLES, 1, taps + BLOCK_SAMPLES - 1].

    A strided convolution with these is a matrix product, many times faster than one with a single channel.
    """
    width = TRANSITION_FRACTION * stop_frequency / sample_rate
    cutoff = stop_frequency / sample_rate - width / 2
    half_length = ceil((ATTENUATION_DECIBELS - 8) / (2.285 * 2 * pi * width) / 2)
    window = np.kaiser(2 * half_length + 1, 0.1102 * (ATTENUATION_DECIBELS - 8.7))
    taps = 2 * cutoff * np.sinc(2 * cutoff * np.arange(-half_length, half_length + 1)) * window
    shifted = [np.pad(taps, (offset, BLOCK_SAMPLES - 1 - offset)) for offset in range(BLOCK_SAMPLES)]
    return np.array(shifted, np.float32)[:, None]
