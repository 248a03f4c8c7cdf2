"""Select the two rows that `bench compare` compares: in one table, or on two versions of one dataset."""

from collections.abc import Collection

from bench.board.common_clips import restrict_to_common_clips
from bench.board.comparison import Comparison
from bench.board.evidence_subsets import METRICS_OF_ALL_CLASSES
from bench.board.grouping import grouped
from bench.board.resolution import RowMatch, describe_table, prefer, prefer_pooled_tables, require_one_row
from bench.board.resolver import PREVIOUS_SUFFIX, Resolver
from bench.board.row import Row
from bench.board.table import Table
from bench.board.versions import get_data_version
from bench.errors import InputError, listed, unknown
from bench.records.workspace import Workspace

type MatchesByTable = dict[Table, list[RowMatch]]


def compare_rows(
    workspace: Workspace, name_a: str, name_b: str, boards: Collection[str], metric: str | None
) -> Comparison:
    """Compare the rows that two names resolve to.

    Args:
        boards: The boards to search. If empty, those on which both names match.
        metric: Default: the metric that the board ranks by.
    """
    resolver = Resolver(workspace)
    boards = boards or resolver.find_boards(name_a) & resolver.find_boards(name_b)
    matches_a, matches_b = (_resolve_rows(resolver, name, boards) for name in (name_a, name_b))
    table_a, table_b = _select_tables(workspace, name_a, name_b, matches_a, matches_b)
    a = require_one_row(name_a, matches_a[table_a]).row
    b = require_one_row(name_b, matches_b[table_b]).row
    if a is b:
        raise InputError(
            f"'{name_a}' and '{name_b}' are the same row, {a.name}. A row pools its seeds, folds and "
            f"learning rates. MODEL{PREVIOUS_SUFFIX} names a row on the previous version of the data."
        )
    metric = metric or table_a.rank_by
    if metric not in table_a.task.metrics:
        raise unknown("metric", metric, table_a.task.metrics)
    common = None
    if _are_versions(a, b):
        a, b, common = restrict_to_common_clips(a, b)
    for row in (a, b):
        if metric not in row.estimates:
            raise InputError(f"{row.name} has no {metric}. Choose from: {', '.join(row.estimates)}.")
    if common and common.excluded_classes and metric in METRICS_OF_ALL_CLASSES:
        choices = [name for name in a.estimates if name not in METRICS_OF_ALL_CLASSES]
        raise InputError(
            f"{metric} cannot be restricted to the common classes. Choose from: {', '.join(choices)}."
        )
    return Comparison(table_a, table_b, a, b, metric, common)


def _resolve_rows(resolver: Resolver, name: str, boards: Collection[str]) -> MatchesByTable:
    resolution = resolver.resolve_name(name, boards)
    return grouped(resolution.matches or [resolution.select_row()], lambda match: match.table)


def _select_tables(
    workspace: Workspace, name_a: str, name_b: str, matches_a: MatchesByTable, matches_b: MatchesByTable
) -> tuple[Table, Table]:
    """Return one table twice if it holds both names, or else the tables of two versions of the data."""
    pairs = [(table, table) for table in matches_a if table in matches_b] or [
        (table_a, table_b)
        for table_a, (a, *_) in matches_a.items()
        for table_b, (b, *_) in matches_b.items()
        if _are_versions(a.row, b.row)
    ]
    if not pairs:
        tables_a, tables_b = (listed(list(map(describe_table, each)), 3) for each in (matches_a, matches_b))
        raise InputError(
            f"'{name_a}' and '{name_b}' were not scored on the same test clips under one protocol, so they "
            f"cannot be compared. '{name_a}' is on {tables_a}; '{name_b}' is on {tables_b}."
        )
    pairs = prefer(
        pairs, lambda pair: any(workspace.ran(r.seeds[0][0].folder) for table in pair for r in table.scored)
    )
    pairs = prefer(pairs, lambda pair: len({(table.key.split, table.key.seed) for table in pair}) == 1)
    for side in (0, 1):
        pooled = prefer_pooled_tables([pair[side] for pair in pairs])
        pairs = [pair for pair in pairs if pair[side] in pooled]
    if len(pairs) > 1:
        choices = [f"{matches_a[table][0].run.record.id} for {describe_table(table)}" for table, _ in pairs]
        raise InputError(
            f"'{name_a}' and '{name_b}' meet in {len(pairs)} tables. Name a data set, or a run in place of "
            f"'{name_a}': {listed(choices, 10)}."
        )
    return pairs[0]


def _are_versions(a: Row, b: Row) -> bool:
    """Return whether `a` and `b` have one task and protocol, on two versions of a dataset or of its split."""
    if len({(spec.dataset, spec.task, spec.protocol) for spec in (a.spec, b.spec)}) > 1:
        return False
    if a.spec.split.data == b.spec.split.data or not (a.version.is_outdated or b.version.is_outdated):
        return False
    version_a, version_b = get_data_version(a.first), get_data_version(b.first)
    return version_a.content != version_b.content or version_a.split_name == version_b.split_name
