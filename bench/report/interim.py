"""Rewriting a board while its grid runs, so that an early answer is there and Ctrl-C leaves one."""

import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread

from bench.errors import InputError

FIRST_SECONDS = 5.0  # a grid that ends sooner has its board written once
REST = 15  # times as long as a writing took, so that it costs training little


class InterimBoard:
    def __init__(self, write: Callable[[], object]) -> None:
        self._write = write
        self._wake, self._closing = Event(), Event()
        self._thread = Thread(target=self._work, daemon=True)
        self._thread.start()

    def refresh(self) -> None:
        self._wake.set()

    def close(self) -> None:
        self._closing.set()
        self._wake.set()
        self._thread.join()

    def _work(self) -> None:
        rest = FIRST_SECONDS
        while not self._closing.wait(rest) and self._wake.wait() and not self._closing.is_set():
            self._wake.clear()
            started = time.monotonic()
            with suppress(InputError, OSError):  # the last writing reports it
                self._write()
            rest = REST * (time.monotonic() - started)
