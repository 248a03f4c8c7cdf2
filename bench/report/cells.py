"""How numbers, metrics and rows read on a page."""

import math
from collections.abc import Sequence
from dataclasses import replace

from bench.metrics import Difference, Estimate
from bench.report.document import Cell
from bench.tasks import METRICS

PROVISIONAL = "†"
EMPTY = Cell("")


def metric_name(metric: str) -> str:
    """A metric's name inside a sentence."""
    return METRICS[metric].title if metric in METRICS else metric


def metric_title(metric: str) -> str:
    name = metric_name(metric)
    return name if name.startswith(("mAP", "lwlrap")) else name[:1].upper() + name[1:]


def number(value: float | None, form: str = ".3f", unit: str = "") -> Cell:
    return EMPTY if value is None or not math.isfinite(value) else Cell(f"{value:{form}}{unit}", value)


def interval(estimate: Estimate | None, bold: bool = False, mark: str = "") -> Cell:
    cell = with_bounds(estimate.mean, estimate.low, estimate.high) if estimate else EMPTY
    return replace(cell, text=f"{cell.text} {mark}".strip(), bold=bold) if cell.text else cell


def with_bounds(mean: float | None, low: float | None, high: float | None, digits: int = 3) -> Cell:
    if mean is None or not math.isfinite(mean):
        return EMPTY
    if low is None or high is None or not math.isfinite(low + high):
        return Cell(f"{mean:.{digits}f}", mean)
    return Cell(f"{mean:.{digits}f} ({low:.{digits}f}\u2013{high:.{digits}f})", mean)


def format_difference_interval(gap: Difference, prefix: str = "") -> str:
    """Return `prefix` and the limits of `gap`, as in `-0.010 to +0.020`, or `no interval`."""
    return (
        f"{prefix}{gap.low:+.3f} to {gap.high:+.3f}" if math.isfinite(gap.low + gap.high) else "no interval"
    )


def count(value: float | None) -> Cell:
    if value is None:
        return number(None)
    for size, unit in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return Cell(f"{value / size:.1f} {unit}", value)
    return Cell(f"{value:.0f}", value)


def duration(seconds: float) -> Cell:
    for least, size, unit in ((5400, 3600, "h"), (90, 60, "min"), (1, 1, "s")):
        if seconds >= least:
            return Cell(f"{seconds / size:.1f} {unit}", seconds)
    return Cell(f"{seconds * 1000:.1f} ms", seconds)


def rate_text(rate: float) -> str:
    """A learning rate as papers write it: 1e-3, 2.5e-4."""
    mantissa, exponent = f"{rate:e}".split("e")
    return f"{float(mantissa):g}e{int(exponent)}"


def counted(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'s' * (amount != 1)}"


def in_words(names: Sequence[str], most: int = 4) -> str:
    """`a, b and c`. Names that hold a comma themselves are parted by semicolons."""
    shown = [*names[: most - 1], f"{len(names) - most + 1} more"] if len(names) > most else list(names)
    separator = "; " if any(", " in name for name in shown) else ", "
    return " and ".join(filter(None, [separator.join(shown[:-1]), *shown[-1:]]))
