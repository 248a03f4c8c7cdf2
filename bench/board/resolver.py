"""Resolve a name to runs. Every command that takes a run or a row calls `Resolver.resolve_name`.

docs/reference.md lists the rules. Nothing here writes to the workspace.
"""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any

from bench.board.grouping import grouped
from bench.board.naming import OUTDATED_MARK
from bench.board.resolution import Resolution, RowMatch, prefer
from bench.board.row import Row
from bench.board.state import State
from bench.board.table import Table, make_tables
from bench.board.versions import Staleness, VersionHistory, VersionStatus, get_retraining_key
from bench.console import note_once
from bench.errors import InputError, listed, unknown
from bench.files import slug
from bench.records.record import RECORD_FILE, Record
from bench.records.spec import RunSpec
from bench.records.workspace import Stored, Workspace
from bench.values import duration_as_typed

PREVIOUS_SUFFIX = "@previous"


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A row of a table with its fits, or one fit whose source run was deleted."""

    board: str
    record: Record  # of the first run
    runs: dict[str, Stored]  # by id: every ended run, at any learning rate, and the fits
    names: set[str]
    version: VersionStatus
    training_order: tuple[bool, float] = (False, 0)  # whether its command last reused it, and its end time
    table: Table | None = None
    row: Row | None = None

    @property
    def is_finished(self) -> bool:
        return self.record.status == "finished"


class Resolver:
    """Resolves names in `workspace`. It reads each board at most once."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._get_candidates = cache(self._read_candidates)

    def resolve_name(self, name: str, boards: Collection[str] = (), allow_prefix: bool = True) -> Resolution:
        """Resolve a run's directory, a run's id, a row's name or an id prefix, in that order of precedence.

        Args:
            name: A row's name means its runs on the current data, or with `@previous` on the version before.
            boards: The boards to search. Default: all.
            allow_prefix: Whether `name` may be the start of a run id.

        Raises:
            InputError: `name` matches no finished run on the requested version of the data.
        """
        if (Path(name) / RECORD_FILE).is_file():
            return self._resolve_run(name, Stored(Record.read(Path(name)), Path(name)))
        candidates, run_ids = self._match_name(name, boards, allow_prefix)
        if len(run_ids) == 1 and not name.endswith(PREVIOUS_SUFFIX):
            return self._resolve_run(name, candidates[0].runs[run_ids[0]])
        selected = self._select_version(name, candidates)
        finished = _drop_retrained([candidate for candidate in selected if candidate.is_finished])
        if not finished:
            raise InputError(f"'{name}' has no finished run. {selected[0].record.error}".strip())
        fits = {
            run_id: run
            for candidate in finished
            for run_id, run in candidate.runs.items()
            if run.record.spec.fitted_from
        }
        matches = [match for candidate in finished if (match := _build_row_match(candidate, run_ids))]
        return Resolution(self.workspace, name, matches, self.workspace.sort_fits(list(fits.values())))

    def find_boards(self, name: str) -> set[str]:
        """Return the boards on which `name` matches a run, on any version of the data."""
        if (Path(name) / RECORD_FILE).is_file():
            return {slug(Record.read(Path(name)).spec.dataset)}
        return {candidate.board for candidate in self._match_name(name, (), allow_prefix=True)[0]}

    def _match_name(
        self, name: str, boards: Collection[str], allow_prefix: bool
    ) -> tuple[list[_Candidate], list[str]]:
        """Return the candidates that match `name`, and the matching run ids if it is an id or a prefix."""
        stem = name.removesuffix(PREVIOUS_SUFFIX)
        boards = sorted(boards) or self.workspace.datasets()
        candidates = [candidate for board in boards for candidate in self._get_candidates(board)]
        if not candidates:
            raise InputError(f"There are no runs in the workspace {self.workspace.root.absolute()}.")
        # A row's name precedes an id prefix, since `panns` also starts the ids of `panns-attention`.
        if named := [candidate for candidate in candidates if stem in candidate.names]:
            return named, []
        known_ids = {run_id for candidate in candidates for run_id in candidate.runs}
        run_ids = {i for i in known_ids if i == stem or (allow_prefix and stem and i.startswith(stem))}
        if not run_ids:
            specs = [candidate.record.spec for candidate in candidates]
            names = {f"{spec.model.name}:{spec.labels if spec.regime else spec.method}" for spec in specs}
            names |= {spec.model.name for spec in specs}
            is_like_id = any(stem.startswith(f"{slug(spec.model.name)}-") for spec in specs)
            raise unknown("model or run", name, known_ids if is_like_id else names)
        return [candidate for candidate in candidates if run_ids & candidate.runs.keys()], sorted(run_ids)

    def _resolve_run(self, name: str, run: Stored) -> Resolution:
        record = run.record
        if record.status != "finished":
            raise InputError(f"Run {name} has not finished. {record.error}".strip())
        source_id = record.spec.fitted_from or record.id
        candidates = [c for c in self._get_candidates(slug(record.spec.dataset)) if record.id in c.runs]
        if candidates and candidates[0].version.staleness == Staleness.DATA_CHANGED:
            note_once(f"Run {record.id} is outdated: {record.spec.dataset} has changed since it was trained.")
        matches = [match for candidate in candidates if (match := _build_row_match(candidate, [source_id]))]
        return Resolution(
            self.workspace, name, prefer(matches, lambda m: m.run.record.id == source_id), [], run
        )

    def _select_version(self, name: str, candidates: list[_Candidate]) -> list[_Candidate]:
        """Return the `candidates` on the version of the data that `name` requests."""
        is_previous = name.endswith(PREVIOUS_SUFFIX) or OUTDATED_MARK in name
        select = _select_previous if is_previous else _select_current
        by_board = grouped(candidates, lambda candidate: candidate.board)
        selected = {board: select(group) for board, group in by_board.items()}
        # If the workspace's own runs are outdated, the name must not fall back to another dataset's run.
        boards = prefer(
            list(by_board),
            lambda board: any(self.workspace.ran(r.folder) for c in by_board[board] for r in c.runs.values()),
        )
        missing = [board for board in boards if not selected[board]]
        if is_previous and missing == boards:
            raise InputError(f"'{name}' matches no run on an earlier version of {listed(boards)}.")
        if missing and not is_previous:
            record = (_select_previous(by_board[missing[0]]) or by_board[missing[0]])[0].record
            other_ids = [c.record.id for board in boards for c in selected[board]]
            raise InputError(
                f"'{name}' has only outdated runs on {missing[0]}: its audio or labels have changed since. "
                f"Train it again with `{record.command}`, or name the outdated run as "
                f"{name}{PREVIOUS_SUFFIX} or {record.id}."
                + (f" On other data sets it matches {listed(other_ids, 10)}." if other_ids else "")
            )
        return [candidate for group in selected.values() for candidate in group]

    def _read_candidates(self, board: str) -> list[_Candidate]:
        state = State.read(self.workspace.boards / board)
        runs = {run.record.id: run for run in self.workspace.records(board, fitted=True)}
        tested = [run for run in runs.values() if not run.record.spec.fitted_from]
        fits = [run for run in runs.values() if run.record.spec.fitted_from and run.record.outcome]
        candidates = []
        for table in make_tables(tested, state.rank_by, state):
            for row in table.rows:
                row_runs = {record.id: runs[record.id] for record in row.tried + row.failed}
                row_runs |= {fit.record.id: fit for fit in fits if fit.record.spec.fitted_from in row_runs}
                names = {*_list_spec_names(row.spec), row.name, row.name.replace(OUTDATED_MARK, "")}
                order = (
                    row.first.id in state.preferred_runs,
                    max(r.ended or 0 for r in row.tried + row.failed),
                )
                candidates.append(
                    _Candidate(board, row.first, row_runs, names, row.version, order, table, row)
                )
        history = VersionHistory([run.record for run in tested], state)
        for fit in fits:
            if (record := fit.record).spec.fitted_from not in runs:
                names, version = _list_spec_names(record.spec), history.get_status(record)
                candidates.append(_Candidate(board, record, {record.id: fit}, names, version))
        return candidates


