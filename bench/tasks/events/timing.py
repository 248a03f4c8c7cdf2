"""How finely a detector works, which follows from the typical length of the events."""

from dataclasses import dataclass

USUAL_CELL = 0.04


@dataclass(frozen=True)
class Timing:
    event_seconds: float | None  # None unless they are short

    @property
    def cell(self) -> float:
        """The seconds to which a detector's scores are kept."""
        return min(USUAL_CELL, round((self.event_seconds or 1) / 5, 6))

    @property
    def medians(self) -> tuple[int, ...]:
        """The median filters that validation chooses among, in cells."""
        return (1, 3, 5, 7, 11) if self.event_seconds else (1, 5, 11, 21, 41)

    def is_too_coarse(self, step_seconds: float) -> bool:
        return self.event_seconds is not None and step_seconds > 2.01 * self.cell

    def text(self) -> str:
        typical = (
            f"Events typically last {self.event_seconds:g} s (in the training clips; with folds, in all), so "
            "detectors"
            if self.event_seconds
            else "Detectors"
        )
        return (
            f"{typical} score cells of {1000 * self.cell:g} ms, and validation picks a median filter of up "
            f"to {1000 * self.cell * self.medians[-1]:,g} ms."
        )
