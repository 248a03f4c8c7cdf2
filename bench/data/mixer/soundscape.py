"""One mixture: a background, with events placed on it at known times and levels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from bench.console import note
from bench.data.audio.decoding import Unreadable, open_audio
from bench.data.audio.files import Resampler, Samples
from bench.data.mixer.audible import PAUSE_FRAMES, Mask, Sound, analyse, runs
from bench.data.mixer.pools import Pool
from bench.data.mixer.settings import FRAMES_A_SECOND, MixSettings
from bench.errors import InputError

# These two bound the memory, whatever the size of the source set.
SOURCE_SECONDS = 30
CACHED_CLIPS = 128
BACKGROUND_DB = (-45.0, -35.0)
PEAK = 0.98


@dataclass(frozen=True)
class Mixture:
    samples: Samples
    background: dict[str, str] | None
    events: list[dict[str, Any]]


class Composer:
    """Makes mixtures from one pool's clips, taking classes and clips in shuffled turns."""

    def __init__(self, pool: Pool, settings: MixSettings, rng: np.random.Generator) -> None:
        self._pool, self._settings, self._rng = pool, settings, rng
        self._frames = round(settings.seconds * FRAMES_A_SECOND)
        self._sound = lru_cache(CACHED_CLIPS)(lambda path: _read(path, settings.rate))
        self._clips = {
            str(label): list(zip(rows["path"], rows["filename"], strict=True))
            for label, rows in pool.clips.groupby("label")
        }
        self._next_clip = {label: self._in_turns(clips) for label, clips in self._clips.items()}
        backgrounds = [label for label in self._clips if label in settings.backgrounds]
        events = [label for label in self._clips if label not in backgrounds]
        if not events or (settings.backgrounds and not backgrounds):
            raise InputError(
                f"Fold {pool.fold} has no {'background' if events else 'event'} recording, and folds "
                "may not share one. Choose more classes, or fewer folds."
            )
        self._next_background, self._next_event = self._in_turns(backgrounds), self._in_turns(events)
        self._lanes = min(settings.max_overlap, len(events))

    def compose(self) -> Mixture:
        settings, rng = self._settings, self._rng
        samples, background = self._background()
        canvas = samples.reshape(self._frames, -1)
        count = int(rng.integers(settings.min_events, settings.max_events + 1))
        sounding = np.zeros(self._frames, int)
        taken: dict[str, Mask] = {}
        events = []
        for _ in range(count):
            label = next(self._next_event)
            # Events of one class keep a pause between them, or a listener would hear one.
            own = taken.setdefault(label, np.zeros(self._frames, bool))
            gaps = runs((sounding < settings.max_overlap) & ~own)
            if not len(gaps):
                continue
            # An equal share of the room, so that a long sound leaves some for the rest.
            room = min(
                int(np.diff(gaps).max()),
                max(PAUSE_FRAMES, self._frames * self._lanes // count - PAUSE_FRAMES),
            )
            name, sound = self._draw(label)
            start, end = self._excerpt(sound, room)
            onset = int(rng.choice(np.concatenate([np.arange(a, b - (end - start) + 1) for a, b in gaps])))
            offset = onset + end - start
            snr = rng.uniform(settings.min_snr, settings.max_snr)
            canvas[onset:offset] += _event(sound, start, end) * 10 ** (snr / 20)
            sounding[onset:offset] += 1
            own[max(0, onset - PAUSE_FRAMES) : offset + PAUSE_FRAMES] = True
            events.append(
                {
                    "label": label,
                    "onset": onset / FRAMES_A_SECOND,
                    "offset": offset / FRAMES_A_SECOND,
                    "snr": round(snr, 2),
                    "clip": name,
                    "clip_onset": start / FRAMES_A_SECOND,
                }
            )
        samples *= min(10 ** (rng.uniform(*BACKGROUND_DB) / 20), PEAK / np.abs(samples).max())
        return Mixture(samples, background, sorted(events, key=lambda event: event["onset"]))

    def _background(self) -> tuple[Samples, dict[str, str] | None]:
        """A bed of sound whose RMS is 1, and where it came from."""
        rate = self._settings.rate
        length = self._frames * (rate // FRAMES_A_SECOND)
        if self._settings.backgrounds:
            label = next(self._next_background)
            name, sound = self._draw(label)
            loop = _looped(sound.without_silence(), rate // 20)
            bed = np.resize(np.roll(loop, self._rng.integers(len(loop))), length)
            origin = {"label": label, "clip": name}
        else:
            pink = np.maximum(np.fft.rfftfreq(length, 1 / rate), 50) ** -0.5
            spectrum = np.fft.rfft(self._rng.standard_normal(length)) * pink
            bed = np.fft.irfft(spectrum, length).astype(np.float32)
            origin = None
        return (bed / np.sqrt(np.mean(bed**2))).astype(np.float32), origin

    def _draw(self, label: str) -> tuple[str, Sound]:
        # Two turns' worth, since a draw may start in the middle of one.
        for _ in range(2 * len(self._clips[label])):
            path, name = next(self._next_clip[label])
            if len((sound := self._sound(path)).stretches):
                return name, sound
        raise InputError(f"Every clip of '{label}' in {self._pool.name} is silent, such as {path}.")

    def _excerpt(self, sound: Sound, room: int) -> tuple[int, int]:
        """A stretch of at most `room` frames, which starts and ends on a heard one."""
        lengths = np.diff(sound.stretches).ravel()
        start, end = self._rng.choice(sound.stretches, p=lengths / lengths.sum())
        heard = start + np.flatnonzero(sound.heard[start:end])
        start = self._rng.choice(heard[heard <= max(start, end - room)])
        return int(start), int(heard[heard < start + room][-1]) + 1

    def _in_turns(self, items: Sequence[Any]) -> Iterator[Any]:
        while items:
            for index in self._rng.permutation(len(items)).tolist():
                yield items[index]


def _read(path: Path, rate: int) -> Sound:
    try:
        with open_audio(path) as audio:
            most = SOURCE_SECONDS * audio.rate
            block = np.zeros(0, np.float32)
            for more in audio.mono():
                if len(block := np.concatenate([block, more])) >= most:
                    break
            samples = Resampler(audio.rate, rate)(np.nan_to_num(block[:most]), last=True)
    except (Unreadable, OSError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    sound = analyse(samples, rate)
    if not len(sound.stretches):
        note(f"{path} is silent, and is left out of the mixtures.")
    return sound


def _event(sound: Sound, start: int, end: int) -> Samples:
    """These frames, with an RMS of 1 over the heard ones, and ends faded against clicks."""
    frames: Samples = sound.frames[start:end].copy()
    ramp = np.linspace(0, 1, frames.shape[1] // 5 + 2)[1:-1]
    frames[0, : len(ramp)] *= ramp
    frames[-1, -len(ramp) :] *= ramp[::-1]
    frames /= np.sqrt(np.mean(frames[sound.heard[start:end]] ** 2))
    return frames


def _looped(samples: Samples, fade: int) -> Samples:
    """The samples with their end faded into their start, so that they repeat without a seam."""
    fade = min(fade, len(samples) // 4)
    turn = np.linspace(0, np.pi / 2, fade)
    loop = samples[:-fade].copy()
    loop[:fade] = samples[:fade] * np.sin(turn) + samples[-fade:] * np.cos(turn)
    return loop