def _list_spec_names(spec: RunSpec) -> set[str]:
    """Return MODEL with every subset of :METHOD, :REGIME and :PORTION, in that order."""
    portion = duration_as_typed(spec.label_time) if spec.label_time else f"{100 * spec.train_share:g}%"
    parts = [spec.method, *([spec.labels] if spec.regime else []), portion]
    subsets = (subset for size in range(len(parts) + 1) for subset in combinations(parts, size))
    return {":".join([spec.model.name, *subset]) for subset in subsets}


def _build_row_match(candidate: _Candidate, run_ids: Collection[str]) -> RowMatch | None:
    """Return the candidate's row, with its first scored run among `run_ids`, or else with its first."""
    if not (candidate.table and candidate.row and candidate.row.seeds):
        return None
    runs = [run for folds in candidate.row.seeds for run in folds]
    return RowMatch(candidate.table, candidate.row, prefer(runs, lambda run: run.record.id in run_ids)[0])


def _select_current(candidates: list[_Candidate]) -> list[_Candidate]:
    """Return the current `candidates`, or else those on the latest earlier split of the current data."""
    usable = [c for c in candidates if c.version.staleness != Staleness.DATA_CHANGED]
    current = [candidate for candidate in usable if not candidate.version.is_outdated]
    return current or _select_maxima(usable, lambda c: c.version.split_recency, _get_split_name)


def _select_previous(candidates: list[_Candidate]) -> list[_Candidate]:
    """Return the finished `candidates` on the latest outdated version of the data."""
    outdated = [c for c in candidates if c.version.is_outdated and c.is_finished]
    latest = _select_maxima(outdated, lambda c: c.version.content_recency, lambda _: None)
    return _select_maxima(latest, lambda c: c.version.split_recency, _get_split_name)


def _drop_retrained(candidates: list[_Candidate]) -> list[_Candidate]:
    """Drop the rows that were trained again: under a later harness, or by the same command."""

    def get_system_key(candidate: _Candidate) -> Hashable:
        spec = candidate.record.spec
        return candidate.table, spec.model.name, spec.method, spec.labels, spec.portion

    candidates = _select_maxima(candidates, lambda c: c.record.spec.harness, get_system_key)
    return _select_maxima(
        candidates, lambda c: c.training_order, lambda c: (c.table, get_retraining_key(c.record))
    )


def _select_maxima(
    candidates: list[_Candidate],
    get_value: Callable[[_Candidate], Any],
    get_group: Callable[[_Candidate], Hashable],
) -> list[_Candidate]:
    """Return the `candidates` that have the highest value of their group."""
    maxima = {key: max(map(get_value, group)) for key, group in grouped(candidates, get_group).items()}
    return [candidate for candidate in candidates if get_value(candidate) == maxima[get_group(candidate)]]


def _get_split_name(candidate: _Candidate) -> Hashable:
    return candidate.table.key._replace(tests=()) if candidate.table else None
