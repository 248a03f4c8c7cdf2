"""The commands that give a board's rows."""

from collections.abc import Sequence

from bench.board.grouping import POOLED, grouped
from bench.board.naming import shown
from bench.board.row import Row, unique
from bench.board.table import Table
from bench.errors import listed
from bench.runs.settings import Settings


def commands(tables: Sequence[Table]) -> list[str]:
    """Each with a comment that names its rows."""
    rows = [
        (command, row.name) for table in tables for row in table.rows for command in _commands(table, row)
    ]
    by_command = grouped(rows, lambda pair: pair[0])
    return [
        line
        for command, own in by_command.items()
        for line in (f"# {listed(unique(name for _, name in own), 8)}", command)
    ]


def _commands(table: Table, row: Row) -> list[str]:
    """Those that ran it, unless they leave what sets it apart to a default, which may since have moved."""
    spec, ran = row.spec, unique(filter(None, (record.command for record in row.tried + row.failed)))
    settable = spec.recipe | spec.model.options
    unsaid = [key for key in row.settings if key in settable and key not in row.first.changed]
    if not unsaid or row.first.outside or not ran:
        return ran
    settings = Settings.from_command(ran[0])
    own = settings.set.get(row.model, {}) | {key: shown(settable[key]) for key in unsaid}
    regime = {spec.labels: settings.set[spec.labels]} if spec.labels in settings.set else {}
    shared = {
        owner: settings.set[owner] for owner in ("all", row.model.partition("/")[0]) if owner in settings.set
    }
    exact = {
        "models": (row.model,),
        "method": (spec.method,),
        "labels": (spec.labels,) if spec.regime else (),
        "splits": ("folds" if table.key.split == POOLED else table.key.split,),
        "seeds": tuple(sorted({record.spec.seed for record in row.tried + row.failed})),
        "set": shared | regime | {row.model: own},
    }
    return [settings.model_copy(update=exact).command()]
