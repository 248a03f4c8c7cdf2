"""Which parts of a clip can be heard, so that the mixer's labels cover sound and not silence."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bench.data.audio.files import Samples
from bench.data.mixer.settings import FRAMES_A_SECOND

RUMBLE_HERTZ = 60
SILENT_DB = -90.0
RANGE_DB = 25.0  # how far under its peak a sound is followed
STEADY_DB = 9.0  # a clip whose peak is this near its floor is one steady sound
FAINT_DB = 15.0  # a stretch that peaks this far under the clip is taken for something else
PAUSE_FRAMES = 25  # a longer pause ends an event
SLIVER_FRAMES = 15
TICK_FRAMES = 20
TICK_PAUSE_FRAMES = 125

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Sound:
    frames: Samples  # (frames, samples in a frame)
    decibels: Samples  # (frames,)
    heard: Mask  # (frames,)
    stretches: NDArray[np.intp]  # (events, 2): the first frame, and the one past the last

    def without_silence(self) -> Samples:
        """The samples, less the digital silence that pads many clips."""
        typical = float(np.median(self.decibels[self.decibels > SILENT_DB]))
        return self.frames[self.decibels > max(SILENT_DB, typical - 30)].ravel()


def analyse(samples: Samples, rate: int) -> Sound:
    """Cut a clip into its audible stretches. A silent one has none."""
    from scipy import signal

    if len(samples):
        # Rumble and offsets are not heard, yet can hold most of a clip's energy and so set its level.
        high_pass = signal.butter(4, RUMBLE_HERTZ, "highpass", fs=rate, output="sos")
        samples = signal.sosfilt(high_pass, samples - samples[0]).astype(np.float32)
    size = rate // FRAMES_A_SECOND
    frames = np.pad(samples, (0, -len(samples) % size)).reshape(-1, size)
    decibels = 10 * np.log10(np.mean(frames**2, axis=1) + 1e-12)
    live = decibels > SILENT_DB
    if not live.any():
        return Sound(frames, decibels, live, np.zeros((0, 2), np.intp))
    peak, floor = decibels.max(), np.percentile(decibels[live], 10)
    above_floor = floor + STEADY_DB * 2 / 3 if peak - floor > STEADY_DB else SILENT_DB
    heard = live & (decibels > max(peak - RANGE_DB, above_floor))
    bursts = _loud(_joined(runs(heard), 5), decibels)
    if _is_ticking(bursts):
        stretches = _joined(bursts, TICK_PAUSE_FRAMES)
    else:
        stretches = _loud(_joined(runs(heard), PAUSE_FRAMES), decibels)
    # Nobody could name the class from a sliver, so one is kept only where the clip has no more.
    lengths = np.diff(stretches).ravel()
    return Sound(frames, decibels, heard, stretches[lengths >= min(SLIVER_FRAMES, int(lengths.max()))])


def runs(mask: Mask) -> NDArray[np.intp]:
    """The start and end of each run of true values, as (runs, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _joined(spans: NDArray[np.intp], pause: int) -> NDArray[np.intp]:
    apart = spans[1:, 0] - spans[:-1, 1] > pause
    return np.column_stack([spans[np.r_[True, apart], 0], spans[np.r_[apart, True], 1]])


def _loud(spans: NDArray[np.intp], decibels: Samples) -> NDArray[np.intp]:
    peaks = np.array([decibels[start:end].max() for start, end in spans])
    loud: NDArray[np.intp] = spans[peaks >= peaks.max() - FAINT_DB]
    return loud


def _is_ticking(bursts: NDArray[np.intp]) -> bool:
    """Short bursts at an even pace, which a listener hears as one sound."""
    if len(bursts) < 4 or np.median(bursts[:, 1] - bursts[:, 0]) > TICK_FRAMES:
        return False
    steps = np.diff(bursts[:, 0])
    return bool(np.mean(np.abs(steps / np.median(steps) - 1) < 0.2) >= 0.7)
