"""A data set's leaderboard, and its rows as plain values."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bench.board.row import Row
from bench.board.state import State
from bench.board.table import Table, make_tables
from bench.errors import unknown
from bench.metrics import Difference, Estimate
from bench.plugins.dataset import Card, Published
from bench.records.workspace import Stored, distinct
from bench.tasks import TASKS


@dataclass(frozen=True, eq=False)
class Board:
    dataset: str
    card: Card
    tables: list[Table]
    rank_by: str | None = None  # as it was asked for; each table knows its own
    experiments: Sequence[str] = ()

    def with_tables_of(self, run_ids: Collection[str]) -> "Board":
        """Without the tables that hold none of those runs."""
        tables = [
            table
            for table in self.tables
            if any(record.id in run_ids for row in table.rows for record in row.tried + row.failed)
        ]
        return replace(self, tables=tables or self.tables)

    def rows(self) -> list[dict[str, Any]]:
        """What `--format json` prints."""
        rows = []
        for table in self.tables:
            rows += [self._row(table, row) for row in table.rows]
            for name, found in table.references.items():
                baseline = {"model": name, "metrics": _metrics(found), "reference": True}
                rows.append(self._base(table) | baseline | {"outdated": table.outdated})
        return rows + [self._published(figure) for figure in self.card.published]

    def _base(self, table: Table | None) -> dict[str, Any]:
        return {
            "dataset": self.dataset,
            "model": "",
            "weights": "none",
            "method": None,
            "labels": "strong",
            "train_share": None,
            "label_seconds": None,
            "split": table.key.split if table else "",
            "task": table.key.task if table else None,
            "protocol": table.key.protocol if table else "paper",
            "runs": 0,
            "rank": None,
            "rank_worst": None,
            "leaked": table.leaked if table else None,
            "metrics": {},
            "reference": False,
            "published": table is None,
            "synthetic": self.card.synthetic,
            "table": table.id if table else None,
        }

    def _row(self, table: Table, row: Row) -> dict[str, Any]:
        return self._base(table) | {
            "model": row.model,
            "weights": row.spec.weights.kind,
            "labels": row.spec.labels,
            "runs": len(row.records),
            "method": None if row.first.outside else row.spec.method,
            "train_share": row.spec.train_share,
            "label_seconds": row.spec.label_time or row.label_seconds,
            "label_seconds_used": row.label_seconds,
            "training_clips": row.training_clips,
            "rank": row.rank,
            "rank_worst": row.rank_worst,
            "metrics": _metrics(row.estimates),
            "rank_by": table.rank_by,
            "provisional": row.rank is not None
            and (row.is_provisional or (table.provisional and row in table.leading)),
            "split_seed": table.key.seed,
            "grouped": row.first.data.grouped,
            "pretraining": row.first.pretraining,
            "settings": row.settings | row.regime_settings,
            "seeds": [folds[0].record.spec.seed for folds in row.seeds],
            "lr": row.rates[0] if len(row.rates) == 1 else None,
            "lr_by_fold": row.rates if len(row.rates) > 1 else None,
            "lr_tried": row.rates_tried,
            "scoring": table.key.scoring._asdict() if table.task.is_timed else None,
            **caveat_keys(table, row),
            "outside": row.first.outside,
            "cost": row.cost.model_dump() if row.cost else None,
            "run_ids": [record.id for record in row.records],
            "failed": [{"run": record.id, "cause": record.error} for record in row.failed],
        }

    def _published(self, figure: Published) -> dict[str, Any]:
        metrics = {name: {"mean": mean, "low": None, "high": None} for name, mean in figure.metrics.items()}
        return self._base(None) | {
            **figure.model_dump(include={"model", "weights", "labels", "split", "lr", "budget", "where"}),
            "metrics": metrics,
            "reference": True,
            "citation": self.card.published_in,
        }


def build_board(
    dataset: str,
    stored: Sequence[Stored],
    rank_by: str | None = None,
    card: Card | None = None,
    experiments: Sequence[str] = (),
    state: State | None = None,
) -> Board:
    """Rank a data set's runs. `card` serves a board with no runs, which shows published figures alone."""
    ended = distinct(list(stored))
    tasks = {run.record.spec.task for run in ended} or set(TASKS)
    known = [metric for task in tasks for metric in TASKS[task].metrics]
    if rank_by is not None and rank_by not in known:
        raise unknown("metric", rank_by, known)
    tables = make_tables(ended, rank_by, state)
    for table in tables:
        table.rank()
    if tables:
        dataset, card = tables[0].rows[0].spec.dataset, tables[0].data.card
    return Board(dataset, card or Card(title=dataset), tables, rank_by, experiments)


def caveat_keys(table: Table, row: Row) -> dict[str, Any]:
    """What must go with a row's figures, wherever they are given as plain values."""
    return {
        "grouping": row.first.data.grouping,
        "leaked": table.leaked,
        "seen": row.seen,
        "outdated": row.version.is_outdated,
        "pretraining_overlap": list(row.first.overlap),
        "quick": row.is_quick,
        "budget_seconds": row.first.budget,
        "still_improving": row.still_improving,
    }


def rounded(value: float) -> float | None:
    """A number for JSON, without the last digits, which differ between machines."""
    return round(float(value), 10) + 0.0 if math.isfinite(value) else None


def bounds(found: Estimate | Difference) -> dict[str, float | None]:
    return {"mean": rounded(found.mean), "low": rounded(found.low), "high": rounded(found.high)}


def _metrics(estimates: Mapping[str, Estimate]) -> dict[str, dict[str, float | None]]:
    return {name: bounds(found) for name, found in estimates.items()}
