"""What a label regime plugin gives: a way of marking events, and what is trained from the marks."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from bench.metrics import Events
from bench.plugins.recipe import Amount
from bench.values import Value

EFFORT_SETTINGS = ("listens", "mark_seconds")


class Regime(Value):
    """A label regime. Its fields are its options, which `--set NAME.OPTION=VALUE` changes."""

    name: ClassVar[str]
    version: ClassVar[str] = "1"
    takes: ClassVar[str] = "strong"  # the marks it trains from: "strong", "weak" or "clicks"
    paper: ClassVar[Mapping[str, Any]] = {}  # its options under the paper protocol
    marked_only: ClassVar[bool] = False  # whether the frame loss ignores cells outside the spans
    person: ClassVar[str] = ""  # what a person does, for the board
    effort_source: ClassVar[str] = ""  # the measurement behind the next two; without one they are assumptions

    listens: Amount = 1.0  # times that a person hears each recording
    mark_seconds: Amount = 1.0  # for a tag, a click, or one end of an event

    @classmethod
    def for_events(cls, seconds: float | None) -> Mapping[str, Any]:
        """Its options where events are short, and typically last that long."""
        return {}

    def mark(self, events: Events, rng: np.random.Generator) -> Events:
        """Simulate a person's marks from strong labels. A click has its onset as its offset."""
        return events

    def spans(self, marks: Events, durations: NDArray[np.float64]) -> Events:
        """The stretches that training treats as events. `durations` holds each clip's seconds."""
        return marks

    def clip_share(self) -> float:
        """The share of the loss that comes from each clip's classes; the rest comes from frames."""
        return 0.0
