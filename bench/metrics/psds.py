"""The polyphonic sound detection score, from counts kept for each clip."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bench.metrics.arrays import ALPHA, Array, Bools, Floats, Ints, narrowed, ratio, tally, without_blocks
from bench.metrics.events import Events, stamps
from bench.metrics.every_threshold import FrameScores, count_at_every_threshold
from bench.metrics.intersections import CROSS, FALSE, HIT, SCENARIOS, count_changes
from bench.metrics.operating import Curve
from bench.metrics.replicates import BiasRange, Replicates, Support, estimate_jackknife_bias

MOST_FALSE_AN_HOUR = 100.0
ALPHA_ST = 1.0  # the cost of doing better on some classes than on others
# With no false positive in less audio than this, their rate may still be off the chart (the rule of three).
MIN_INTERVAL_SECONDS = 3 * 3600 / MOST_FALSE_AN_HOUR
# Thresholds past the chart are kept as far as pooling ten folds may bring them onto it, and are used as far
# as leaving out a block may.
STORED_MARGIN, FEWEST_STORED_FALSE, USED_MARGIN, FEWEST_USED_FALSE = 10, 100, 3, 20


@dataclass(frozen=True, eq=False)
class Sweep:
    """A system's counts at every operating point."""

    points: int  # 0 where every threshold counts
    durations: Floats  # [N]
    events: Array  # [N, C], reference events
    seconds: Floats  # [N, C], their total length
    changes: dict[str, Array]  # by scenario, as `count_changes` gives them
    thresholds: dict[str, Array] | None = (
        None  # where every one counts: the score at which each change happens
    )

    @classmethod
    def count(
        cls, reference: Events, points: Sequence[Events] | FrameScores, durations: Floats, classes: int
    ) -> Self:
        track, size = reference.clip * classes + reference.label, len(durations) * classes
        length = reference.offset - reference.onset
        events = narrowed(tally(track[length > 0], size)).reshape(-1, classes)
        seconds = tally(track, size, length).reshape(-1, classes)
        if not isinstance(points, FrameScores):
            return cls(
                len(points), durations, events, seconds, count_changes(reference, points, durations, classes)
            )
        most_false = max(STORED_MARGIN * _most_false(durations), FEWEST_STORED_FALSE)
        found = count_at_every_threshold(reference, points, durations, most_false)
        changes, thresholds = ({name: found[name][part] for name in found} for part in (0, 1))
        return cls(0, durations, events, seconds, changes, thresholds)

    def arrays(self) -> dict[str, Array]:
        return {
            "operating_points": np.array(self.points),
            "durations": self.durations,
            "reference_events": self.events,
            "reference_seconds": self.seconds,
            **{f"{name}_changes": changes for name, changes in self.changes.items()},
            **{f"{name}_thresholds": scores for name, scores in (self.thresholds or {}).items()},
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(
            int(arrays["operating_points"]),
            arrays["durations"],
            arrays["reference_events"],
            arrays["reference_seconds"],
            {name: arrays[f"{name}_changes"] for name in SCENARIOS},
            None
            if arrays["operating_points"]
            else {name: arrays[f"{name}_thresholds"] for name in SCENARIOS},
        )

    @classmethod
    def join(cls, parts: Sequence["Sweep"]) -> Self:
        if len({part.points for part in parts}) > 1:
            raise ValueError("Cannot pool counts with different numbers of operating points.")
        each = [part.thresholds for part in parts if part.thresholds]
        shifts = np.zeros((len(parts), 5, 1), np.int64)
        shifts[1:, 0, 0] = np.cumsum([len(part.durations) for part in parts[:-1]])
        changes = {
            name: narrowed(np.hstack([part.changes[name] + shifts[i] for i, part in enumerate(parts)]))
            for name in SCENARIOS
        }
        return cls(
            parts[0].points,
            np.concatenate([part.durations for part in parts]),
            np.concatenate([part.events for part in parts]),
            np.concatenate([part.seconds for part in parts]),
            changes,
            {name: np.hstack([own[name] for own in each]) for name in SCENARIOS} if each else None,
        )

    def by_threshold(self, name: str) -> tuple[Array, Array]:
        """A scenario's changes with their operating points numbered from the highest threshold of their class
        down, and those thresholds: [classes, points], filled up with -inf.
        """
        assert self.thresholds is not None
        changes = self.changes[name].astype(np.int64)
        pairs, index = np.unique(stamps(changes[1], -self.thresholds[name]), return_inverse=True)
        label = pairs.real.astype(np.int64)
        point = np.arange(len(pairs)) - label.searchsorted(label)
        changes[3] = point[index]
        thresholds = np.full((self.events.shape[1], point.max(initial=0) + 1), -np.inf)
        thresholds[label, point] = -pairs.imag
        return changes, thresholds

    def operating_curves(self, name: str) -> list[Curve]:
        """Each class's, with false alarms that never fall: at low thresholds they merge into long ones."""
        (_, label, kind, point, change), thresholds = self.by_threshold(name)
        cell = label * thresholds.shape[1] + point
        hits, false = (
            tally(cell, thresholds.size, change * (kind == own)).reshape(thresholds.shape).cumsum(1)
            for own in (HIT, FALSE)
        )
        curves = []
        for scores, own_hits, own_false, events in zip(
            thresholds, hits, false, self.events.sum(0), strict=True
        ):
            count = int(np.isfinite(scores).sum())
            curves.append(
                Curve(scores[:count], own_hits[:count], np.maximum.accumulate(own_false[:count]), int(events))
            )
        return curves

    def _operating_points(self, name: str) -> tuple[Array, int]:
        """Of every threshold, those that may shape a curve: where something improves, near the chart."""
        if self.thresholds is None:
            return self.changes[name], self.points
        changes, thresholds = self.by_threshold(name)
        _, label, kind, point, change = changes
        cell, shape = label * thresholds.shape[1] + point, thresholds.shape
        false = tally(cell, thresholds.size, change * (kind == FALSE)).reshape(shape).cumsum(1)
        improves = tally(cell, thresholds.size, (change > 0) == (kind == HIT)).reshape(shape) > 0
        kept = improves & (false <= USED_MARGIN * _most_false(self.durations) + FEWEST_USED_FALSE)
        changes[3], counts = (kept.cumsum(1) - kept)[label, point], kept.sum(1)
        return changes[:, changes[3] < counts[label]], max(1, int(counts.max()))

    def curves(self, blocks: Ints, count: int) -> dict[str, "Curves"]:
        """Each scenario's ROC curves with each block of clips left out in turn."""
        events = without_blocks(self.events, blocks, count)
        present = events > 0
        classes = present.shape[1]
        hours = without_blocks(self.durations, blocks, count) / 3600
        class_hours = without_blocks(self.seconds, blocks, count) / 3600 * present
        others = present.sum(axis=1, keepdims=True) - 1
        curves = {}
        for name, scenario in SCENARIOS.items():
            # What one count of each kind adds to the effective false positive rate: [count, kinds].
            cost = np.zeros((count, CROSS + classes if scenario.alpha_ct else CROSS))
            cost[:, FALSE] = ratio(1, hours)
            if scenario.alpha_ct:
                cost[:, CROSS:] = ratio(scenario.alpha_ct, class_hours * others)
            hits, rate = self._totals(*self._operating_points(name), blocks, cost)
            curves[name] = Curves.through(rate, hits * ratio(1, events)[..., None], present)
        return curves

    def compute_replicates(self, blocks: Ints, count: int, support: Support | None) -> dict[str, Replicates]:
        """Compute each scenario's PSDS for `count` left-out blocks. Its bias is 0 if `support` is None."""
        has_interval = bool(self.durations.sum() >= MIN_INTERVAL_SECONDS)
        return {
            name: replace(curves.compute_replicates(support), has_interval=has_interval)
            if support
            else Replicates(curves.score())
            for name, curves in self.curves(blocks, count).items()
        }

    def _totals(self, changes: Array, points: int, blocks: Ints, cost: Floats) -> tuple[Floats, Floats]:
        """Hits and the effective false positive rate, each [blocks, classes, points]."""
        (count, kinds), classes = cost.shape, self.events.shape[1]
        size = classes * points
        clip, label, kind, point, change = changes
        block, kind, change = blocks.take(clip), kind.astype(np.int64), change.astype(np.float64)
        cell = label.astype(np.int64) * points + point
        totals = tally(kind * size + cell, kinds * size, change).reshape(kinds, size)
        cell += block * size
        own_hits = tally(cell, count * size, change * (kind == HIT)).reshape(count, size)
        own_cost = tally(cell, count * size, change * cost.take(block * kinds + kind)).reshape(count, size)
        # einsum, unlike BLAS, adds in one order on any number of threads.
        steps = totals[HIT] - own_hits, np.einsum("bk,kc->bc", cost, totals) - own_cost
        hits, rate = (step.reshape(count, classes, points).cumsum(axis=-1) for step in steps)
        return hits, rate


@dataclass(frozen=True, eq=False)
class Curves:
    """Each class's ROC curve as a staircase, [K, classes, points], in rising order of `rate`."""

    rate: Floats  # false positives an hour, as a share of the most that count
    height: Floats  # the best true positive ratio at that rate or below
    present: Bools  # [K, classes]

    @classmethod
    def through(cls, rate: Floats, recall: Floats, present: Bools) -> Self:
        rate = np.clip(rate / MOST_FALSE_AN_HOUR, 0, 1)
        order = _flat_order(rate)
        return cls(rate.take(order), np.maximum.accumulate(recall.take(order), axis=-1), present)

    def by_class(self) -> Floats:
        """The area under each curve: [K, classes]."""
        area = (self.height * np.diff(self.rate, append=1.0)).sum(axis=-1)
        return np.asarray(np.where(self.present, area, np.nan))

    def compute_replicates(self, support: Support) -> Replicates:
        """Compute PSDS for each left-out block, and its bias on the last curves.

        Sampling noise inflates the standard deviation between classes, which lowers PSDS. Two estimates of
        that bias complement each other, and the larger is used. Twice the jackknife's estimate is right for
        equal classes, where the bias falls with the square root of the sample size, but fails where the
        curve is clipped at 0. Subtracting the binomial variance of recall omits the false positives' noise.
        """
        values, last = self.score(), Curves(self.rate[-1:], self.height[-1:], self.present[-1:])
        inverse_sizes = 1 / support.by_class[support.by_class > 0]
        # The expected noise in the variance between classes, plus two standard deviations of that noise.
        noise = ratio(inverse_sizes.sum() + 2 * np.sqrt(2 * (inverse_sizes**2).sum()), len(inverse_sizes))
        binomial_bias = float(values[-1] - last.score(float(noise))[0])
        jackknife_bias = estimate_jackknife_bias(values)
        bias = BiasRange(min(binomial_bias, 2 * jackknife_bias), max(jackknife_bias, 0.0))
        # With two classes PSDS follows the worse one alone, whose variance the jackknife underestimates.
        tail = ALPHA / (2 if last.present.sum() > 2 else 10)
        # Where half of the classes change, the standard deviation moves as much as the mean.
        return Replicates(values, bias, last.by_class()[0], margin_factor=2.0, tail=tail)

    def score(self, noise_fraction: float = 0.0) -> Floats:
        """The area under the classes' mean less their standard deviation: [K].

        `noise_fraction * mean * (1 - mean)` is first subtracted from the variance between the classes.
        """
        rise = self.height.copy()
        rise[..., 1:] -= self.height[..., :-1]
        # Most operating points lie off the chart or under a better one, and need no sorting.
        steps = np.flatnonzero(((rise > 0) & (self.rate < 1)).any(axis=0))
        rate, height, rise = (
            values.reshape(len(values), -1).take(steps, axis=1) for values in (self.rate, self.height, rise)
        )
        order = _flat_order(rate)
        share = ratio(1, self.present.sum(axis=1, keepdims=True))
        mean, square = (
            step.take(order).cumsum(axis=1) * share for step in (rise, rise * (2 * height - rise))
        )
        variance = square - mean**2 - noise_fraction * mean * (1 - mean)
        variance[variance < 1e-14] = 0  # rounding, which the square root would magnify
        level = np.clip(mean - ALPHA_ST * np.sqrt(variance), 0, 1)
        return np.asarray((level * np.diff(rate.take(order), append=1.0)).sum(axis=1).clip(0, 1))


def _most_false(durations: Floats) -> float:
    return float(MOST_FALSE_AN_HOUR * durations.sum() / 3600)


def _flat_order(shares: Floats) -> Ints:
    """Flat indices that sort values in [0, 1] along the last axis.

    Each value carries its position in its lowest bits, since `sort` is far quicker than `argsort`.
    """
    *rows, width = shares.shape
    bits = width.bit_length()
    keys = (shares * 2.0 ** (62 - bits)).astype(np.int64) << bits | np.arange(width)
    keys.sort()
    return np.asarray((keys & (1 << bits) - 1) + np.arange(np.prod(rows)).reshape(*rows, 1) * width)
