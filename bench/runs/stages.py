"""The stages of one run, which `pipeline.execute` takes in order."""

import platform
import time
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import save

from bench.devices.device import Device
from bench.errors import RunError
from bench.features.cache import cached, clip_names
from bench.features.extraction import Extraction
from bench.features.frames import Features, Frames, frames_in
from bench.features.frozen import VERSION, WINDOW_SECONDS
from bench.features.identity import as_stored, cache_key, fingerprint, front_ends_of
from bench.files import atomic, digest, write_if_changed, write_text
from bench.inference.cost import latency, multiply_adds
from bench.memo import remembered
from bench.metrics import Events, Scoring
from bench.plugins.model import Model
from bench.plugins.recipe import Recipe
from bench.plugins.registry import Registry
from bench.records.record import VALIDATION_FILE, WEIGHTS_FILE, Cost, Outcome, StoredEvidence
from bench.records.weights import FROZEN, LOCAL, WEIGHTS_FROM, fetch_weights
from bench.records.workspace import Stored
from bench.runs.exposure import header
from bench.runs.job import Job, Message, Send
from bench.tasks import TASKS
from bench.tasks.network import Network
from bench.training.estimate import encoding_seconds, pace_of
from bench.training.fitter import Fitter, Point
from bench.training.loop import Trainer
from bench.training.methods import METHODS, Probe, Shelf, loading
from bench.training.sampling import Sampler

PACKAGES = ("soundbench", "torch", "torchaudio", "timm", "transformers", "numpy", "soundfile", "av", "soxr")
LONGEST_TIMED_CLIP = 10.0
COSTS_SECONDS = 0.5  # roughly, to measure and store a run


