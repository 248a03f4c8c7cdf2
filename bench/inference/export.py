"""A run's model as one ONNX file, checked against `predict` before it is kept."""

import json
import time
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import torch

from bench.data.audio.decoding import first_seconds
from bench.data.audio.files import Samples
from bench.errors import InputError, RunError
from bench.features.frames import Features
from bench.files import atomic
from bench.inference.predictor import Predictor
from bench.inference.whole_model import WholeModel

TOLERANCE = 1e-3
LONGEST_SECONDS = 12.0  # of a clip in the check; past the longest window, so that several are joined
TIMED_PASSES = 5
PLUGIN_REQUIREMENTS = (
    "A plugin's layers must take sizes from `.shape`, without `len` or `int`, and must not branch on sizes "
    "or tensor values."
)


class Exported(NamedTuple):
    bytes: int
    latency_seconds: float  # on one thread
    clip_seconds: float
    difference: float  # the largest from `predict`, in any score
    real_clips: int  # that it was checked on


def export(predictor: Predictor, out: Path, clips: Sequence[Path]) -> Exported:
    """Without `clips`, the check is on made-up sound."""
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise InputError(
            "Export needs onnx, onnxruntime and onnxscript: install soundbench with its `onnx` extra."
        )
    import onnxruntime

    rates = {end.rate for end in predictor.method.front_ends}
    if len(rates) > 1:
        raise InputError(
            "This model's front ends have different sample rates, and an exported file takes one."
        )
    rate, options = rates.pop(), onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    sounds = [first_seconds(path, LONGEST_SECONDS, rate) for path in clips] or [_made_up(rate)]
    try:
        content = _graph(predictor, rate)
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        worst = max(_difference(session, predictor, batch, rate) for batch in _batches(sounds, rate))
    except Exception as error:  # the exporter's and the runtime's are of many kinds
        raise RunError(
            f"{predictor.record.spec.model.name} could not be exported, so nothing was written: "
            f"{_describe_error(error)}. {PLUGIN_REQUIREMENTS}"
        ) from error
    if not worst <= TOLERANCE:
        raise RunError(
            f"The exported scores differ from those of predict by {worst:.2g}, so nothing was written. "
            f"{PLUGIN_REQUIREMENTS}"
        )
    cost = predictor.record.result.cost
    seconds = cost.clip_seconds if cost else 1.0
    latency = _latency(session, np.resize(sounds[0], (1, max(1, round(seconds * rate)))))
    with atomic(out) as scratch:
        scratch.write_bytes(content)
    return Exported(len(content), latency, seconds, worst, len(clips))


def _describe_error(error: BaseException) -> str:
    """Return the first line of the cause. The ONNX exporter wraps it in generic advice with color codes."""
    while isinstance(error, torch.onnx.OnnxExporterError) and error.__cause__:
        error = error.__cause__
    return (str(error).strip().splitlines() or [repr(error)])[0][:300].rstrip(". ")


def _graph(predictor: Predictor, rate: int) -> bytes:
    import onnx

    from bench.inference.onnx_graph import build_graph

    example = torch.from_numpy(np.stack([_made_up(rate)] * 2))
    check_inputs = [torch.zeros(1, round(seconds * rate)) for seconds in (0.25, LONGEST_SECONDS)]
    model, record = build_graph(WholeModel(predictor).eval(), example, check_inputs), predictor.record
    decoding = predictor.decoding._replace(
        thresholds=predictor.decoding.thresholds or (0.0,) * len(predictor.classes)
    )
    stated = {
        "sample_rate": rate,
        "classes": predictor.classes,
        **predictor.task.exported(decoding, predictor.method.recipe),
    }
    texts = {"task": record.spec.task, "run": record.id, "model": record.spec.model.name}
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in stated.items()} | texts)
    return bytes(model.SerializeToString())


def _batches(sounds: Sequence[Samples], rate: int) -> Iterator[Samples]:
    """Each clip; two in a batch, padded with silence; a very short one; and a long one."""
    yield from (sound[None] for sound in sounds)
    pair = [sounds[0][: 3 * rate], sounds[-1][: 2 * rate]]
    yield np.stack(
        [
            np.pad(sound, (number * rate // 2, 4 * rate - len(sound) - number * rate // 2))
            for number, sound in enumerate(pair)
        ]
    )
    yield sounds[0][None, : rate // 4]
    yield np.resize(np.concatenate(sounds), (1, round(LONGEST_SECONDS * rate) + 77))


def _difference(session: Any, predictor: Predictor, batch: Samples, rate: int) -> float:
    method = predictor.method
    features = [
        Features(end, [end.compute_features(torch.from_numpy(row)).float().numpy() for row in batch])
        for end in method.front_ends
    ]
    expected = predictor.network.scores(
        method.frames(features), np.arange(len(batch)), np.full(len(batch), batch.shape[1] / rate)
    )
    (found,) = session.run(["scores"], {"audio": batch})
    return float(np.abs(found - expected).max()) if found.shape == np.shape(expected) else np.inf


def _latency(session: Any, audio: Samples) -> float:
    times = []
    for _ in range(1 + TIMED_PASSES):
        started = time.perf_counter()
        session.run(["scores"], {"audio": audio})
        times.append(time.perf_counter() - started)
    return median(times[1:])


def _made_up(rate: int) -> Samples:
    time = np.arange(2 * rate + 123) / rate
    chirps = np.sin(900 * np.pi * time**2) * (time % 0.7 < 0.4)
    return np.asarray(0.3 * chirps + 0.02 * np.random.default_rng(0).standard_normal(len(time)), np.float32)
