"""What each audio file holds, or what is wrong with it, remembered between commands."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Protocol

import pandas as pd

from bench import limits
from bench.data.audio.check import AudioFacts, check_file
from bench.data.audio.files import Samples
from bench.data.audio.sketch import Sketcher
from bench.files import stamp
from bench.memo import Work, by_file

VERSION = 7  # raise it when `check_file` or a sketch would answer differently


class Listener(Protocol):
    def feed(self, block: Samples) -> None: ...

    def close(self, keep: bool) -> None:
        """`keep` says that the file was whole."""


# Entered once there are files to decode. It gives a listener for a file's digest and sample rate.
Hearing = Callable[[], AbstractContextManager[Callable[[str, int], Listener]]]


def scan(paths: Sequence[Path], sketched: bool = False, hearing: Hearing | None = None) -> pd.DataFrame:
    """A row for each path, in order, with the fields of `AudioFacts`. `problem` is empty for a good file.

    `sketched` adds the bytes of each good file's `sketch`, from the same pass.
    """

    @contextmanager
    def work() -> Iterator[Work]:
        with hearing() if hearing else nullcontext() as listener_for:
            yield partial(_scan, sketched, listener_for)

    question = f"audio {VERSION} {limits.AUDIO_SECONDS} {sketched}"
    found = [one.partition(b"\n") for one in by_file(question, paths, work(), "Reading audio")]
    facts = json.loads(b"[" + b",".join(text for text, _, _ in found) + b"]")
    table = pd.DataFrame(facts, columns=list(AudioFacts._fields)).astype(AudioFacts.__annotations__)
    sketches = pd.Series([sketch for _, _, sketch in found], dtype=object)
    return table.assign(sketch=sketches) if sketched else table


def _scan(
    sketched: bool, listener_for: Callable[[str, int], Listener] | None, path: Path
) -> tuple[bytes, bool]:
    sketchers: list[Sketcher] = []
    listeners: list[Listener] = []

    def hear(block: Samples) -> None:
        for sketcher in sketchers:
            sketcher.feed(block)
        for listener in listeners:
            listener.feed(block)

    def listen(digest: str, rate: int) -> Callable[[Samples], None]:
        sketchers.extend([Sketcher(rate)] if sketched else [])
        listeners.extend([listener_for(digest, rate)] if listener_for else [])
        return hear

    before = stamp(path)
    facts = check_file(path, listen if sketched or listener_for else None)
    for listener in listeners:
        listener.close(keep=not facts.problem and stamp(path) == before)
    sketch = sketchers[0].finish().to_bytes() if sketchers and not facts.problem else b""
    # Without a digest, the fault may be the disk's, and is not worth remembering.
    return json.dumps(facts).encode() + b"\n" + sketch, bool(facts.digest)
