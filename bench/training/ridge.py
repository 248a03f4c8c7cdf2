"""A linear head by ridge regression. Validation picks the penalty, and the scale that calibrates it.

The system is solved over the clips or over the features, whichever are fewer, so its size has a bound.
"""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.features.frames import Windows
from bench.metrics.arrays import Floats, Ints
from bench.tasks.objective import Objective
from bench.training.fitter import Fitter, History, Point, Report

PENALTIES = (100, 30, 10, 3, 1, 0.3, 0.1, 0.03)  # times a clip's mean squared length
SPREAD_FLOOR = 0.3  # of its stage's mean spread, so that a feature which is nearly always 0 is not blown up
CHUNK = 2048
LARGEST_DOUBLE = 3000  # unknowns that are solved in fp64


class Ridge(Fitter):
    def __init__(self, objective: Objective[Any], widths: Sequence[int], chosen: Point | None) -> None:
        """`widths` are those of the features' stages, each of which gets the same say.

        `chosen` is what validation picked in another run, for a run that has none.
        """
        super().__init__(objective)
        self._widths, self._train, self._chosen = list(widths), objective.split.train, chosen

    def fit(self, checkpoint: Path, report: Report) -> History:
        started = time.perf_counter()
        self._standardise()
        prior = torch.stack([self._targets(clips).sum(0) for clips in _chunks(self._train)]).sum(0) / len(
            self._train
        )
        if self._chosen:
            point = {name: value for name, value in self._chosen.items() if not name.startswith("val_")}
            _, weight = next(self._solutions(prior, [point["penalty"]]))
        else:
            point, weight = self._best(prior, report)
        weight = point["gain"] * weight * self._scale[:, None]
        bias = point["gain"] * prior + point["shift"] - self._mean @ weight
        self.network.head.load_state_dict({"weight": weight.T, "bias": bias})
        if not self._chosen:
            point |= {f"val_{name}": value for name, value in self.objective.validate().items()}
        history = self.history
        history.curves, history.best_epoch, history.best_weights = [point], 1, self.network.state_dict()
        history.seconds = time.perf_counter() - started
        return history

    def _best(self, prior: Tensor, report: Report) -> tuple[Point, Tensor]:
        validation, tried = self.objective.split.validation, []
        truth = self.objective.true_targets(validation).to(self.device.where)
        for penalty, weight in self._solutions(prior, PENALTIES):
            scores = torch.cat([self._scaled(clips) @ weight for clips in _chunks(validation)]) + prior
            loss, gain, shift = self._calibration(scores, truth)
            tried.append((loss, {"epoch": 1.0, "penalty": penalty, "gain": gain, "shift": shift}, weight))
            self._note_memory()
            report(len(tried) / len(PENALTIES), [])
        return min(tried, key=lambda each: each[0])[1:]

    def _standardise(self) -> None:
        parts, count = _chunks(self._train), len(self._train)
        self._mean = torch.stack([self._rows(clips).sum(0) for clips in parts]).sum(0) / count
        squares = torch.stack([(self._rows(clips) - self._mean).square().sum(0) for clips in parts]).sum(0)
        scales = []
        for spread in (squares / count).sqrt().split_with_sizes(self._widths):
            scale = 1 / (spread + SPREAD_FLOOR * spread.mean() + 1e-3)
            scales.append(scale / ((spread * scale).square().sum() * len(self._widths)).sqrt().clamp_min(1))
        self._scale = torch.cat(scales)

    def _solutions(self, prior: Tensor, penalties: Sequence[float]) -> Iterator[tuple[float, Tensor]]:
        """For each penalty, [features, classes]."""
        rows, width = None, len(self._mean)
        if len(self._train) <= width:
            rows = self._scaled(self._train)
            gram, right = rows @ rows.T, self._targets(self._train) - prior
        else:
            gram, right = prior.new_zeros(width, width), prior.new_zeros(width, len(prior))
            for clips in _chunks(self._train):
                chunk = self._scaled(clips)
                gram.addmm_(chunk.T, chunk)
                right.addmm_(chunk.T, self._targets(clips) - prior)
        gram = gram.double() if len(gram) <= LARGEST_DOUBLE else gram
        diagonal = gram.diagonal().clone()
        for penalty in penalties:
            gram.diagonal().copy_(diagonal + penalty)
            factor, failed = torch.linalg.cholesky_ex(gram)
            if failed:  # rounding has outgrown the penalty
                return
            solved = torch.cholesky_solve(right.to(gram.dtype), factor).float()
            del factor
            yield penalty, solved if rows is None else rows.T @ solved

    def _calibration(self, scores: Tensor, truth: Tensor) -> tuple[float, float, float]:
        """Platt's scaling: the least loss, and the gain and shift of the scores that give it."""
        from scipy.optimize import minimize

        # His softened targets keep a validation part with no error from asking for certainty.
        truth = truth.lerp(torch.tensor(1 / truth.shape[1]), 1 / (len(truth) + 2))
        middle, spread = scores.mean().item(), scores.std().item() + 1e-9
        scores = (scores - middle) / spread

        def loss_and_slope(values: Floats) -> tuple[float, Floats]:
            line = torch.tensor(values, dtype=torch.float32, device=scores.device, requires_grad=True)
            loss = self.objective.loss(line[0] * scores + line[1], truth)
            return loss.item(), torch.autograd.grad(loss, line)[0].double().cpu().numpy()

        bounds = [(0.05, 50), (None, None)]
        found = minimize(
            loss_and_slope, [1.0, 0.0], jac=True, bounds=bounds, options={"ftol": 1e-6, "gtol": 0}
        )
        gain = float(found.x[0]) / spread
        return float(found.fun), gain, float(found.x[1]) - gain * middle

    def _rows(self, clips: Ints) -> Tensor:
        return self.objective.frames.gather(_whole(clips))[0][:, 0]

    def _scaled(self, clips: Ints) -> Tensor:
        return self._rows(clips).sub_(self._mean).mul_(self._scale)

    def _targets(self, clips: Ints) -> Tensor:
        return self.objective.targets(_whole(clips))


def _whole(clips: Ints) -> Windows:
    return Windows(clips, np.zeros_like(clips), 1)


def _chunks(clips: Ints) -> list[Ints]:
    return [clips[first : first + CHUNK] for first in range(0, len(clips), CHUNK)]
