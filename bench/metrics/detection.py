"""Sound event detection metrics, from counts kept for each clip."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bench.metrics.arrays import (
    Array,
    Floats,
    Ints,
    checked_blocks,
    f1,
    narrowed,
    ratio,
    whole,
    without_blocks,
)
from bench.metrics.events import Events
from bench.metrics.every_threshold import FrameScores
from bench.metrics.matching import event_counts, in_segments, segment_counts, segment_errors
from bench.metrics.psds import Sweep
from bench.metrics.replicates import Replicates, Support, compute_macro_f1_replicates
from bench.metrics.scoring import USUAL, Scoring


@dataclass(frozen=True, eq=False)
class DetectionCounts:
    """What one system got right and wrong in each clip. `count_detections` makes it."""

    segments: Array  # int[N, C, 3]: hit, reference and detected segments
    events: Array  # int[N, C, 3]: matched, reference and detected events
    segment_errors: Array  # int[N]: substitutions, deletions and insertions
    sweep: Sweep | None = None
    durations: Floats | None = None  # [N], where they are known
    reference_times: Floats | None = None  # [N, C, 2]: sums of the reference onsets and offsets

    def __len__(self) -> int:
        return len(self.segments)

    def metrics(self) -> dict[str, float]:
        return {name: float(values[-1]) for name, values in self.leave_out(*whole(len(self))).items()}

    def leave_out(self, blocks: ArrayLike, count: int | None = None) -> dict[str, Floats]:
        """Each metric with each block of clips left out in turn. `count` adds empty blocks at the end."""
        replicates = self.compute_replicates(*checked_blocks(blocks, len(self), count))
        return {name: each.values for name, each in replicates.items()}

    def compute_replicates(
        self, blocks: Ints, count: int, support: Support | None = None
    ) -> dict[str, Replicates]:
        """Compute each metric's replicates for `count` blocks, given each clip's index in `blocks`.

        Without `support`, the bias of PSDS is not estimated.
        """
        segments, events, errors = (
            without_blocks(counts, blocks, count)
            for counts in (self.segments, self.events, self.segment_errors)
        )
        overall = segments.sum(axis=1)
        replicates = {
            "segment_f1_micro": Replicates(f1(overall)),
            "segment_f1_macro": compute_macro_f1_replicates(segments),
            "segment_error_rate": Replicates(errors / np.maximum(overall[:, 1], 1)),
            "event_f1_micro": Replicates(f1(events.sum(axis=1))),
            "event_f1_macro": compute_macro_f1_replicates(events),
        }
        return replicates | (self.sweep.compute_replicates(blocks, count, support) if self.sweep else {})

    def count_positives(self) -> Array:
        """Return the number of reference events: [N, C]."""
        return self.events[..., 1]

    def by_class(self) -> dict[str, Floats]:
        """Arrays of length C, NaN for a class that the reference lacks."""
        segments, events = self.segments.sum(axis=0), self.events.sum(axis=0)
        hits, true, found = segments.T
        values = {
            "segment_f1": np.where(true > 0, f1(segments), np.nan),
            "segment_error_rate": np.where(true > 0, ratio(true + found - 2 * hits, true), np.nan),
            "event_f1": np.where(events[:, 1] > 0, f1(events), np.nan),
        }
        if self.sweep:
            values |= {name: roc.by_class()[-1] for name, roc in self.sweep.curves(*whole(len(self))).items()}
        return values

    def errors_by_clip(self) -> Ints:
        """Each clip's false and missed segments."""
        hits, true, found = self.segments.sum(axis=1, dtype=np.int64).T
        return np.asarray(true + found - 2 * hits)

    def arrays(self) -> dict[str, Array]:
        """The stored form, which docs/metrics.md describes."""
        counts = {"segments": self.segments, "events": self.events, "segment_errors": self.segment_errors}
        counts |= {} if self.durations is None else {"durations": self.durations}
        counts |= {} if self.reference_times is None else {"reference_times": self.reference_times}
        return counts | (self.sweep.arrays() if self.sweep else {})

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        sweep = Sweep.from_arrays(arrays) if "operating_points" in arrays else None
        return cls(
            arrays["segments"],
            arrays["events"],
            arrays["segment_errors"],
            sweep,
            arrays.get("durations"),
            arrays.get("reference_times"),
        )

    @classmethod
    def join(cls, parts: Sequence["DetectionCounts"]) -> Self:
        """The parts' clips one after another. PSDS is kept if every part has it."""
        sweeps = [part.sweep for part in parts if part.sweep]
        durations = [part.durations for part in parts if part.durations is not None]
        times = [part.reference_times for part in parts if part.reference_times is not None]
        return cls(
            np.concatenate([part.segments for part in parts]),
            np.concatenate([part.events for part in parts]),
            np.concatenate([part.segment_errors for part in parts]),
            Sweep.join(sweeps) if len(sweeps) == len(parts) else None,
            np.concatenate(durations) if len(durations) == len(parts) else None,
            np.concatenate(times) if len(times) == len(parts) else None,
        )


def count_detections(
    reference: Events,
    detections: Events,
    durations: ArrayLike,
    classes: int,
    operating_points: Sequence[Events] | FrameScores | None = None,
    scoring: Scoring = USUAL,
) -> DetectionCounts:
    """Compare detections with the reference. PSDS needs frame scores, or detections by threshold."""
    seconds = np.asarray(durations, np.float64)
    clips = len(seconds)
    listed = () if isinstance(operating_points, FrameScores) else operating_points or ()
    for events in (reference, detections, *listed):
        _check(events, clips, classes)
    if operating_points and not np.all(np.isfinite(seconds) & (seconds >= 0)):
        raise ValueError("PSDS needs every clip's duration.")
    reference, detections = reference.merged(), detections.merged()
    true, found = in_segments(reference, scoring.segment), in_segments(detections, scoring.segment)
    segments = segment_counts(true, found, clips, classes)
    times = np.zeros((clips, classes, 2))
    np.add.at(times, (reference.clip, reference.label), np.stack([reference.onset, reference.offset], axis=1))
    return DetectionCounts(
        narrowed(segments),
        narrowed(event_counts(reference, detections, clips, classes, scoring)),
        narrowed(segment_errors(true, found, segments)),
        Sweep.count(reference, operating_points, seconds, classes) if operating_points else None,
        seconds if np.all(seconds > 0) else None,
        times,
    )


def _check(events: Events, clips: int, classes: int) -> None:
    if np.any((events.clip < 0) | (events.clip >= clips) | (events.label < 0) | (events.label >= classes)):
        raise ValueError(f"An event lies outside the {clips} clips and {classes} classes.")
    if not np.all(np.isfinite(events.onset) & np.isfinite(events.offset) & (events.onset <= events.offset)):
        raise ValueError("An event's times are not finite, or it ends before it starts.")
