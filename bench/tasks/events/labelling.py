"""Passing labels through a regime, and measuring what the regime loses."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from bench.metrics import Events
from bench.metrics.arrays import Floats, Ints
from bench.plugins.regime import Regime
from bench.tasks.events.regimes import Point, Strong, Weak
from bench.tasks.task import Costs

if TYPE_CHECKING:
    from bench.data.corpus import Corpus


@dataclass(frozen=True)
class Labelling:
    marks: Events
    spans: Events


def within(events: Events, durations: NDArray[np.float64]) -> Events:
    """The events cut to their clips, without those that lie wholly past the end."""
    ends = durations[events.clip]
    cut = replace(events, onset=np.maximum(events.onset, 0.0), offset=np.minimum(events.offset, ends))
    return cut.take(cut.onset <= ends)


def apply_regime(
    regime: Regime, labels: Events, durations: NDArray[np.float64], seed: int, simulate: bool = True
) -> Labelling:
    """What `regime` trains on. Without `simulate`, `labels` are already a person's marks."""
    marks = within(labels, durations)
    if simulate:
        marks = regime.mark(marks, np.random.default_rng(seed))
    return Labelling(marks, within(regime.spans(marks, durations), durations).merged())


def regimes_by_clip(
    corpus: "Corpus", clips: Ints, regime: Regime, event_seconds: float | None
) -> Iterator[tuple[Regime, Ints, bool]]:
    """Each regime that some of the clips train under, their places, and whether it simulates their marks.

    Marks of a kind that `regime` does not take train under `strong`, `weak` or `point`.
    """
    kinds = corpus.clips["marks"].to_numpy(str)[clips]
    others = {"strong": Strong(), "weak": Weak(), "clicks": Point(**Point.for_events(event_seconds))}
    for kind in np.unique(kinds).tolist():
        yield (
            regime if kind in (corpus.marks, regime.takes) else others[kind],
            np.flatnonzero(kinds == kind),
            kind == "strong",
        )


def labelled(
    corpus: "Corpus", clips: Ints, regime: Regime, seed: int, event_seconds: float | None
) -> tuple[Events, Costs]:
    """The spans that the clips train on, and what each clip costs a person."""
    spans, costs = [], Costs(np.zeros(len(clips), np.int64), np.zeros(len(clips)))
    for own, places, simulate in regimes_by_clip(corpus, clips, regime, event_seconds):
        durations = corpus.durations[clips[places]]
        found = apply_regime(own, corpus.events_of(clips[places]), durations, seed, simulate)
        spans.append(replace(found.spans, clip=places[found.spans.clip]))
        costs.marks[places], costs.seconds[places] = marking_costs(own, found.marks, durations)
    return Events.join(spans), costs


def marking_costs(regime: Regime, marks: Events, durations: Floats) -> Costs:
    counts = np.bincount(marks.clip, minlength=len(durations)) * (2 if regime.takes == "strong" else 1)
    return Costs(counts, regime.listens * durations + regime.mark_seconds * counts)
