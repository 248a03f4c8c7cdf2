"""One ranked table: the rows that were scored on the same test clips under one protocol."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf

from bench.board.grouping import POOLED, TableKey, group_runs, grouped, natural
from bench.board.naming import name_rows
from bench.board.row import Row, unique
from bench.board.state import State
from bench.board.versions import VersionHistory
from bench.files import digest, slug
from bench.metrics import Estimate, rank
from bench.metrics.ranking import Ranking
from bench.records.record import DataFacts
from bench.records.workspace import Stored
from bench.tasks import TASKS, Task


@dataclass(eq=False)
class Table:
    key: TableKey
    rows: list[Row]
    rank_by: str
    twin: bool = False  # another table has the same split name, on other test clips
    beside_other_tasks: bool = False
    beside_other_scoring: bool = False

    @property
    def outdated(self) -> bool:
        return all(row.version.is_outdated for row in self.rows)

    @property
    def latest_rows(self) -> list[Row]:
        """The rows that compete for ranks: the current ones, or else those on the table's latest version."""
        latest = max(row.version.recency for row in self.rows)
        return [row for row in self.rows if not row.version.is_outdated or row.version.recency == latest]

    @property
    def _describing_rows(self) -> list[Row]:
        """The scored rows that supply the table's data facts and baselines."""
        return [row for row in self.latest_rows if row.seeds] or self.scored

    @property
    def task(self) -> Task:
        return TASKS[self.key.task]

    @property
    def lower_is_better(self) -> bool:
        return self.task.metrics[self.rank_by].lower_is_better

    @property
    def scored(self) -> list[Row]:
        return [row for row in self.rows if row.seeds]

    @property
    def ranked(self) -> list[Row]:
        return [row for row in self.rows if row.rank is not None]

    @property
    def leading(self) -> list[Row]:
        """The ranked rows with the most labelling time, which the main table shows."""
        rows = self.ranked
        return [row for row in rows if row.spec.label_time == rows[0].spec.label_time]

    @property
    def data(self) -> DataFacts:
        return max(
            (row.first.data for row in self._describing_rows or self.rows),
            key=lambda data: data.sizes["train"],
        )

    @property
    def folds(self) -> list[DataFacts]:
        """The facts of each fold, or of the one split, from the row that leaks most."""
        each = [[run.record.data for run in row.seeds[0]] for row in self._describing_rows] or [[self.data]]
        return max(each, key=lambda folds: sum(fold.leaked or 0 for fold in folds))

    @property
    def leaked(self) -> int | None:
        counts = [fold.leaked for fold in self.folds]
        return sum(filter(None, counts)) or (None if None in counts else 0)

    @property
    def hardware(self) -> list[str]:
        return unique(row.cost.hardware for row in self.scored if row.cost)

    @property
    def provisional(self) -> bool:
        return any(row.is_provisional for row in self.leading)

    @property
    def training_side(self) -> float | None:
        """The training side's share of the clips, where the split is a ratio."""
        try:
            train, test = map(float, self.key.split.split(":"))
        except ValueError:
            return None
        return train / (train + test)

    @property
    def title(self) -> str:
        key = self.key
        split = f"All {len(key.tests)} folds, pooled" if key.split == POOLED else f"Split {key.split}"
        seed = f"split seed {key.seed}" if key.seed else ""
        task = f"task {key.task}" if self.beside_other_tasks else ""
        test = f"test set {digest(key.tests)[:6]}" if self.twin else ""
        paper = "paper protocol" * (key.protocol == "paper")
        return ", ".join(
            filter(None, [split, task, seed, test, self._tolerances, paper, "outdated" * self.outdated])
        )

    @property
    def _tolerances(self) -> str:
        changes = self.key.scoring.changes() if self.beside_other_scoring else {}
        return ", ".join(f"{name.replace('_', ' ')} {value:g}" for name, value in changes.items())

    @property
    def id(self) -> str:
        key = self.key
        seed = f"seed{key.seed}" if key.seed else ""
        task = key.task * self.beside_other_tasks
        return slug(
            f"{key.protocol} {task} {key.split} {seed} {digest(key.tests)[:6] * self.twin} {self._tolerances}"
        )

    @cached_property
    def references(self) -> dict[str, dict[str, Estimate]]:
        """The scores of the task's reference rows, by name. The last is the one to beat."""
        for row in self._describing_rows:
            folds = [(run.tested.evidence, run.record.data.class_shares) for run in row.seeds[0]]
            if found := self.task.references(folds, row.groups, self.key.scoring):
                return found
        return {}

    @cached_property
    def _rankings(self) -> list[tuple[list[Row], Ranking]]:
        """Rows compete with those that had the same labelling time, from no limit down to the least.

        Each ranking is by score. A row that lacks the metric, saw test clips or is superseded is in none.
        """
        rows = [row for row in self.latest_rows if self.rank_by in row.estimates and not row.seen]
        rows.sort(
            key=lambda row: round(row.estimates[self.rank_by].mean, 10) * (1 if self.lower_is_better else -1)
        )
        by_time = grouped(rows, lambda row: row.spec.label_time or inf)
        return [
            (
                by_time[time],
                rank([row.estimates[self.rank_by] for row in by_time[time]], self.lower_is_better),
            )
            for time in sorted(by_time, reverse=True)
        ]

    def rank(self) -> None:
        for rows, ranking in self._rankings:
            for row, best, worst in zip(rows, ranking.best, ranking.worst, strict=True):
                row.rank, row.rank_worst = best, worst
        rest = sorted(
            (row for row in self.rows if row.rank is None),
            key=lambda row: (not row.seeds, row.version.is_outdated),
        )
        self.rows = [row for rows, _ in self._rankings for row in rows] + rest

    def beats(self, row: Row, other: Row) -> bool:
        """Of two rows in the leading ranking."""
        rows, ranking = self._rankings[0]
        return bool(ranking.beats[rows.index(row), rows.index(other)])

    def adjusted_p(self, row: Row, other: Row) -> float | None:
        """Of their difference, allowing for every pair of their ranking. None where they share none."""
        for rows, ranking in self._rankings:
            if row in rows and other in rows:
                return float(ranking.p[rows.index(row), rows.index(other)])
        return None


def make_tables(
    stored: Sequence[Stored], rank_by: str | None = None, state: State | None = None
) -> list[Table]:
    """The tables, the main one first. Nothing is scored until a row's estimates are asked for.

    `state` determines which version of the data is current. Without it, that of the latest run is.
    """
    tables, history = [], VersionHistory([run.record for run in stored], state or State())
    for key, rows in group_runs(stored).items():
        for row in rows:
            row.version = history.get_status(row.first)
        name_rows(rows)
        task = TASKS[key.task]
        metric = rank_by if rank_by and rank_by in task.metrics else task.headline
        tables.append(Table(key, sorted(rows, key=lambda row: (row.name, row.first.id)), metric))
    for alike in grouped(tables, lambda table: table.key._replace(tests=())).values():
        for table in alike:
            table.twin = len(alike) > 1
            table.beside_other_tasks = any(other.key.task != table.key.task for other in tables)
            table.beside_other_scoring = any(other.key.scoring != table.key.scoring for other in tables)
    return sorted(tables, key=_prominence)


def _prominence(table: Table) -> tuple[object, ...]:
    key, doubt = table.key, {"given": 0, "sound": 2, "none": 3}.get(table.data.grouping, 1)
    kind = (not table.scored, table.outdated, key.protocol != "strict", doubt, key.split != POOLED)
    return *kind, -len(table.scored), -(table.training_side or 1), natural(key.split), key
