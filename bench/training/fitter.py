"""What the training loop and the closed-form fit have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from bench.devices.device import Device
from bench.tasks.network import Network
from bench.tasks.objective import Objective

Point = dict[str, float]
Report = Callable[[float, list[Point]], None]  # the share done, and the curves so far


@dataclass
class History:
    curves: list[Point] = field(default_factory=list)
    best_epoch: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    seconds: float = 0.0
    peak_memory: int = 0

    @property
    def best_validation(self) -> dict[str, float]:
        point = self.curves[self.best_epoch - 1]
        return {name.removeprefix("val_"): value for name, value in point.items() if name.startswith("val_")}


class Fitter(ABC):
    def __init__(self, objective: Objective[Any]) -> None:
        self.objective, self.history = objective, History()
        self.network: Network = objective.network
        self.device: Device = self.network.device

    @abstractmethod
    def fit(self, checkpoint: Path, report: Report) -> History:
        """Leave the best weights in the network. `checkpoint` is where to resume from, and to save to."""

    def _note_memory(self) -> None:
        self.history.peak_memory = max(self.history.peak_memory, self.device.memory_in_use())
