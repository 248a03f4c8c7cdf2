"""How long a run would take, from a few updates."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice

import numpy as np

from bench.features.frames import Features, Windows
from bench.features.frozen import SHORTEST_SECONDS
from bench.training.fitter import Fitter
from bench.training.loop import Trainer
from bench.training.methods import Probe, Shelf
from bench.training.pace import Pace
from bench.training.replay import PLAIN_CALLS

FEW_CLIPS = 2
SLOW_BATCH_SECONDS = 1.0
SCORING_SHARE = 1 / 3  # of an update's work, since the backward pass does twice the forward's
SLOWEST_FLOPS = 4e10  # of a core on large matrices
ENCODED_SECONDS = 80  # of audio, to time a frozen encoder on


def pace_of(fitter: Fitter, allowance: float) -> Pace:
    """From a step or two, or from `allowance` seconds of them. It spoils the network."""
    split, lengths = fitter.objective.split, fitter.objective.frames.lengths
    if not isinstance(fitter, Trainer):
        fewer, more = sorted([len(split.train), fitter.network.encoder.width])
        return Pace(ending=(2 * more + 3 * fewer) * fewer**2 / SLOWEST_FLOPS + 1e-3 * len(lengths))
    sampler = fitter.sampler
    one_pass = list(islice(sampler.batches(np.random.default_rng(0)), sampler.batches_per_pass))
    fitter.network.train()
    per_frame, a_shape = (
        _careful(fitter, one_pass, allowance) if allowance else (_rough(fitter, one_pass[0]), 0)
    )
    scoring = _scoring(fitter, allowance / 4, per_frame) if allowance else SCORING_SHARE * per_frame
    validation = scoring * lengths[split.validation].sum()
    in_fp32 = 1 if fitter.device.precision == "fp32" else 2
    shapes = len({(len(windows.clips), windows.frames) for windows in one_pass})
    return Pace(
        update=per_frame * np.mean([_size(windows) for windows in one_pass]),
        updates=sampler.total_steps,
        updates_a_pass=sampler.batches_per_pass,
        validation=validation,
        validations=fitter.epochs,
        ending=in_fp32 * (validation + scoring * lengths[split.test].sum()) + a_shape * shapes,
    )


def encoding_seconds(probe: Probe, features: Sequence[Features], shelf: Shelf) -> float:
    """For the clips that the shelf lacks, from the time of a few."""
    held, heard = shelf.store.names(), probe.heard(features)
    lacking = np.flatnonzero([name not in held for name in shelf.names])
    seconds = np.maximum(heard.lengths[lacking] * heard.front_ends[0].frame_seconds, SHORTEST_SECONDS)
    count = 1 + int(np.searchsorted(seconds.cumsum(), ENCODED_SECONDS))
    few = lacking[:count].tolist()
    taken = _timed(lambda: [list(pieces) for _, pieces, _ in probe.frozen.rows(heard, few)])
    return float(taken * seconds.sum() / seconds[:count].sum()) if few else 0.0


def _rough(trainer: Trainer, batch: Windows) -> float:
    def per_frame(windows: Windows, warm_up: int = 1, timed: int = 1) -> float:
        _steps(trainer, [windows] * warm_up)
        return _steps(trainer, [windows] * timed) / (timed * _size(windows))

    if trainer.device.is_cuda:
        return per_frame(batch, PLAIN_CALLS + 1, 10)

    def first(count: int) -> Windows:
        return Windows(batch.clips[:count], batch.starts[:count], batch.frames)

    size, few, more = len(batch.clips), FEW_CLIPS, 3 * FEW_CLIPS
    for_few = per_frame(first(few)) * few
    if size <= more or for_few / few * _size(batch) < SLOW_BATCH_SECONDS:
        return per_frame(batch)
    # A whole batch would take a heavy model minutes. Much of a small one's time goes on the weights alone.
    for_more = per_frame(first(more)) * more
    a_clip = np.clip((for_more - for_few) / (more - few), 0.25 * for_more / more, for_more / more)
    return float(for_more + a_clip * (size - more)) / size


def _careful(trainer: Trainer, batches: list[Windows], allowance: float) -> tuple[float, float]:
    """Seconds a frame, and those that the first batch of each shape takes on top."""
    cold, met = [_steps(trainer, batches[:1])], batches[:1]
    while len(met) < len(batches) and sum(cold) < allowance / 3:
        met = batches[: len(met) + 1]
        cold.append(_steps(trainer, met[-1:]))
    _steps(trainer, met * PLAIN_CALLS * trainer.device.is_cuda)
    rounds = [_steps(trainer, met)]
    while sum(rounds) < allowance / 3:
        rounds.append(_steps(trainer, met))
    per_frame = float(np.median(rounds)) / sum(map(_size, met))
    set_up = [taken - per_frame * _size(windows) for taken, windows in zip(cold, met, strict=True)]
    return per_frame, max(0.0, float(np.mean(set_up[1:] or [0])))


def _scoring(trainer: Trainer, allowance: float, training: float) -> float:
    """Seconds a frame of validation: of all of it if that is quick, or else of some clips."""
    objective = trainer.objective
    clips, lengths = objective.split.validation, objective.frames.lengths
    work: Callable[[], object] = objective.validate
    if (count := np.searchsorted(lengths[clips].cumsum(), allowance / (2 * SCORING_SHARE * training))) < len(
        clips
    ):
        clips = clips[: max(2, int(count))]
        work = partial(trainer.network.scores, objective.frames, clips, objective.corpus.durations[clips])
    return min(_timed(work), _timed(work)) / int(lengths[clips].sum())


def _steps(trainer: Trainer, batches: list[Windows]) -> float:
    rng, started = np.random.default_rng(0), time.perf_counter()
    for windows in batches:
        trainer.step(windows, min(trainer.settled_step, trainer.sampler.total_steps - 1), rng, rate=1e-6)
    trainer.device.wait()
    return time.perf_counter() - started


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _size(windows: Windows) -> int:
    return len(windows.clips) * windows.frames
