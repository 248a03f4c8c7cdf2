"""The errors that users see, and the wording that they share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any


class InputError(Exception):
    """Bad input. The command line prints the message alone and exits with status 2."""


class RunError(Exception):
    """A run cannot go on, for a cause that the message explains without a traceback."""


class RunsFailed(Exception):
    """Some runs of a grid failed. The others finished, and `rows` is the board that they made."""

    def __init__(self, causes: dict[str, str], rows: list[dict[str, Any]]) -> None:
        super().__init__("\n".join(f"{run} failed: {cause}" for run, cause in causes.items()))
        self.causes = causes
        self.rows = rows


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest known one."""
    choices = sorted(known)
    nearest = get_close_matches(name.lower(), choices, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return InputError(f"Unknown {kind} '{name}'.{hint} Choose from: {listed(choices, 40) or 'none'}.")


def listed(items: Sequence[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest
