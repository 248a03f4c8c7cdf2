"""What a table says, in two or three sentences."""

from collections.abc import Callable, Sequence

from bench.board.row import Row
from bench.board.table import Table
from bench.metrics import can_rank
from bench.records.record import Cost
from bench.report.cells import count, duration, in_words, interval, metric_name


def answer(table: Table) -> str:
    if not (rows := table.leading):
        return ""
    best, metric = rows[0], metric_name(table.rank_by)
    score = interval(best.estimates[table.rank_by]).text
    first = (
        f"{best.name} has the best {metric}, {score}."
        if rows[1:]
        else f"The {metric} of {best.name} is {score}."
    )
    if best.is_unfinished or (rows[1:] and all(row.is_unfinished for row in rows[1:])):
        what = "It is a trial or an unfinished run"
        if rows[1:] and all(row.is_unfinished for row in rows[1:]):
            what = f"{'These' if best.is_unfinished else 'The others'} are trials or unfinished runs"
        return f"{first} {what}, so there is no verdict: train for longer before you choose."
    if not rows[1:]:
        return first
    if not can_rank([row.estimates[table.rank_by] for row in rows]):
        return f"{first} The test clips come from too few recordings to tell any row from another."
    level = [row for row in rows[1:] if not table.beats(best, row)]
    unfinished = [row for row in rows[1:] if row.is_unfinished and row not in level]
    aside = f", though {in_words([row.name for row in unfinished])} had not finished learning" * bool(
        unfinished
    )
    if not level:
        return f"{first} It beats every other row{aside}."
    rest = f"; it beats the rest{aside}" * (len(level) < len(rows) - 1)
    second = f"{in_words([row.name for row in level])} cannot be told from it{rest}."
    return f"{first} {second} {_cheapest([best, *level])}".strip()


def _cheapest(rows: Sequence[Row]) -> str:
    costs = [(row, row.cost) for row in rows if row.cost and not row.is_unfinished]
    if len({cost.parameters for _, cost in costs}) < 2:
        return ""

    def least(measure: Callable[[Cost], float]) -> tuple[Row, Cost]:
        return min(costs, key=lambda pair: measure(pair[1]))

    small, size = least(lambda cost: cost.parameters)
    text = f"Of these, {small.name} is the smallest ({count(size.parameters).text} parameters)"
    if len({cost.latency_hardware for _, cost in costs}) == 1:
        fast, cost = least(lambda cost: cost.latency_seconds)
        speed = f"{duration(cost.latency_seconds).text} a clip"
    elif all(cost.multiply_adds is not None for _, cost in costs):  # their times cannot be compared
        fast, cost = least(lambda cost: cost.multiply_adds or 0)
        speed = f"by its {count(cost.multiply_adds).text} multiply-adds a clip"
    else:
        return f"{text}."
    return f"{text} and {'' if fast is small else f'{fast.name} '}the fastest ({speed})."
