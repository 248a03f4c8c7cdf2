"""Household-like sound, synthesised from a seed: 8 classes, 14 recordings of each, 3 takes of each.

A recording has its own voice (pitch and pace), room and noise. Its takes differ in timing and level.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from numpy.random import Generator
from numpy.typing import NDArray

import bench

SEED, RATE, RECORDINGS, TAKES = 0, 16_000, 14, 3
BACKGROUNDS = ("running_water", "vacuum")
TIME = np.arange(RATE) / RATE
HERTZ = np.fft.rfftfreq(RATE, 1 / RATE)

Wave = NDArray[np.float64]


def _unit(wave: Wave) -> Wave:
    return wave / float(wave.std())


def _filtered(wave: Wave, centre: float, octaves: float) -> Wave:
    gain = np.exp(-0.5 * (np.log2((HERTZ + 1) / centre) / octaves) ** 2)
    return _unit(np.fft.irfft(np.fft.rfft(wave) * gain))


def _noise(rng: Generator, centre: float, octaves: float) -> Wave:
    return _filtered(rng.standard_normal(RATE), centre, octaves)


def _tone(pitch: Wave | float, partials: tuple[float, ...]) -> Wave:
    pitch = np.broadcast_to(pitch, RATE)
    phase = 2 * np.pi * np.cumsum(pitch) / RATE
    return _unit(np.sum([np.sin(k * phase) / k * (k * pitch < RATE / 2) for k in partials], axis=0))


def _struck(start: float, ring: float) -> Wave:
    return np.exp(-np.abs(TIME - start) / ring) * (start <= TIME)


def _swell(start: float, length: float) -> Wave:
    arch: Wave = np.sqrt(np.abs(np.sin(np.pi * np.clip((TIME - start) / length, 0, 1))))
    return arch


def _starts(rng: Generator, step: float, most: int) -> Wave:
    first = rng.uniform(0.02, 0.3)
    starts: Wave = first + np.cumsum(np.r_[0, rng.uniform(0.8, 1.2, rng.integers(1, most)) * step])
    return starts


def _alarm(rng: Generator, pitch: float, pace: float) -> Wave:
    beeps = np.sin(2 * np.pi * (5 * pace * TIME + rng.random())) > 0
    return _tone(1500 * pitch, (1, 3)) * beeps * (_swell(rng.uniform(0, 0.25), 0.75) > 0.1)


def _cat(rng: Generator, pitch: float, pace: float) -> Wave:
    call = _swell(rng.uniform(0.02, 0.3), 0.5 / pace)
    return _filtered(_tone(450 * pitch * (1 + 0.3 * call**2), (1, 2, 3, 4, 5, 6)), 1400, 1.2) * call


def _dishes(rng: Generator, pitch: float, pace: float) -> Wave:
    clinks = [
        _tone(1900 * pitch * rng.uniform(0.85, 1.15), (1, 1.6, 2.3, 3.1)) * _struck(start, 0.05)
        for start in _starts(rng, 0.16 / pace, 4)
    ]
    return _unit(np.sum(clinks, axis=0))


def _dog(rng: Generator, pitch: float, pace: float) -> Wave:
    barks = np.sum([_swell(start, 0.15 / pace) for start in _starts(rng, 0.26 / pace, 3)], axis=0)
    voice = _tone(260 * pitch * (1 + 0.3 * barks), (1, 2, 3, 4, 5, 6)) + 1.5 * rng.standard_normal(RATE)
    return _unit(_filtered(voice, 750 * pitch, 1.0) * barks)


def _doorbell(rng: Generator, pitch: float, pace: float) -> Wave:
    start, partials = rng.uniform(0.02, 0.2), (1, 2.76, 5.4)
    ding = _tone(850 * pitch, partials) * _struck(start, 0.16)
    return ding + _tone(680 * pitch, partials) * _struck(start + 0.28 / pace, 0.16)


def _knock(rng: Generator, pitch: float, pace: float) -> Wave:
    blows = np.sum([_struck(start, 0.03) for start in _starts(rng, 0.18 / pace, 4)], axis=0)
    return _unit((_tone(190 * pitch, (1, 2.4)) + _noise(rng, 500 * pitch, 1.0)) * blows)


def _running_water(rng: Generator, pitch: float, pace: float) -> Wave:
    return _noise(rng, 2200 * pitch, 1.2) * (1 + 0.3 * _noise(rng, 14 * pace, 0.7))


def _vacuum(rng: Generator, pitch: float, pace: float) -> Wave:
    motor = _tone(330 * pitch * (1 + 0.01 * np.sin(2 * np.pi * (pace * TIME + rng.random()))), (1, 2, 3, 7))
    return _noise(rng, 1100 * pitch, 1.5) + 0.45 * motor


SOUNDS: dict[str, Callable[[Generator, float, float], Wave]] = {
    "alarm": _alarm,
    "cat": _cat,
    "dishes": _dishes,
    "dog": _dog,
    "doorbell": _doorbell,
    "knock": _knock,
    "running_water": _running_water,
    "vacuum": _vacuum,
}


def _takes(label: str, rng: Generator) -> list[Wave]:
    pitch, pace, hiss = 2 ** rng.uniform([-0.7, -0.5, 8], [0.7, 0.5, 12])
    room = rng.standard_normal(RATE) * _struck(0, rng.uniform(0.01, 0.06)) * 0.03
    room[0] = 1
    snr = rng.uniform(2, 18)
    takes = []
    for _ in range(TAKES):
        dry = SOUNDS[label](rng, pitch * rng.uniform(0.95, 1.05), pace)
        wet = np.fft.irfft(np.fft.rfft(dry, 2 * RATE) * np.fft.rfft(room, 2 * RATE))[:RATE]
        wave = _unit(wet) + _noise(rng, hiss, 2.0) * 10 ** (-snr / 20)
        takes.append(wave / np.abs(wave).max() * rng.uniform(0.2, 0.9))
    return takes


def fetch(folder: Path) -> None:
    rng = np.random.default_rng(SEED)
    for label in SOUNDS:
        for recording in range(RECORDINGS):
            for take, wave in enumerate(_takes(label, rng)):
                with bench.atomic(folder / label / f"{label}{recording:02d}-{take}.wav") as scratch:
                    soundfile.write(scratch, wave, RATE, "PCM_16")


def read(folder: Path) -> pd.DataFrame:
    paths = [path for path in bench.find_audio(folder) if path.parent.name in SOUNDS]
    if not paths:
        raise bench.InputError(f"{folder} holds no demo clips. Leave out --data-dir, and they are made.")
    return pd.DataFrame({"path": p, "label": p.parent.name, "group": p.stem.split("-")[0]} for p in paths)


DEMO = bench.Dataset(
    name="demo",
    card=bench.Card(
        title="Demo household sounds",
        source="synthesised by soundbench",
        licence="MIT",
        synthetic=True,
        notes=("The sounds are synthesised from a seed. Scores on them say little about real recordings.",),
    ),
    # A change to the sounds needs a new cache name, here and in demo_events.py.
    source=bench.Source(read, fetch, cache_name="demo-1"),
    split="8:2",
)
