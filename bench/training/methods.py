"""How a model is fitted to a task: `train` updates the whole network, `probe` a head on a frozen one."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.devices.device import Device
from bench.devices.threads import using_threads
from bench.features.frames import Features, Frames, frames_in
from bench.features.frozen import WINDOW_SECONDS, Frozen, Summary
from bench.features.store import Store
from bench.plugins.front_ends import FrontEnd
from bench.plugins.model import Encoder, Model
from bench.plugins.recipe import Recipe
from bench.tasks.network import Network, place
from bench.tasks.objective import Objective
from bench.training.fitter import Fitter, Point
from bench.training.ridge import Ridge

Load = Callable[[Encoder], None]  # puts the starting weights into a new encoder


@dataclass(frozen=True)
class Shelf:
    """Where a frozen encoder's rows are kept, under which name for each clip, and who hears how far it is."""

    store: Store
    names: Sequence[str]
    report: Callable[[float], None] | None = None
    threads: int | None = None


@dataclass
class Train:
    """A model on its way to a network. Training and prediction both build theirs here."""

    model: Model
    network_type: type[Network]
    recipe: Recipe
    front_ends: Sequence[FrontEnd]
    device: Device
    load: Load
    seed: int = 0
    frozen: Frozen | None = field(default=None, init=False)

    def frames(self, features: Sequence[Features], shelf: Shelf | None = None) -> Frames:
        """What the network reads."""
        return Frames(features, self.device, self.recipe)

    def network(self, classes: int, window: int) -> Network:
        torch.manual_seed(self.seed)
        encoder = self._encoder(window)
        network = self.network_type(encoder, classes, self.recipe, min(window, encoder.max_frames or window))
        network.move_to(self.device)
        return network

    def closed_form(self, objective: Objective[Any], chosen: Point | None) -> Fitter | None:
        """What fits the network at once, where no loop is needed. `chosen` stands in for validation."""
        return None

    def on_the_cpu(self, network: Network) -> "tuple[Train, Network]":
        cpu, copy = Device.open("cpu", "fp32"), deepcopy(network)
        copy.move_to(cpu)
        return replace(self, device=cpu), copy

    def _encoder(self, window: int) -> Encoder:
        encoder = self.model.encoder(window)
        self.load(encoder)
        return self.network_type.fitted(encoder, self.front_ends, self.recipe)


@dataclass
class Probe(Train):
    frozen: Frozen = field(init=False)

    def __post_init__(self) -> None:
        torch.manual_seed(0)  # what no weights fill must be the same for every run that shares the rows
        encoder = self.model.encoder(frames_in(WINDOW_SECONDS, self.front_ends[0]))
        self.load(encoder)
        torch.manual_seed(self.seed)
        self.frozen, self._head = self.network_type.probe(encoder, self.front_ends, self.recipe)
        # Rows outlast the run, so they must not carry the rounding of the hardware that made them.
        self.frozen_device = self.device if self.recipe.precision == "bf16" else self.device.in_fp32()
        place(self.frozen, encoder, self.frozen_device)
        encoder.prepare_for_scoring()

    def heard(self, features: Sequence[Features]) -> Frames:
        return Frames(features, self.frozen_device, self.recipe)

    def frames(self, features: Sequence[Features], shelf: Shelf | None = None) -> Frames:
        if shelf:
            with using_threads(shelf.threads) if shelf.threads else nullcontext():
                rows = self.frozen.encode(
                    lambda: self.heard(features), shelf.store, shelf.names, shelf.report
                )
        else:
            heard = self.heard(features)
            found = self.frozen.rows(heard, range(len(heard.lengths)))
            by_clip = {clip: np.concatenate(list(pieces)) for clip, pieces, _ in found}
            rows = Features(self.frozen.output, [by_clip[clip] for clip in sorted(by_clip)])
        return Frames([rows], self.device, Recipe())

    def closed_form(self, objective: Objective[Any], chosen: Point | None) -> Fitter | None:
        return Ridge(objective, self.frozen.widths, chosen) if isinstance(self.frozen, Summary) else None

    def _encoder(self, window: int) -> Encoder:
        return self._head


METHODS: dict[str, type[Train]] = {"train": Train, "probe": Probe}


def loading(model: Model, weights: Path | None) -> Load:
    return lambda encoder: model.load(encoder, weights) if weights else None
