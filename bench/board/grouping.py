"""Which runs share a row, which rate stands for it, and which rows share a table."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from bench.board.row import Row, rate
from bench.metrics import Scoring
from bench.plugins.dataset import TaskName
from bench.records.spec import Protocol
from bench.records.workspace import Stored

POOLED = "folds"


class TableKey(NamedTuple):
    protocol: Protocol
    task: TaskName
    split: str
    seed: int
    tests: tuple[str, ...]  # the digest of the test clips; one for each fold where they are pooled
    scoring: Scoring


def grouped[T, K: Hashable](items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def natural(name: str) -> list[str | int]:
    """A sort key that puts fold2 before fold10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


def group_runs(stored: Sequence[Stored]) -> dict[TableKey, list[Row]]:
    pooled: dict[TableKey, list[Row]] = defaultdict(list)
    single: dict[TableKey, list[Row]] = defaultdict(list)
    needed: set[TableKey] = set()
    for family in grouped(stored, _family).values():
        parts = grouped(sorted(family, key=lambda run: natural(run.record.spec.split.name)), _table_key)
        whole = _pool(list(parts.values()))
        if whole:
            tests = tuple(key.tests[0] for key in parts)
            pooled[next(iter(parts))._replace(split=POOLED, tests=tests)].append(whole)
        for key, runs in parts.items():
            row = _row(runs)
            single[key].append(row)
            if whole is None or _has_more(row, whole):
                needed.add(key)
    return {**pooled, **{key: rows for key, rows in single.items() if key in needed}}


def _has_more(fold: Row, whole: Row) -> bool:
    """Whether a fold has runs that the pooled row could not use."""
    pooled = {record.id for record in whole.tried}
    return len(fold.seeds) > len(whole.seeds) or any(record.id not in pooled for record in fold.tried)


def _family(run: Stored) -> Hashable:
    split = run.record.spec.split
    part = None if split.folds else (split.name, split.test)
    return run.record.spec.variant(), split.seed, split.folds, split.data, part


def _table_key(run: Stored) -> TableKey:
    spec = run.record.spec
    return TableKey(
        spec.protocol,
        spec.task,
        spec.split.name,
        spec.split.seed,
        (spec.split.test,),
        Scoring(**spec.scoring),
    )


def _row(runs: list[Stored]) -> Row:
    """The row on one split. Each fold chooses its own rate, as it validates on another's test clips."""
    runs = sorted(runs, key=lambda run: (run.record.spec.seed, rate(run.record) or 0))
    finished = [run for run in runs if run.record.status == "finished"]
    by_rate = grouped(finished, lambda run: rate(run.record))
    chosen = max(by_rate.values(), key=_merit, default=[])
    failed = [run.record for run in runs if run.record.status == "failed"]
    return Row([[run] for run in chosen], [run.record for run in finished], failed)


def _merit(seeds: list[Stored]) -> tuple[int, float, float]:
    """Most seeds first, so that one lucky seed cannot displace three; the lower rate breaks a tie."""
    return len(seeds), fmean(run.record.merit for run in seeds), -(rate(seeds[0].record) or 0)


def _pool(folds: list[list[Stored]]) -> Row | None:
    """The row of the seeds that have every fold. A row that failed on every fold stays one row too."""
    if len(folds) != folds[0][0].record.spec.split.folds:
        return None
    done = [{run.record.spec.seed for run in fold if run.record.status == "finished"} for fold in folds]
    whole = set.intersection(*done)
    # Seeds that were run on some folds alone have no say in the rate.
    rows = [
        _row([run for run in fold if run.record.spec.seed in whole or run.record.status == "failed"])
        for fold in folds
    ]
    by_seed = grouped((run for row in rows for (run,) in row.seeds), lambda run: run.record.spec.seed)
    seeds = [runs for runs in by_seed.values() if len(runs) == len(folds)]
    if any(done) and not seeds:
        return None
    return Row(seeds, [r for row in rows for r in row.tried], [r for row in rows for r in row.failed])
