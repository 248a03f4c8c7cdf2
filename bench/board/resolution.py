"""The result of resolving a name, and the one row or run that each command selects from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from bench.board.grouping import POOLED, grouped
from bench.board.row import Row
from bench.board.table import Table
from bench.console import note_once
from bench.errors import InputError, listed
from bench.records.workspace import Stored, Workspace


class RowMatch(NamedTuple):
    table: Table
    row: Row
    run: Stored  # the run that the name identifies, or else the row's first


@dataclass(frozen=True)
class Resolution:
    workspace: Workspace
    name: str
    matches: list[RowMatch]  # for a named fit, the rows of its source run
    fits: list[Stored]  # the finished `bench fit` runs that the name covers, the latest last
    named_run: Stored | None = None  # set if the name is a run's directory, id or unique id prefix

    def select_row(self) -> RowMatch:
        """Return the one matching row, with its folds pooled if possible."""
        named = self.named_run.record if self.named_run else None
        if not self.matches:
            record = named or self.fits[-1].record
            raise InputError(
                f"Run {record.spec.fitted_from or record.id} is on no leaderboard of the workspace "
                f"{self.workspace.root.absolute()}."
            )
        matches = self._select_local_matches()
        tables = prefer_pooled_tables(list(grouped(matches, lambda match: match.table)))
        by_table = {table: [match for match in matches if match.table is table] for table in tables}
        if len(tables) > 1:
            choices = [f"{by_table[table][0].run.record.id} for {describe_table(table)}" for table in tables]
            raise InputError(f"'{self.name}' is in {len(tables)} tables. Name a run: {listed(choices, 10)}.")
        match = require_one_row(self.name, by_table[tables[0]])
        if named and not named.spec.fitted_from and named.id != match.run.record.id:
            raise InputError(
                f"Run {named.id} is at a learning rate that validation did not choose. Its row has "
                f"{match.row.first.id}."
            )
        return match

    def select_model_run(self) -> Stored:
        """Return the run to predict with: the named run, or else the latest fit, or else the only run."""
        if self.named_run:
            return self.named_run
        scored = {run.record.id: run for match in self.matches for folds in match.row.seeds for run in folds}
        runs = prefer([*self.fits, *scored.values()], lambda run: self.workspace.ran(run.folder))
        if self.fits and len({run.record.spec.dataset for run in runs}) == 1:
            note_once(f"'{self.name}' resolves to {self.fits[-1].record.id}, its latest fit on all clips.")
            return self.fits[-1]
        if len(runs) > 1:
            choices = [f"{r.record.id} ({r.record.spec.dataset}, {r.record.spec.title()})" for r in runs]
            advice = "" if self.fits else f" Or train one on all clips with `bench fit {self.name}`."
            raise InputError(f"'{self.name}' fits {len(runs)} runs. Name one: {listed(choices, 10)}.{advice}")
        return runs[0]

    def select_only_run_id(self) -> str:
        """Return the id of the run to delete. Raise InputError if the name covers several runs."""
        if self.named_run:
            return self.named_run.record.id
        run_ids = {record.id for match in self._select_local_matches() for record in match.row.tried}
        run_ids |= {run.record.id for run in self.fits}
        if len(run_ids) > 1:
            raise InputError(
                f"'{self.name}' matches {len(run_ids)} runs, so nothing was deleted. Pass their ids: "
                f"{' '.join(sorted(run_ids))}"
            )
        return run_ids.pop()

    def _select_local_matches(self) -> list[RowMatch]:
        return prefer(self.matches, lambda match: self.workspace.ran(match.run.folder))


def prefer[T](items: list[T], is_preferred: Callable[[T], bool]) -> list[T]:
    """Return the `items` that satisfy `is_preferred`, or all of them if none does."""
    return [item for item in items if is_preferred(item)] or items


def prefer_pooled_tables(tables: list[Table]) -> list[Table]:
    """Return `tables` without the table of any fold that another of them pools."""
    pooled = {(t.key.protocol, test) for t in tables if t.key.split == POOLED for test in t.key.tests}
    return [t for t in tables if t.key.split == POOLED or (t.key.protocol, t.key.tests[0]) not in pooled]


def require_one_row(name: str, matches: list[RowMatch]) -> RowMatch:
    """Return the only element of `matches`, or raise an InputError that lists them."""
    if len(matches) == 1:
        return matches[0]
    rows = [match.row for match in matches]
    syntax = ""
    if len({row.spec.labels for row in rows}) > 1:
        syntax = "MODEL:REGIME or by "
    elif len({row.spec.method for row in rows}) > 1:
        syntax = "MODEL:METHOD or by "
    choices = [f"{row.first.id} for {row.name}" for row in rows]
    raise InputError(f"'{name}' fits {len(rows)} rows. Name one by {syntax}a run: {listed(choices, 10)}.")


def describe_table(table: Table) -> str:
    return f"{table.rows[0].spec.dataset} ({table.title})"
