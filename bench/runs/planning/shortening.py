"""The ordinary settings that fit one model's runs into their share of a budget."""

from typing import Any, NamedTuple

from bench.runs.planning.resolve import ResolvedModel
from bench.training.pace import Pace

# With fewer updates a model has hardly begun to learn, and its row would say nothing about it.
FEWEST_FROM_SCRATCH, FEWEST_PRETRAINED = 100, 50
FEWEST_VALIDATIONS = 3
SHORTER_CROPS = (2.0, 1.0)
ENOUGH = 1 / 3  # of its own updates; with fewer, a run gains more from shorter crops than it loses


class Shortened(NamedTuple):
    settings: dict[str, Any]
    updates: int


def fewest_updates(model: ResolvedModel, pace: Pace) -> int:
    return min(pace.updates, FEWEST_FROM_SCRATCH if model.start.spec.kind == "none" else FEWEST_PRETRAINED)


def least_seconds(model: ResolvedModel, pace: Pace) -> float:
    validations = min(pace.validations, FEWEST_VALIDATIONS)
    return fewest_updates(model, pace) * pace.update + validations * pace.validation + pace.ending


def shortened(pace: Pace, seconds: float) -> Shortened:
    """Fewer epochs; or steps, where whole epochs would waste time or be too few to choose among."""
    if pace.seconds <= seconds or not pace.updates:
        return Shortened({}, pace.updates)
    spare, an_epoch = seconds - pace.ending, pace.update * pace.updates_a_pass + pace.validation
    epochs = int(spare / an_epoch)
    if epochs >= FEWEST_VALIDATIONS and epochs * an_epoch > 0.9 * spare and pace.validation < 0.2 * an_epoch:
        return Shortened({"epochs": epochs}, epochs * pace.updates_a_pass)
    validations = max(
        FEWEST_VALIDATIONS, min(epochs, pace.validations, int(0.1 * spare / max(pace.validation, 1e-9)))
    )
    between = max(
        1, min(int((spare / validations - pace.validation) / pace.update), pace.updates // validations)
    )
    return Shortened({"steps": between * validations, "validate_steps": between}, between * validations)


def at_crop(pace: Pace, typical: float, crop: float) -> Pace:
    """A guess, from the pace on windows that typically last `typical` seconds."""
    return pace.model_copy(update={"update": pace.update * min(1, 0.15 + 0.85 * crop / typical)})


def shorter_crops(typical: float) -> list[float]:
    """Those that would save time, the longest first."""
    return [crop for crop in SHORTER_CROPS if crop < 0.8 * typical]


def best_crop(pace: Pace, typical: float, seconds: float, fewest: int) -> float | None:
    """The longest that allows enough updates. None for its own."""
    crops = shorter_crops(typical)
    wanted = max(ENOUGH * pace.updates, fewest)
    if not crops or shortened(pace, seconds).updates >= wanted:
        return None
    return next(
        (crop for crop in crops if shortened(at_crop(pace, typical, crop), seconds).updates >= wanted),
        crops[-1],
    )
