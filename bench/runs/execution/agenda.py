"""The order of a grid's runs, and which of them are needed at all."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from threading import Condition

from bench.files import digest
from bench.records.record import Record
from bench.runs.planning.grid import Planned

Finished = Callable[[str], Record | None]  # by a run's id


@dataclass(eq=False)
class Entry:
    """One run to do. For a later seed it is one of several: that at the rate which won on the first."""

    choices: list[Planned]
    is_held: bool = False  # by another command, when it was last tried

    @property
    def record(self) -> Record:
        return self.choices[0].record

    @property
    def leaders(self) -> list[str]:
        return [run.follows for run in self.choices if run.follows]

    @cached_property
    def kind(self) -> str:
        """What runs of about equal length share."""
        spec = self.record.spec
        portion = [spec.train_share, spec.label_time, spec.label_time and spec.labels]
        return digest([spec.model.model_dump(), spec.method, spec.recipe | {"lr": 0}, portion])

    @cached_property
    def row(self) -> tuple[str, int]:
        return self.record.spec.variant(), self.record.spec.seed

    def chosen(self, finished: Finished) -> Planned | None:
        """None if the first seed failed at every rate. The lower rate breaks a tie, as on a board."""
        if not self.leaders:
            return self.choices[0]
        led = [(leader, run) for run in self.choices if (leader := finished(run.follows))]
        return max(led, key=lambda pair: (pair[0].merit, -pair[0].spec.recipe["lr"]))[1] if led else None


def entries(runs: Sequence[Planned], finished: Finished) -> list[Entry]:
    """Where the first seed has finished at every rate, the choice is already made."""
    found: dict[Hashable, Entry] = {}
    for run in runs:
        spec = run.record.spec
        key = (spec.variant(), spec.split, spec.seed) if run.follows else run.record.id
        found.setdefault(key, Entry([])).choices.append(run)
    for entry in found.values():
        if entry.leaders and all(map(finished, entry.leaders)) and (best := entry.chosen(finished)):
            entry.choices = [best]
    return list(found.values())


def in_order(pending: Sequence[Entry], seconds: Mapping[str, float]) -> list[Entry]:
    """The cheapest first, with the folds of a row and seed together."""
    first: dict[Hashable, int] = {}
    for entry in pending:
        for key in (entry.row, entry.row[0]):
            first.setdefault(key, len(first))
    return sorted(
        pending,
        key=lambda entry: (seconds.get(entry.kind, 0), first[entry.row[0]], first[entry.row]),
    )


class Agenda:
    """Hands entries to threads, each once the runs that it waits for have ended."""

    def __init__(self, pending: Sequence[Entry]) -> None:
        self._waiting, self._changed = list(pending), Condition()
        self._open = {entry.record.id for entry in pending}
        self._rows = Counter(entry.row for entry in pending)

    def take(self) -> Entry | None:
        with self._changed:
            while self._waiting:
                for entry in self._waiting:
                    if self._open.isdisjoint(entry.leaders):
                        self._waiting.remove(entry)
                        return entry
                self._changed.wait()
        return None

    def put_off(self, entry: Entry) -> None:
        with self._changed:
            entry.is_held = True
            self._waiting.append(entry)
            self._changed.notify_all()

    def end(self, entry: Entry) -> bool:
        """Whether that completes a row, and others are still to come."""
        with self._changed:
            self._open.discard(entry.record.id)
            self._rows[entry.row] -= 1
            self._changed.notify_all()
            return not self._rows[entry.row] and bool(self._open)

    def clear(self) -> None:
        with self._changed:
            self._waiting.clear()
            self._changed.notify_all()
