"""The training loop, for every model and task."""

import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from bench.console import note
from bench.errors import RunError
from bench.features.frames import Windows
from bench.files import atomic
from bench.plugins.recipe import Recipe
from bench.tasks import METRICS
from bench.tasks.objective import Objective
from bench.training.augmentation import augment
from bench.training.fitter import Fitter, History, Point, Report
from bench.training.optimiser import Optimiser
from bench.training.replay import Replay
from bench.training.sampling import Sampler
from bench.training.schedules import Schedule

# A checkpoint is saved once its size over this has passed in seconds, which keeps its cost to a few percent.
CHECKPOINT_BYTES_PER_SECOND = 20e6


def _update(
    objective: Objective[Any],
    optimiser: Optimiser,
    targets: Tensor,
    *features: Tensor,
    at_peak: Callable[[], None] | None = None,
) -> Tensor:
    """The part of a step that a graph can replay. Returns the loss."""
    with objective.network.device.autocast():
        output = objective.network.in_pieces(*features)
    loss = objective.loss(output, targets)
    if at_peak:
        at_peak()
    optimiser.descend(loss)
    return loss.detach()


class Trainer(Fitter):
    def __init__(
        self, objective: Objective[Any], sampler: Sampler, schedule: Schedule, select_by: str, seed: int
    ) -> None:
        super().__init__(objective)
        self.sampler, self.seed = sampler, seed
        self._schedule: Schedule = schedule
        self._select_by = select_by
        self.recipe: Recipe = self.network.recipe
        self.optimiser = Optimiser(self.network)
        self.epochs = -(-sampler.total_steps // sampler.steps_per_epoch)
        self._device_kind = f"{self.device.where.type} {self.device.precision}"
        norms = (module for module in self.network.modules() if isinstance(module, _BatchNorm))
        self._momenta = {norm: norm.momentum for norm in norms if norm.momentum}
        self.settled_step = round(1 / min(self._momenta.values(), default=0.5))
        self._update = partial(_update, objective, self.optimiser)
        replayable = self.device.is_cuda and self.network.encoder.replayable
        self.replay = Replay(self._update, self.device.where) if replayable else None

    def fit(self, checkpoint: Path, report: Report) -> History:
        self._resume(checkpoint)
        history = self.history
        interval = 4 * sum(p.nbytes for p in self.network.parameters()) / CHECKPOINT_BYTES_PER_SECOND
        saved = history.seconds
        while not self._is_over():
            started = time.perf_counter()
            point = self._epoch(len(history.curves), report)
            if len(self.objective.split.validation):
                point |= {f"val_{name}": value for name, value in self.objective.validate().items()}
            self._record(point)
            history.seconds += time.perf_counter() - started
            if history.seconds - saved >= interval and not self._is_over():
                self._save(checkpoint)
                saved = history.seconds
            report(len(history.curves) / self.epochs, history.curves)
        self.network.load_state_dict(history.best_weights)
        return history

    def step(
        self, windows: Windows, step: int, rng: np.random.Generator, rate: float | None = None
    ) -> Tensor:
        """One update. It waits for the GPU only to record a graph."""
        # At first, running statistics are a plain mean: their initial values would spoil short runs.
        for norm, momentum in self._momenta.items():
            norm.momentum = max(momentum, 1 / (step + 1))
        frames = self.objective.frames
        features, targets = frames.gather(windows), self.objective.targets(windows)
        features, targets = augment(features, targets, frames.front_ends, self.recipe, rng, self.device)
        self.optimiser.set_rate(rate or self._rate(step))
        if self.replay and step >= self.settled_step:  # a graph keeps the momenta that it was recorded with
            return self.replay(targets, *features)
        watched = 0 < step < self.sampler.steps_per_epoch and not self.device.is_cuda
        return self._update(targets, *features, at_peak=self._note_memory if watched else None)

    def _epoch(self, epoch: int, report: Report) -> Point:
        # Each epoch has its own seed, so a resumed run draws what an unbroken one would.
        rng = np.random.default_rng([self.seed, epoch])
        torch.manual_seed(int(rng.integers(2**62)))
        first = epoch * self.sampler.steps_per_epoch
        steps = range(first, min(first + self.sampler.steps_per_epoch, self.sampler.total_steps))
        total = torch.zeros((), device=self.device.where)
        self.network.train()
        for step, windows in enumerate(islice(self.sampler.batches(rng), len(steps)), first):
            total += self.step(windows, step, rng)
            report(step / self.sampler.total_steps, self.history.curves)
        loss = total.item() / len(steps)
        self._require_finite(loss, "training")
        return {"epoch": epoch + 1, "step": steps.stop, "lr": self._rate(steps.stop - 1), "train_loss": loss}

    def _rate(self, step: int) -> float:
        total, per_epoch = self.sampler.total_steps, self.sampler.steps_per_epoch
        return self.recipe.lr * self._schedule(step, total, per_epoch)

    def _record(self, point: Point) -> None:
        history = self.history
        self._require_finite(point.get("val_loss", 0), "validation")
        history.curves.append(point)
        self._note_memory()
        if not history.best_epoch or self._merit(point) > self._merit(history.curves[history.best_epoch - 1]):
            history.best_epoch = len(history.curves)
            history.best_weights.clear()
            history.best_weights |= {key: value.clone() for key, value in self.network.state_dict().items()}

    def _merit(self, point: Point) -> tuple[float, float]:
        if "val_loss" not in point:  # with nothing to choose by, the last epoch is kept
            return point["epoch"], 0
        name = self._select_by
        sign = -1 if name == "loss" or (name in METRICS and METRICS[name].lower_is_better) else 1
        return sign * point[f"val_{name}"], -point["val_loss"]

    def _require_finite(self, loss: float, part: str) -> None:
        if not isfinite(loss):
            epoch = len(self.history.curves) + 1
            raise RunError(f"The {part} loss became NaN or infinite in epoch {epoch}. Try a lower --lr.")

    def _is_over(self) -> bool:
        done = len(self.history.curves)
        # Patience counts from half way: before that the rate is high, and a plateau says little.
        waited = done - max(self.history.best_epoch, self.epochs // 2)
        return done >= self.epochs or (self.recipe.patience is not None and waited >= self.recipe.patience)

    def _save(self, checkpoint: Path) -> None:
        state = {
            "device": self._device_kind,
            "history": vars(self.history),
            "network": self.network.state_dict(),
            "adam": self.optimiser.moments(),
            "scaler": self.optimiser.scaler.state_dict(),
        }
        try:
            with atomic(checkpoint) as scratch, scratch.open("wb") as file:
                torch.save(state, file)
        except (OSError, RuntimeError) as error:  # the result is smaller, and may yet fit
            note(f"No checkpoint was saved, and training goes on: {error.__context__ or error}")

    def _resume(self, checkpoint: Path) -> None:
        try:
            state = torch.load(checkpoint, map_location=self.device.where, weights_only=True)
        except Exception:  # absent or damaged: training from the start gives the same result
            return
        # Another device lays the weights out differently, and the optimiser's state would not fit them.
        if state["device"] != self._device_kind:
            return
        self.history = History(**state["history"])
        self.network.load_state_dict(state["network"])
        self.optimiser.restore(state["adam"], state["scaler"])
