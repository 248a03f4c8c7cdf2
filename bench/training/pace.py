"""What the parts of a run take. The driver reads it, and so it needs no torch."""

from bench.values import Value


class Pace(Value):
    """Times are in seconds."""

    update: float = 0.0
    updates: int = 0
    updates_a_pass: int = 1
    validation: float = 0.0
    validations: int = 0
    ending: float = 0.0  # and whatever else a run does once
    encoding: float = 0.0  # by a frozen encoder, once for all its runs

    @property
    def seconds(self) -> float:
        """Of one run, the encoding aside."""
        return self.update * self.updates + self.validation * self.validations + self.ending
