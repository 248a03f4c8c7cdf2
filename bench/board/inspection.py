"""What one row gets wrong: by class and by clip, and which labels look wrong themselves."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from bench.board.board import caveat_keys, rounded
from bench.board.row import Row
from bench.board.table import Table
from bench.errors import InputError
from bench.metrics import TagScores
from bench.metrics.arrays import Array, Bools
from bench.metrics.intervals import share_interval
from bench.metrics.operating import NEVER, Wanted
from bench.records.operating_points import curves, operating_points
from bench.records.record import VALIDATION_FILE, StoredEvidence
from bench.records.workspace import Stored

Line = dict[str, Any]
NOTHING = "none"


@dataclass(frozen=True)
class Inspection:
    """Classes and mistakes are those of one seed, over all its folds. Suspects take every seed."""

    table: Table
    row: Row
    run: Stored  # of that seed
    with_validation: bool = True  # a board has test scores alone, so that any clone of it reads the same

    @property
    def seed(self) -> int:
        return next(
            (at for at, folds in enumerate(self.row.seeds) if any(run is self.run for run in folds)), 0
        )

    def as_dict(self, wanted: Wanted | None = None) -> Line:
        spec = self.run.record.spec
        about = {"run": self.run.record.id, "row": self.row.name, "dataset": spec.dataset, "task": spec.task}
        found = {"classes": self.classes, "confusions": self.confusions, "mistakes": self.mistakes}
        points = {"thresholds": self.thresholds(wanted)} if wanted else {}
        return about | {
            "split": self.table.key.split,
            "seed": spec.seed,
            **caveat_keys(self.table, self.row),
            **found,
            "suspects": self.suspects,
            **points,
        }

    @cached_property
    def classes(self) -> dict[str, Line]:
        counts, groups = self.table.task.class_counts(self.row.evidence[self.seed]), self.row.groups
        numbers, found = np.unique(groups, return_inverse=True)[1], {}
        for label, name in enumerate(self.table.data.classes):
            (hits, true, given), has = counts[:, label].T.astype(np.float64), self._tested.truth[:, label]
            line: Line = {"clips": int(has.sum()), "recordings": len(set(numbers[has].tolist()))}
            for measure, parts in {
                "precision": (hits, given),
                "recall": (hits, true),
                "f1": (2 * hits, true + given),
            }.items():
                values = map(rounded, share_interval(*parts, numbers))
                line |= dict(zip((measure, f"{measure}_low", f"{measure}_high"), values, strict=True))
            found[name] = line
        return found

    @cached_property
    def confusions(self) -> list[Line]:
        """A class that was missed, and one that was wrongly given in the same clip."""
        tested, names = self._tested, self.table.data.classes
        missed, false = tested.truth & ~tested.decisions, tested.decisions & ~tested.truth
        pairs = Counter(
            (label, other)
            for clip in np.flatnonzero(missed.any(1)).tolist()
            for label in np.flatnonzero(missed[clip]).tolist()
            for other in np.flatnonzero(false[clip]).tolist() or [-1]
        )
        clips = tested.truth.sum(0).tolist()
        return [
            {"label": names[label], "predicted": (*names, NOTHING)[other], "clips": count, "of": clips[label]}
            for (label, other), count in sorted(
                pairs.items(), key=lambda pair: (-pair[1], clips[pair[0][0]], pair[0])
            )
        ]

    @cached_property
    def mistakes(self) -> list[Line]:
        """The score is that of the wrongly given class, or else one less that of the missed class."""
        tested = self._tested
        false, missed = _highest_false(tested), 1 - _lowest_missed(tested)
        return self._lines(self.row.filenames, tested, np.where(np.isfinite(false), false, missed))

    @cached_property
    def suspects(self) -> list[Line]:
        """The score is how far a wrong class stands above the label, over the runs that held the clip out."""
        task, parts = self.table.task, [run.tested for folds in self.row.seeds for run in folds]
        for run in (run for folds in self.row.seeds for run in folds if self.with_validation):
            with suppress(InputError):
                parts.append(StoredEvidence.read(run.folder, task.name, VALIDATION_FILE))
        each = TagScores.join([task.by_clip(part.evidence) for part in parts])
        names, first, clip = np.unique(np.concatenate([part.filenames for part in parts]), True, True)
        sums = np.zeros((2, len(names), each.truth.shape[1]), np.float32)
        np.add.at(sums[0], clip, each.scores)
        np.add.at(sums[1], clip, each.decisions)
        scores, given = sums / np.bincount(clip)[:, None]
        held_out = TagScores(each.truth[first], scores, task.agreed(scores, given))
        false, missed = _highest_false(held_out), _lowest_missed(held_out)
        # Beside a tag that is merely extra or missing, the other side counts as undecided.
        margin = np.where(np.isfinite(false), false, 0.5) - np.where(np.isfinite(missed), missed, 0.5)
        return [line for line in self._lines(names, held_out, margin) if line["score"] > 0]

    def thresholds(self, wanted: Wanted) -> dict[str, Line]:
        """This very run's, from its validation clips, and what they do on its test clips."""
        points, tested, found = operating_points(self.run, wanted), self.run.tested, {}
        for name, point, curve in zip(self.table.data.classes, points, curves(self.run, tested), strict=True):
            hits, false = curve.above(point.threshold)
            found[name] = {
                "threshold": None if point.threshold == NEVER else rounded(point.threshold),
                "too_few": point.doubt or None,
                "detections": hits + false,
                "precision": rounded(hits / (hits + false)) if hits + false else None,
                "recall": rounded(hits / curve.positives) if curve.positives else None,
                "false_alarms_an_hour": rounded(false / tested.hours),
            }
        return found

    @cached_property
    def _tested(self) -> TagScores:
        return self.table.task.by_clip(self.row.evidence[self.seed])

    def _lines(self, filenames: Array, found: TagScores, scores: Array) -> list[Line]:
        def names(which: Bools) -> str:
            return ", ".join(compress(self.table.data.classes, which)) or NOTHING

        wrong = np.flatnonzero(found.errors_by_clip())
        return [
            {
                "filename": str(filenames[clip]),
                "label": names(found.truth[clip]),
                "predicted": names(found.decisions[clip]),
                "score": round(float(scores[clip]), 6),
            }
            for clip in wrong[np.argsort(-scores[wrong], kind="stable")]
        ]


def _highest_false(found: TagScores) -> Array:
    return np.asarray(np.where(found.decisions & ~found.truth, found.scores, -np.inf).max(1))


def _lowest_missed(found: TagScores) -> Array:
    return np.asarray(np.where(found.truth & ~found.decisions, found.scores, np.inf).min(1))
