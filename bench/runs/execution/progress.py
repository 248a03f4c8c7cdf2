"""Live progress of a grid, with the time left."""

import threading
import time
from collections.abc import Callable, Hashable, Mapping
from statistics import fmean

from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from bench.console import console, note

FIRST_FORECAST_SECONDS = 3.0
LINE_SECONDS = 30.0  # between lines where standard error is no terminal


def clock(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class GridProgress:
    """Runs of one kind take equally long: as estimated at first, and then as measured."""

    def __init__(self, kinds: Mapping[str, Hashable], slots: int, advice: Callable[[float], str]) -> None:
        self._kinds, self._slots, self._advice = dict(kinds), slots, advice
        self._done = dict.fromkeys(kinds, 0.0)
        self._seconds: dict[Hashable, float] = {}
        self._first: dict[str, tuple[float, float]] = {}  # when each run first reported, and how far it was
        self._bars: dict[str, TaskID] = {}
        self._next_line, self._next_encoding_line = 0.0, time.monotonic() + LINE_SECONDS
        self._ended = 0
        self._lock = threading.Lock()
        text = [TextColumn(f"{{task.{field}}}", markup=False) for field in ("description", "fields[state]")]
        columns = (text[0], BarColumn(), TaskProgressColumn(), text[1])
        self.display = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._whole = self.display.add_task(f"{len(kinds)} runs", total=len(kinds), state="")

    def expect(self, seconds: Mapping[str, float]) -> None:
        self._seconds.update(seconds.items())
        self._announce()

    def _announce(self) -> None:
        if self._seconds:
            note(f"The runs should take about {clock(self._left())}. {self._advice(self._left())}".strip())
            self._next_line = time.monotonic() + LINE_SECONDS

    def encoding(self, run: str, title: str, share: float) -> None:
        with self._lock:
            self.display.update(self._bar(run, title), completed=share, state="encoding the clips")
            if (now := time.monotonic()) > self._next_encoding_line and not console.is_terminal:
                note(f"  {title}: {share:.0%} of the clips encoded")
                self._next_encoding_line = now + LINE_SECONDS

    def _bar(self, run: str, title: str) -> TaskID:
        if run not in self._bars:
            self._bars[run] = self.display.add_task(title, total=1.0, state="")
        return self._bars[run]

    def advance(self, run: str, title: str, done: float, state: str) -> None:
        with self._lock:
            now = time.monotonic()
            self._done[run] = done
            since, from_done = self._first.setdefault(run, (now, done))
            if done > from_done and now - since > FIRST_FORECAST_SECONDS:
                self._seconds[self._kinds[run]] = (now - since) / (done - from_done)
            self.display.update(self._bar(run, title), completed=done, state=state)
            if not self._seconds:
                return
            left = f"about {clock(self._left())} left"
            self.display.update(self._whole, completed=sum(self._done.values()), state=left)
            if not self._next_line:
                self._announce()
            elif now > self._next_line and not console.is_terminal:
                note(f"  {title}: {done:.0%}{', ' if state else ''}{state}; {left} in all")
                self._next_line = now + LINE_SECONDS

    def finish(self, run: str, result: str) -> None:
        with self._lock:
            self._done[run] = 1.0
            if run in self._bars:
                self.display.remove_task(self._bars.pop(run))
            self._ended += 1
            note(f"[{self._ended}/{len(self._done)}] {result}")

    def _left(self) -> float:
        typical = fmean(self._seconds.values())
        left = [(1 - done) * self._seconds.get(self._kinds[run], typical) for run, done in self._done.items()]
        return max(sum(left) / self._slots, *left)
