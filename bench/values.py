"""The base of every setting and stored value: frozen, validated, with plain errors."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from bench import limits
from bench.errors import InputError, unknown


@dataclass(frozen=True)
class Flag:
    """Makes a setting an option of the command line."""

    help: str
    metavar: str | None = None
    repeatable: bool = False


def _several(value: object) -> object:
    """A list, one value, or text with commas."""
    if isinstance(value, str):
        value = [item.strip() for item in value.split(",") if item.strip()]
    if not isinstance(value, Iterable):
        return [value]
    return list(islice(value, limits.GRID_RUNS + 1))  # enough for the grid to refuse it


Several = BeforeValidator(_several)
_UNITS = {"h": 3600, "m": 60, "s": 1}
_DURATION = r"(\d+(?:\.\d+)?)\s*(h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)\s*"


def _seconds(value: object) -> object:
    """`20m` or `1h30m`, or from Python a number of seconds. A bare `20` as text could be either."""
    if not isinstance(value, str):
        return value
    if not re.fullmatch(f"(?:{_DURATION})+", text := value.strip().lower()):
        raise ValueError("give a time with its unit, such as 90s, 20m or 1h30m")
    return sum(float(amount) * _UNITS[unit[0]] for amount, unit in re.findall(_DURATION, text))


Duration = Annotated[float, BeforeValidator(_seconds), Field(gt=0)]


def duration_text(seconds: float) -> str:
    """Exactly, in the largest unit that keeps it whole: `15 min`."""
    size, unit = next((each for each in ((3600, "h"), (60, "min")) if seconds % each[0] == 0), (1, "s"))
    return f"{seconds / size:.10g} {unit}"


def duration_as_typed(seconds: float) -> str:
    """As an option takes it: `15m`."""
    return duration_text(seconds).replace(" ", "").removesuffix("in")


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, given: Mapping[str, Any], what: str = "setting") -> Self:
        """Validate what a user typed. `what` names the kind of key in an error."""
        for key in given:
            if key not in cls.model_fields:
                raise unknown(what, key, cls.model_fields)
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            if first["type"] == "literal_error" and isinstance(first["input"], str):
                raise unknown(
                    str(first["loc"][0]), first["input"], re.findall("'(.*?)'", first["msg"])
                ) from None
            cause = first["msg"].removeprefix("Value error, ")
            where = f" {what} {first['loc'][0]} = {first['input']!r}" if first["loc"] else f" {what}s"
            raise InputError(f"Bad{where}: {cause}.") from None
