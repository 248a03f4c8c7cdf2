"""Decoding one audio file to its end, to learn what it holds and whether it is whole."""

import hashlib
import stat
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench import limits
from bench.data.audio.decoding import Audio, Unreadable, open_audio
from bench.data.audio.files import Samples
from bench.data.audio.truncation import LARGEST_HEADER, length_problem
from bench.files import file_digest

LOUDEST = 2.0**32  # floats may hold unscaled 32-bit samples. Much more, and a power spectrum overflows
SPECTRUM_FRAME = 256
# After the digest of a file that earlier versions read as other samples, so that it is not taken for those.
REREAD = "r"


class AudioFacts(NamedTuple):
    digest: str = ""  # of the bytes
    sound: str = ""  # of the rate and the mono samples: the same for a lossless or retagged copy
    seconds: float = 0.0
    rate: int = 0
    channels: int = 0
    peak: float = 0.0
    lowest: float = 0.0  # hertz, with a tenth of its power below; 0 for all but shrill sounds
    highest: float = 0.0  # and with a twentieth above
    problem: str = ""


# From a file's digest and sample rate, to what hears each block of it.
Listen = Callable[[str, int], Callable[[Samples], None]]


def check_file(path: Path, listen: Listen | None = None) -> AudioFacts:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            return AudioFacts(problem="unreadable (not a file)")
        digest = cache(lambda: file_digest(path))  # never of a file that is refused for its length
        hear = (lambda rate: listen(digest(), rate)) if listen else None
        result = _open_and_decode(path, hear) if path.stat().st_size else AudioFacts(problem="empty")
        if result.seconds > limits.AUDIO_SECONDS:
            return result._replace(problem=f"longer than the limit of {limits.AUDIO_SECONDS / 3600:g} hours")
        return result._replace(digest=digest() + result.digest)
    except (FileNotFoundError, NotADirectoryError):
        return AudioFacts(problem="missing")
    except OSError as error:
        return AudioFacts(problem=f"unreadable ({error.strerror})")


_AtRate = Callable[[int], Callable[[Samples], None]] | None


def _open_and_decode(path: Path, listen: _AtRate) -> AudioFacts:
    header = None
    try:
        with open_audio(path) as audio:
            header = AudioFacts(rate=audio.rate, channels=audio.channels)
            if (audio.stated_frames or 0) > limits.AUDIO_SECONDS * audio.rate:
                return header._replace(seconds=(audio.stated_frames or 0) / audio.rate)
            frames, found = _decode(audio, header, listen)
            problem = _problem(path, audio, frames, found.peak)
            return header._replace(seconds=found.seconds, problem=problem) if problem else found
    except Unreadable as error:
        if header is None:
            return AudioFacts(problem=f"unreadable ({error})")
        return header._replace(problem="truncated or damaged")


def _problem(path: Path, audio: Audio, frames: int, peak: float) -> str:
    if not np.isfinite(peak):
        return "holds NaN or infinite samples"
    if peak > LOUDEST:
        return f"holds samples as large as {peak:.0e}, where full scale is 1"
    if (problem := length_problem(path, audio, frames)) or frames:
        return problem
    if path.stat().st_size > LARGEST_HEADER:  # a recorder that stopped before it wrote the size
        return "unreadable (its header says it has no samples; save it again)"
    return "empty"


def _decode(audio: Audio, header: AudioFacts, listen: _AtRate) -> tuple[int, AudioFacts]:
    sound, spectrum = hashlib.sha256(f"{audio.rate}:".encode()), np.zeros(SPECTRUM_FRAME // 2 + 1)
    frames, peak, hear = 0, 0.0, listen(audio.rate) if listen else None
    with np.errstate(invalid="ignore", over="ignore"):
        for block in audio.mono():
            sound.update((block + np.float32(0)).tobytes())  # the sum turns -0.0 into 0.0
            frames += len(block)
            peak = float(np.maximum(peak, np.abs(block).max()))
            if hear and peak <= LOUDEST:
                hear(block)
                spectrum += _power_by_frequency(block, audio.rate)
            if frames > limits.AUDIO_SECONDS * audio.rate:
                break
    edges = (
        spectrum.cumsum().searchsorted(np.array([0.1, 0.95]) * spectrum.sum()) * audio.rate / SPECTRUM_FRAME
    )
    return frames, header._replace(
        digest=REREAD * (not audio.is_plain),
        sound=sound.hexdigest()[:16],
        seconds=frames / audio.rate,
        peak=peak,
        lowest=float(edges[0]),
        highest=float(edges[1]),
    )


def _power_by_frequency(block: Samples, rate: int) -> Samples:
    """A block whose slopes show it to be mostly under 5 kHz counts as 0 Hz, which spares its transform."""
    block = block[: len(block) // SPECTRUM_FRAME * SPECTRUM_FRAME] - block.mean()
    power, spectrum = np.square(block).sum(), np.zeros(SPECTRUM_FRAME // 2 + 1, np.float32)
    if rate <= 16_000 or np.square(np.diff(block)).sum() <= power * (2 * np.sin(np.pi * 5000 / rate)) ** 2:
        spectrum[0] = power
        return spectrum
    spectrum += (
        np.abs(np.fft.rfft(block.reshape(-1, SPECTRUM_FRAME) * np.hanning(SPECTRUM_FRAME))) ** 2
    ).sum(0)
    return np.asarray(spectrum * power / spectrum.sum().clip(1e-30), np.float32)
