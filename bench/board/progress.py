"""Whether a row had finished learning, as its curves show."""

from collections.abc import Sequence
from statistics import fmean

from bench.records.record import Record
from bench.tasks import TASKS

# In the second half of a run. A falling learning rate alone gives a detector's head up to 0.1, however long
# it trains; three epochs on ESC-10 gain 0.13 or more.
LATE_GAIN = 0.12
FEW_UPDATES, NEARLY_PERFECT = 100, 0.95


def is_still_improving(records: Sequence[Record]) -> bool:
    """Its validation score rose much late in training, or it stopped very early, with its loss falling."""
    gains, early = [], []
    for record in records:
        name, curves = f"val_{TASKS[record.spec.task].selector}", record.curves
        if not curves or "train_loss" not in curves[0] or name not in curves[0]:
            return False
        scores, half = [point[name] for point in curves], max(1, len(curves) // 2)
        gains.append(max(scores) - max(scores[:half]))
        is_falling = len(curves) == 1 or curves[-1]["train_loss"] < curves[half - 1]["train_loss"]
        early.append(curves[-1]["step"] < FEW_UPDATES and is_falling and max(scores) < NEARLY_PERFECT)
    return bool(records) and (fmean(gains) > LATE_GAIN or fmean(early) > 0.5)
