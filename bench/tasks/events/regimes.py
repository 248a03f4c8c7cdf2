"""The built-in label regimes. docs/label-regimes.md defines them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from bench.metrics import Events
from bench.metrics.arrays import Floats
from bench.plugins.recipe import Amount, Count, Seconds, Share
from bench.plugins.regime import Regime


class Strong(Regime):
    name = "strong"
    person = "marks where each event starts and ends"

    mark_seconds: Amount = 2.0  # an edge takes aiming


class Weak(Regime):
    name = "weak"
    takes = "weak"
    person = "names the classes that each recording holds"

    def mark(self, events: Events, rng: np.random.Generator) -> Events:
        clip, label = np.unique(np.stack([events.clip, events.label]), axis=1)
        return Events(clip, label, np.zeros(len(clip)), np.zeros(len(clip)))

    def spans(self, marks: Events, durations: Floats) -> Events:
        return replace(marks, offset=durations[marks.clip])

    def clip_share(self) -> float:
        return 1.0


class Point(Regime):
    name = "point"
    takes = "clicks"
    paper = {"inside": True}
    person = "clicks inside each event; a window around the click is trained on as the event"

    points: Annotated[int, Field(ge=1, le=1000)] = 1
    window: Seconds = 1.0
    inside: bool = False  # keep the window inside the true event, which a real click cannot

    @classmethod
    def for_events(cls, seconds: float | None) -> Mapping[str, Any]:
        return {"window": seconds} if seconds else {}

    def mark(self, events: Events, rng: np.random.Generator) -> Events:
        clicks = _clicks(events, self.points, rng)
        if not self.inside:
            return clicks
        onset, offset = np.repeat(events.onset, self.points), np.repeat(events.offset, self.points)
        start = np.minimum(clicks.onset, np.maximum(onset, offset - self.window))
        return replace(clicks, onset=start, offset=np.minimum(start + self.window, offset))

    def spans(self, marks: Events, durations: Floats) -> Events:
        reach = np.where(marks.onset == marks.offset, self.window / 2, 0.0)
        return replace(marks, onset=marks.onset - reach, offset=marks.offset + reach)


class PointMasked(Point):
    """Kim and Pardo's loss: the weak loss, and a frame loss on the marked cells alone."""

    name = "point-masked"
    marked_only = True
    person = "clicks inside each event; the cells away from the clicks count as unknown"

    weak_share: Share = 0.8

    def clip_share(self) -> float:
        return self.weak_share


class Segmented(Regime):
    name = "segmented"
    takes = "clicks"
    person = "clicks many times along each event; a segment with a click is trained on as the event"

    points: Annotated[int, Field(ge=1, le=1000)] = 10
    segment: Seconds = 0.5
    threshold: Count = 1

    @classmethod
    def for_events(cls, seconds: float | None) -> Mapping[str, Any]:
        return {"segment": seconds / 2} if seconds else {}

    def mark(self, events: Events, rng: np.random.Generator) -> Events:
        return _clicks(events, self.points, rng)

    def spans(self, marks: Events, durations: Floats) -> Events:
        last = np.ceil(durations[marks.clip] / self.segment) - 1
        segment = np.minimum(marks.onset // self.segment, last).astype(np.int64)
        cells, counts = np.unique(np.stack([marks.clip, marks.label, segment]), axis=1, return_counts=True)
        clip, label, segment = cells[:, counts >= self.threshold]
        return Events(clip, label, segment * self.segment, (segment + 1) * self.segment)


def _clicks(events: Events, points: int, rng: np.random.Generator) -> Events:
    repeated = events.take(np.repeat(np.arange(len(events)), points))
    times = rng.uniform(repeated.onset, repeated.offset)
    return replace(repeated, onset=times, offset=times)
