"""Short-time power spectra of [..., samples], in a form that can be exported for any length."""

from math import pi

import torch
from torch import Tensor
from torch.compiler import is_exporting
from torch.nn.functional import pad


def power_spectra(samples: Tensor, taper: Tensor, hop: int, size: int | None = None) -> Tensor:
    """[..., frames, size / 2 + 1], from windows that start at the first sample."""
    window = int(taper.shape[0])
    return powers(framed(samples, window, hop) * taper.to(samples.device), size or window)


def centred(samples: Tensor, window: int) -> Tensor:
    """Mirrored at both ends, so that each window is centred on its hop. A very short clip gets silence."""
    half = window // 2
    if not is_exporting() and samples.shape[-1] <= half:
        return pad(samples, (half, half))
    return pad(samples.unsqueeze(-2), (half, half), "reflect").squeeze(-2)


def framed(samples: Tensor, window: int, hop: int) -> Tensor:
    """[..., frames, window], with at least one frame."""
    if not is_exporting():
        return pad(samples, (0, max(0, window - samples.shape[-1]))).unfold(-1, window, hop)
    frame_count = torch.sym_max(samples.shape[-1] - window, 0) // hop + 1
    indices = torch.arange(frame_count)[:, None] * hop + torch.arange(window)
    frames = pad(samples, (0, window)).index_select(-1, indices.flatten())
    return torch.unflatten(frames, -1, (frame_count, window))


def powers(frames: Tensor, size: int) -> Tensor:
    """Of the discrete Fourier transform of that size."""
    if not is_exporting():
        spectra: Tensor = torch.fft.rfft(frames, size)
        return spectra.real.square() + spectra.imag.square()
    # A matrix product, since ONNX has no complex tensors. The file stores one period of each sinusoid, from
    # which the runtime builds the matrix as it loads.
    turn = torch.arange(size, dtype=torch.float64) * (2 * pi / size)
    places = torch.arange(int(frames.shape[-1]))[:, None] * torch.arange(size // 2 + 1) % size
    real, imaginary = (frames @ wave.float()[places] for wave in (turn.cos(), turn.sin()))
    return real.square() + imaginary.square()
