"""Two rows on the same test clips: how far apart they are, and on which classes and clips."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from bench.board.board import bounds, caveat_keys, rounded
from bench.board.common_clips import CommonClips
from bench.board.row import Row
from bench.board.table import Table
from bench.metrics import Difference, difference
from bench.metrics.arrays import ALPHA


@dataclass(frozen=True)
class Comparison:
    table: Table  # of `a`
    table_b: Table
    a: Row
    b: Row
    metric: str
    common: CommonClips | None = None  # set if the rows are on different versions of the data

    @property
    def classes(self) -> tuple[str, ...]:
        return self.common.classes if self.common else self.table.data.classes

    @property
    def gap(self) -> Difference:
        return difference(self.a.estimates[self.metric], self.b.estimates[self.metric])

    @property
    def winner(self) -> Row | None:
        """None where they cannot be told apart, or one is unfinished or has heard the test clips."""
        if self.gap.p >= ALPHA or self.unfinished or self.a.seen or self.b.seen:
            return None
        return (
            self.a if (self.gap.mean < 0) == self.table.task.metrics[self.metric].lower_is_better else self.b
        )

    @property
    def unfinished(self) -> list[Row]:
        return [row for row in (self.a, self.b) if row.is_unfinished]

    @property
    def board_p(self) -> float | None:
        """Of the board's own test of this pair, in the metric that it ranks by."""
        return self.table.adjusted_p(self.a, self.b)

    def as_dict(self) -> dict[str, Any]:
        """Every difference is A minus B. Classes and clips come with the widest gap first."""
        gap, measure = self.gap, self.table.task.metrics[self.metric].by_class
        by_class = zip(self.classes, self.a.by_class(measure), self.b.by_class(measure), strict=True)
        return {
            "dataset": self.a.spec.dataset,
            "split": self.table.key.split,
            "protocol": self.table.key.protocol,
            "metric": self.metric,
            "a": self._side(self.table, self.a),
            "b": self._side(self.table_b, self.b),
            "common": asdict(self.common, dict_factory=_build_json_object) if self.common else None,
            "difference": bounds(gap),
            "p": rounded(gap.p),
            "board_p": None if self.board_p is None else rounded(self.board_p),
            "better": self.winner.name if self.winner else None,
            "unfinished": [row.name for row in self.unfinished],
            "provisional": self.a.is_provisional or self.b.is_provisional,
            "class_measure": measure,
            "classes": _widest_first([{"class": name, **_gap(a, b)} for name, a, b in by_class]),
            "clips": self._clips(),
        }

    def _side(self, table: Table, row: Row) -> dict[str, Any]:
        run_ids = [record.id for record in row.records]
        found = {"name": row.name, "run_ids": run_ids, **bounds(row.estimates[self.metric])}
        return found | caveat_keys(table, row)

    def _clips(self) -> list[dict[str, Any]]:
        a, b = (np.mean([seed.errors_by_clip() for seed in row.evidence], axis=0) for row in (self.a, self.b))
        names, truths = (
            self.a.filenames,
            self.table.task.true_classes(self.a.evidence[0], self.classes),
        )
        return _widest_first(
            [
                {"clip": str(names[at]), **({"class": truths[at]} if truths else {}), **_gap(a[at], b[at])}
                for at in np.flatnonzero(~np.isclose(a, b))
            ]
        )


def _build_json_object(items: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: list(value) if isinstance(value, tuple) else value for key, value in items}


def _gap(a: float, b: float) -> dict[str, float | None]:
    return {"a": rounded(a), "b": rounded(b), "difference": rounded(a - b)}


def _widest_first(lines: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(lines, key=lambda line: -abs(line["difference"] or 0))