class Stages:
    def __init__(self, job: Job, device: Device | str) -> None:
        self._started = time.perf_counter()
        self.job, self.spec, self.registry = job, job.spec, Registry(job.plugins)
        spec, self.task, self.recipe = job.spec, TASKS[job.spec.task], Recipe.parse(job.spec.recipe)
        model: Model = self.registry.restore_model(spec.model.name, spec.model.options)
        # Timing needs no weights, which may not have been downloaded yet.
        wanted = job.timing is None or model.from_checkpoint
        weights = fetch_weights(spec, model, job.weights) if wanted else None
        self.model = model.with_checkpoint(weights) if weights else model
        self.front_ends = front_ends_of(self.model, self.recipe)
        # A result is stored under its spec, so this machine must hold just what the spec names.
        if (
            self.registry.get("model", spec.model.name).version != spec.model.version
            or as_stored(self.front_ends) != spec.front_ends
            or (spec.regime and self.registry.get("regime", spec.regime.name).version != spec.regime.version)
        ):
            raise RunError("The plugin that the worker sees is not the one that the run was planned with.")
        self.regime: Any = spec.regime and self.registry.build(
            "regime", spec.regime.name, spec.regime.options
        )
        self.device = Device.open(device, self.recipe.precision) if isinstance(device, str) else device
        self.device.release()
        kind, load = self.task.objective().network_type, loading(self.model, weights)
        self.method = METHODS[spec.method](
            self.model, kind, self.recipe, self.front_ends, self.device, load, spec.seed
        )

    def training_labels(self) -> Events:
        job = self.job
        return self.task.training_labels(job.corpus, job.split, self.regime, self.spec.seed, self.recipe)

    def features(self) -> list[Features]:
        return Extraction(self.front_ends).features(self.job.corpus.paths, clip_names(self.job.corpus))

    def frames(self, features: Sequence[Features], send: Send) -> Frames:
        """The features, or what a frozen encoder makes of them."""
        return self.method.frames(features, self._shelf(send))

    def fitter(self, labels: Events, frames: Frames) -> Fitter:
        job, recipe = self.job, self.recipe
        # No window is longer than the longest training clip: the network has learnt nothing about more.
        longest = int(frames.lengths[job.split.train].max())
        crop = min(longest, frames_in(recipe.crop_seconds, frames.front_ends[0]))
        window = max(crop, min(longest, frames_in(recipe.score_seconds or 0, frames.front_ends[0])))
        network = self.method.network(len(job.corpus.classes), window)
        crop, window, tune = min(crop, network.window), network.window, self.spec.protocol == "strict"
        kind, scoring = self.task.objective(), Scoring(**self.spec.scoring)
        objective = kind(network, job.corpus, job.split, labels, frames, self.regime, tune, scoring)
        if closed_form := self.method.closed_form(
            objective, job.source.record.curves[-1] if job.source else None
        ):
            return closed_form
        whole = self.task.whole_clips(job.corpus, self.regime)
        items, balance = objective.items(crop, whole)
        least, most = network.encoder.min_frames, window if whole[job.split.train].any() else crop
        sampler = Sampler(recipe, items, balance, frames.lengths, least, most, whole)
        schedule = self.registry.get("schedule", recipe.schedule).value
        return Trainer(objective, sampler, schedule, recipe.select_by or self.task.selector, self.spec.seed)

    def estimate(self, labels: Events, features: Sequence[Features], send: Send) -> Message:
        """How long the run would take. A probe's head is timed on blank rows."""
        set_up, encoding, method = time.perf_counter() - self._started, 0.0, self.method
        if isinstance(method, Probe) and (shelf := self._shelf(send)):
            encoding = encoding_seconds(method, features, shelf)
            frames = Frames([method.frozen.blank(features[0])], self.device, Recipe())
        else:
            frames = method.frames(features)
        pace = pace_of(self.fitter(labels, frames), self.job.timing or 0)
        ending = pace.ending + min(set_up, 1.0) + COSTS_SECONDS + self.task.scoring_seconds(self.job.corpus)
        return Message(pace=pace.model_copy(update={"encoding": encoding, "ending": ending}))

    def fit(self, fitter: Fitter, checkpoint: Path, send: Send) -> None:
        sent = 0

        def report(done: float, curves: list[Point]) -> None:
            nonlocal sent
            send(Message(done=done, curves=tuple(curves) if len(curves) > sent else None))
            sent = len(curves)

        fitter.fit(checkpoint, report)

    def test_and_store(self, fitter: Fitter, folder: Path) -> Message:
        history, network, clips = fitter.history, fitter.network, self.job.corpus.clips
        self._store_weights(fitter, folder / WEIGHTS_FILE)
        frozen = self.method.frozen.parameters() if self.method.frozen else ()
        parameters = sum(parameter.numel() for parameter in (*network.parameters(), *frozen))
        network.eval().encoder.prepare_for_scoring()
        network.device = self.device.in_fp32()  # so that a score is that of `predict` and of an export
        evaluation = fitter.objective.test()
        StoredEvidence.of(clips.iloc[self.job.split.test], evaluation.evidence).write(folder)
        if evaluation.validation is not None:
            StoredEvidence.of(clips.iloc[self.job.split.validation], evaluation.validation).write(
                folder, VALIDATION_FILE
            )
        for name, text in evaluation.files.items():
            write_text(folder / name, text)
        outcome = Outcome(
            metrics=evaluation.evidence.metrics(),
            validation=history.best_validation
            | (evaluation.validation.metrics() if evaluation.validation else {}),
            best_epoch=history.best_epoch,
            **evaluation.decoding._asdict(),
            window_frames=network.window,
            fingerprints=tuple(map(fingerprint, self.front_ends)),
            cost=self._cost(fitter, parameters),
            versions=_versions(),
        )
        return Message(done=1.0, curves=tuple(history.curves), outcome=outcome)

    def store_untested(self, fitter: Fitter, folder: Path, source: Stored) -> Message:
        """With the source's scores, thresholds and cost of prediction."""
        self._store_weights(fitter, folder / WEIGHTS_FILE)
        if (source.folder / VALIDATION_FILE).exists():
            write_if_changed(folder / VALIDATION_FILE, (source.folder / VALIDATION_FILE).read_bytes())
        before, history = source.record.result, fitter.history
        spent = {
            "training_seconds": history.seconds,
            "hardware": self.device.describe(),
            "export_bytes": None,
        }
        own = {
            "best_epoch": history.best_epoch,
            "window_frames": fitter.network.window,
            "versions": _versions(),
        }
        outcome = before.model_copy(
            update=own | {"cost": before.cost and before.cost.model_copy(update=spent)}
        )
        return Message(done=1.0, curves=tuple(history.curves), outcome=outcome)

    def _shelf(self, send: Send) -> Shelf | None:
        method, spec = self.method, self.spec
        if not isinstance(method, Probe):
            return None
        encoder = [spec.model.model_dump(), spec.weights.source, spec.weights.content]
        heard = [list(map(cache_key, self.front_ends)), self.recipe.trim_db, self.recipe.pad_seconds]
        rows = [
            VERSION,
            method.frozen.title,
            method.frozen.output.model_dump(),
            method.frozen_device.precision,
        ]
        store = cached(digest([encoder, heard, rows]), f"{spec.model.name}, frozen: {method.frozen.title}")
        names = clip_names(self.job.corpus)
        return Shelf(store, names, lambda share: send(Message(encoded=share)), self.job.cores)

    def _store_weights(self, fitter: Fitter, path: Path) -> None:
        """Public weights that stayed frozen are left out, and fetched again to predict."""
        tensors, job = dict(fitter.history.best_weights), self.job
        stated = header(job.corpus, job.split, job.weights)
        if self.method.frozen and self.spec.weights.kind == LOCAL and not self.model.from_checkpoint:
            # A new copy, as the one in use has its batch norms folded.
            encoder = self.model.encoder(frames_in(WINDOW_SECONDS, self.front_ends[0]))
            self.method.load(encoder)
            tensors |= encoder.state_dict(prefix=FROZEN)
        elif job.weights and (self.method.frozen or self.model.from_checkpoint):
            stated[WEIGHTS_FROM] = str(job.weights)
        with atomic(path) as scratch:  # `save_file` would make a file that its owner alone can read
            scratch.write_bytes(
                save({key: value.contiguous().cpu() for key, value in tensors.items()}, stated)
            )

    def _cost(self, fitter: Fitter, parameters: int) -> Cost:
        split, network = self.job.split, fitter.network
        typical = float(np.median(self.job.corpus.durations[split.test]))
        seconds, encoding = (
            round(min(typical, LONGEST_TIMED_CLIP), 2),
            fitter.objective.frames.encoding_seconds,
        )
        encoded = (
            0.0 if encoding is None else float(encoding[np.union1d(split.train, split.validation)].sum())
        )
        return Cost(
            parameters=parameters,
            multiply_adds=self._multiply_adds(network, seconds),
            latency_seconds=latency(self.method, network, seconds),
            latency_hardware=self.device.describe(self.job.per_gpu, threads=1),
            clip_seconds=seconds,
            training_seconds=fitter.history.seconds + encoded,
            peak_memory_bytes=fitter.history.peak_memory,
            hardware=self.device.describe(self.job.per_gpu),
            precision=self.device.precision,
        )

    def _multiply_adds(self, network: Network, seconds: float) -> int | None:
        """Remembered, since torch's counter takes most of a second to import."""
        spec = self.spec.model_dump(mode="json", include={"model", "method", "task", "front_ends", "weights"})
        shape = [self.recipe.pooling, self.recipe.pad_seconds, self.recipe.event_seconds, network.window]
        about = [spec, shape, network.classes, seconds, version("soundbench"), VERSION]
        found = remembered("multiply-adds", about, lambda: str(multiply_adds(self.method, network, seconds)))
        return int(found) if found.isdigit() else None


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}
