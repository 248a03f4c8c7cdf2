"""The sentences that go with a table: what it is, its caveats and its methods."""

from collections.abc import Sequence

from bench.board.grouping import POOLED, grouped
from bench.board.naming import shown
from bench.board.row import IMPROVING, OVERLAP, Row, pairs, unique
from bench.board.table import Table
from bench.errors import listed
from bench.metrics import can_rank
from bench.metrics.psds import MIN_INTERVAL_SECONDS
from bench.records.record import leak_text, seen_text
from bench.report.cells import PROVISIONAL, counted, metric_name, number, rate_text
from bench.report.document import Cell, Tabular, tabular
from bench.values import duration_text

_STRICT = (
    "Strict protocol: the epoch, the learning rate, thresholds and normalisation come from training and "
    "validation data, and the test set is scored once. Where several learning rates were tried, a row "
    "shows the one with the best mean validation score, among those with the most seeds."
)
_PAPER = (
    "Paper protocol: the checkpoint and the learning rate were chosen on the test clips, so these scores "
    "are optimistic and cannot be compared with strict ones."
)
_OUTDATED = (
    "Outdated: the data, or the way it is split, has changed since the runs with that mark. They are not "
    "ranked among current rows."
)
_TOO_FEW = "The test clips come from fewer than six sources, too few for any gap to separate two rows."
_NO_INTERVAL = (
    f"A score without an interval has too little test data for one: PSDS needs {MIN_INTERVAL_SECONDS:.0f} s "
    "of audio, and the segment error rate two recordings."
)
_FOLDS = "Each fold chooses its own learning rate, and the folds' test clips are pooled before scoring."
_STATISTICS = (
    "A score is the mean over seeds. Its 95% interval comes from a jackknife over source recordings, with a "
    "t-based term for the spread between seeds. It allows for the metric's bias on small classes, so the "
    "score may lie at one end of it. Rows are in order of score. A rank such as 1\u20132 is the "
    "range that a row could hold, given which rows beat it and which it beats in a paired step-down max-T "
    "test of all pairs at 5%. With fewer than 100 recordings or several seeds, a pair must also pass Holm's "
    "test."
)


def summary(table: Table) -> str:
    if not table.scored:
        return "No run has finished."
    row = table.scored[0]
    source = "source group" if table.data.card.synthetic else "recording"
    found = {"given": "", "column": " (by a column)"}.get(
        table.data.grouping, f" (guessed from the {table.data.grouping})"
    )
    recordings = (
        f" from {counted(len(set(row.groups)), source)}{found}" if table.data.grouped else ", ungrouped"
    )
    direction = " (lower is better)" if table.lower_is_better else ""
    return (
        f"{counted(len(row.groups), 'test clip')}{recordings}. Ranked by {metric_name(table.rank_by)}"
        f"{direction}, with 95% intervals; a range of ranks means that rows cannot be told apart."
    ) + " Rows with less labelling time are in the table of equal effort." * (table.leading != table.ranked)


