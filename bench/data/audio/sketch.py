"""What a file sounds like, in a few numbers that survive a change of gain, sample rate or codec."""

import io
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from bench.data.audio.files import Resampler, Samples

RATE, PRINT_RATE = 16_000, 8_000
LONG_WINDOW = 4096  # resolves a room's resonances
RIPPLE_BINS, RIPPLE_SMOOTHING, TIMBRE_BANDS = 1024, 21, 64
PRINT_WINDOW, PRINT_HOP, PRINT_LAG = 1024, 64, 4
PRINTS_A_SECOND = PRINT_RATE / PRINT_HOP
PRINT_RANGE = 1e-5  # of power under the loudest frame; anything fainter may be a codec's or a quantiser's
_PRINT_EDGES = np.geomspace(200, 3300, 34) * PRINT_WINDOW // PRINT_RATE
_TIMBRE_EDGES = (np.geomspace(700, 8300, TIMBRE_BANDS + 1) - 680) * LONG_WINDOW // RATE


# A print says whether each of 32 slopes of the spectrum rises (Haitsma and Kalker, 2002), and is 0 where the
# sound is faint. It is blind to a steady tone, which the loudest band is not. That counts from 1, and is
# negative where it hardly stands out.
MOMENT = np.dtype([("print", "<u4"), ("band", "i1")])
Moments = NDArray[np.void]


class Sketch(NamedTuple):
    ripple: NDArray[np.int8]  # the fine structure of the long-term spectrum: the room, and any hum
    timbre: NDArray[np.float16]  # its broad shape: the source, and the microphone
    moments: Moments

    def to_bytes(self) -> bytes:
        return b"".join(part.tobytes() for part in self)

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Sketch":
        read = io.BytesIO(stored).read
        ripple, timbre = (
            np.frombuffer(read(RIPPLE_BINS), np.int8),
            np.frombuffer(read(2 * TIMBRE_BANDS), np.float16),
        )
        return cls(ripple, timbre, np.frombuffer(read(), MOMENT))


@cache
def _taper(window: int) -> Samples:
    return np.hanning(window).astype(np.float32)


class _Spectra:
    """Power spectra of a signal that arrives in blocks."""

    def __init__(self, window: int, hop: int) -> None:
        self._taper, self._hop = _taper(window), hop
        self._rest, self._is_empty = np.zeros(0, np.float32), True

    def __call__(self, block: Samples, last: bool) -> Iterator[Samples]:
        from scipy.fft import rfft

        samples, window = np.concatenate([self._rest, block]), len(self._taper)
        if last and self._is_empty and (short := window - len(samples)) > 0:
            samples = np.pad(samples, (short // 2, short - short // 2))
        count = max(0, (len(samples) - window) // self._hop + 1)
        self._rest, self._is_empty = samples[count * self._hop :], self._is_empty and not count
        for first in range(0, count, 256):  # few enough to stay in the processor's cache
            frames = sliding_window_view(samples, window)[:: self._hop][first : first + 256]
            yield np.abs(rfft(frames * self._taper)) ** 2


class Sketcher:
    def __init__(self, rate: int) -> None:
        self._to_rate, self._to_print_rate = Resampler(rate, RATE), Resampler(RATE, PRINT_RATE)
        self._long, self._short = _Spectra(LONG_WINDOW, LONG_WINDOW // 2), _Spectra(PRINT_WINDOW, PRINT_HOP)
        self._ripple, self._timbre, self._frames = np.zeros(RIPPLE_BINS), np.zeros(TIMBRE_BANDS), 0
        self._slopes = np.zeros((0, 32), np.float32)  # of the last few frames
        self._prints, self._powers = [np.zeros(0, np.uint32)], [np.zeros(0, np.float32)]
        self._bands = [np.zeros(0, np.int64)]

    def feed(self, block: Samples, last: bool = False) -> None:
        samples = self._to_rate(block, last)
        for power in self._long(samples, last):
            power = power[power.sum(1) > 1e-6] + np.float32(1e-12)  # digital silence says nothing
            self._ripple += np.log(power[:, 4 : 4 + RIPPLE_BINS]).sum(0)
            self._timbre += np.log(_in_bands(power, _TIMBRE_EDGES)).sum(0)
            self._frames += len(power)
        for power in self._short(self._to_print_rate(samples, last), last):
            bands = _in_bands(power, _PRINT_EDGES)
            total = bands.sum(1, keepdims=True)
            slopes = np.concatenate([self._slopes, np.diff(np.log(bands + 1e-5 * total + 1e-20))])
            rises = slopes[PRINT_LAG:] - slopes[:-PRINT_LAG] > 0.03  # a steady or empty band stays 0
            self._prints.append(np.packbits(rises, axis=1).view(np.uint32).ravel())
            self._powers.append(total[len(total) - len(rises) :, 0])
            loudest = (1 + bands.argmax(1)) * np.where(bands.max(1) > 0.3 * total[:, 0], 1, -1)
            self._bands.append(loudest[len(total) - len(rises) :])
            self._slopes = slopes[-PRINT_LAG:]

    def finish(self) -> Sketch:
        self.feed(np.zeros(0, np.float32), last=True)
        around = sliding_window_view(np.pad(self._ripple, RIPPLE_SMOOTHING // 2, "edge"), RIPPLE_SMOOTHING)
        ripple = self._ripple - around.mean(1)
        ripple = (40 * ripple / max(ripple.std(), 1e-9)).round().clip(-127, 127)
        timbre = (self._timbre - self._timbre.mean()) / max(self._frames, 1)
        powers = np.concatenate(self._powers)
        moments = np.zeros(len(powers), MOMENT)
        moments["band"] = np.concatenate(self._bands)
        moments["print"] = np.concatenate(self._prints) * (powers > PRINT_RANGE * powers.max(initial=0))
        return Sketch(ripple.astype(np.int8), timbre.astype(np.float16), moments)


def _in_bands(power: Samples, edges: NDArray[np.floating]) -> Samples:
    bins = edges.astype(int)
    return np.add.reduceat(power[:, : bins[-1]], bins[:-1], axis=1)
