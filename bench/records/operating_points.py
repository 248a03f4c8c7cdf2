"""A finished run's thresholds for a wanted precision or rate of false alarms, from its validation scores."""

from typing import NamedTuple

from bench.errors import InputError
from bench.metrics.operating import Curve, Wanted
from bench.records.record import VALIDATION_FILE, StoredEvidence
from bench.records.workspace import Stored
from bench.tasks import TASKS


class OperatingPoint(NamedTuple):
    threshold: float
    doubt: str


def operating_points(run: Stored, wanted: Wanted) -> list[OperatingPoint]:
    """One for each class."""
    if (
        not 0 < (1 if wanted.precision is None else wanted.precision) <= 1
        or not (wanted.false_alarms or 0) >= 0
    ):
        raise InputError("--precision is above 0 and at most 1, and --false-alarms is 0 or more.")
    if not (run.folder / VALIDATION_FILE).exists():
        raise InputError(
            f"Run {run.record.id} has no validation scores here, which thresholds come from. Runs of the "
            "paper protocol, of earlier versions and of other workspaces have none; --min-score needs none."
        )
    validation = StoredEvidence.read(run.folder, run.record.spec.task, VALIDATION_FILE)
    thresholds = [(wanted.threshold(curve, validation.hours), curve) for curve in curves(run, validation)]
    return [OperatingPoint(at, wanted.doubt(*curve.above(at), validation.hours)) for at, curve in thresholds]


def curves(run: Stored, part: StoredEvidence) -> list[Curve]:
    return TASKS[run.record.spec.task].operating_curves(part.evidence)