def caveats(table: Table, only: Sequence[Row] = ()) -> list[str]:
    """All that a reader must know before quoting the table, or `only` some rows without their ranks."""
    rows = only or table.scored
    strict = table.key.protocol == "strict"
    conditional = {
        _OUTDATED: any(row.version.is_outdated for row in only or table.rows),
        _PAPER: not strict,
        _TOO_FEW: not only and not can_rank([row.estimates[table.rank_by] for row in table.ranked]),
        _NO_INTERVAL: any(not each.has_interval for row in rows for each in row.estimates.values()),
        f"{PROVISIONAL} Provisional: where a row has one seed, a rank compares these trained models only. "
        "Add seeds (--seeds 0,1,2) to rank the methods.": table.provisional and not only,
        f"{IMPROVING} Still improving when its training ended, so it gets no share and no verdict.": any(
            row.still_improving for row in rows
        ),
        "An outside system was scored from its own predictions; how it was trained and tuned is not "
        "known here.": any(row.first.outside for row in rows),
        "The data is ungrouped: clips of one recording may be on both sides of the split, which flatters "
        "the scores and narrows the intervals.": any(not row.first.data.grouped for row in rows),
        table.task.caveat: bool(table.task.caveat and rows),
        "A quick row is a trial, with a small model and few epochs.": any(row.is_quick for row in rows),
        **{
            f"{OVERLAP} {row.model}: {row.first.describe_overlap()}": True
            for row in rows
            if row.first.overlap
        },
        **{
            f"Shortened to fit a budget of {duration_text(time)}: {listed(names, 8)}.": True
            for time, names in _budgets(rows).items()
        },
        **{table.task.settings_text(row.spec.scoring, row.spec.recipe): True for row in rows},
        table.task.earlier_harness: any(
            row.spec.harness < table.task.harness and not row.first.outside for row in rows
        ),
    }
    data_notes = unique(
        note
        for row in only or table.latest_rows
        for run in row.records or row.failed
        for note in run.data.notes
    )
    stated = [sentence for sentence, holds in conditional.items() if holds and sentence]
    return _leak(table, rows) + data_notes + stated


def methods(tables: Sequence[Table]) -> str:
    keys = [table.key for table in tables]
    conditional = {
        _STRICT: any(key.protocol == "strict" for key in keys),
        _PAPER: any(key.protocol == "paper" for key in keys),
        _FOLDS: any(key.split == POOLED for key in keys),
        "A probe fits a head on the frozen model, and its training time includes encoding its clips.": any(
            row.spec.method == "probe" for table in tables for row in table.rows
        ),
        _STATISTICS: True,
        **{table.task.methods: True for table in tables if table.scored},
    }
    return " ".join(sentence for sentence, holds in conditional.items() if holds)


def sizes(table: Table) -> str:
    counts = table.data.sizes
    parts = ", ".join(
        f"{counts[part]:,} {part}" for part in ("train", "validation", "test") if counts.get(part)
    )
    where = " in the first fold" if table.key.split == POOLED else ""
    return f"Classes: {len(table.data.classes)}. Clips{where}: {parts}."


def budgets(table: Table) -> Tabular:
    return tabular(
        [
            {
                "Model": row.name,
                "Length": "up to " * bool(row.spec.recipe.get("patience")) + row.spec.length,
                "Batch": number(row.spec.recipe.get("batch_size"), "g"),
                "Crop": number(row.spec.recipe.get("crop_seconds") or None, "g", " s"),
                "Learning rate": Cell(
                    " / ".join(map(rate_text, row.rates)) + " by fold" * (len(row.rates) > 1),
                    max(row.rates, default=None),
                ),
                "Learning rates tried": ", ".join(map(rate_text, row.rates_tried))
                * (len(row.rates_tried) > 1),
                "Seeds": number(len(row.seeds), "d"),
                "Seed numbers": ", ".join(shown(folds[0].record.spec.seed) for folds in row.seeds),
                "Runs": number(len(row.records), "d"),
                "First run": row.first.id,
            }
            for row in table.scored
        ]
    )


def long_settings(table: Table, with_trials: bool = True) -> list[str]:
    """The settings that the main table cut short, in full."""
    return unique(
        f"{row.system}: {pairs(row.settings)}"
        for row in table.scored
        if row.named_settings != row.settings and (with_trials or not row.is_quick)
    )


def _budgets(rows: Sequence[Row]) -> dict[float, list[str]]:
    shortened = grouped((row for row in rows if row.first.budget), lambda row: row.first.budget or 0)
    return {seconds: unique(row.trained for row in own) for seconds, own in shortened.items()}


def _leak(table: Table, rows: Sequence[Row]) -> list[str]:
    seen = [f"{row.name} {seen_text(row.seen)}" for row in rows if row.seen]
    return [leak_text(table.folds)] * bool(table.leaked) + seen
