"""Answers that are remembered between commands: those about a file for as long as it stays as it is."""

import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path

from bench.console import with_bar
from bench.cores import MOST_THREADS, usable_cores
from bench.files import cache_folder, digest, stamp

MEMO_FILE = "files.sqlite"
CLOCK_TICK = 0.01
QUIET_FILES = 200  # fewer need no progress bar
Work = Callable[[Path], tuple[bytes, bool]]  # a file's answer, and whether to remember it
_ANSWER = "SELECT answer, seal FROM memo WHERE question=? AND path=?"
_KEEP = "REPLACE INTO memo VALUES (?, ?, ?, ?)"


def by_file(
    question: str, paths: Sequence[Path], work: AbstractContextManager[Work], title: str
) -> list[bytes]:
    """Each file's answer. `work` is entered only if some are not known, and runs on several threads."""
    names = [os.fsencode(path.absolute()) for path in paths]
    stamps = {name: f"{question} {stamp(name)}".encode() for name in names}
    found: dict[bytes, bytes] = {}
    with suppress(sqlite3.Error, OSError), _memo() as memo:
        for name, now in stamps.items():
            row = memo.execute(_ANSWER, (question, name))
            found.update((name, answer) for answer, seal in row if seal == zlib.crc32(now + answer))
    if fresh := [name for name in stamps if name not in found]:
        time.sleep(CLOCK_TICK)  # a file that is written twice within one tick of the clock keeps its stamp
        learnt = []
        try:
            with work as answer_for, ExitStack() as stack:
                pool = ThreadPoolExecutor(min(MOST_THREADS, usable_cores()))
                stack.callback(pool.shutdown, cancel_futures=True)
                answers = zip(fresh, pool.map(answer_for, map(Path, map(os.fsdecode, fresh))), strict=True)
                for name, (answer, keep) in with_bar(answers, title, len(fresh), len(fresh) > QUIET_FILES):
                    found[name] = answer
                    learnt += [(question, name, answer, zlib.crc32(stamps[name] + answer))] * keep
        finally:  # an interrupted pass keeps what it learnt; a full or read-only cache only costs time
            with suppress(sqlite3.Error, OSError), _memo() as memo:
                memo.executemany(_KEEP, learnt)
    return [found[name] for name in names]


def remembered(question: str, about: object, work: Callable[[], str]) -> str:
    """An answer that follows from `about`, a JSON value. An empty one is not kept."""
    name = digest(about).encode()
    with suppress(sqlite3.Error, OSError), _memo() as memo:
        for answer, seal in memo.execute(_ANSWER, (question, name)):
            if seal == zlib.crc32(answer):
                return str(answer.decode())
    if answer := work().encode():
        with suppress(sqlite3.Error, OSError), _memo() as memo:
            memo.execute(_KEEP, (question, name, answer, zlib.crc32(answer)))
    return str(answer.decode())


@contextmanager
def _memo() -> Iterator[sqlite3.Connection]:
    path = cache_folder("scans", MEMO_FILE)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=60)) as memo, memo:
            memo.execute(
                "CREATE TABLE IF NOT EXISTS memo (question, path, answer, seal, UNIQUE (question, path))"
            )
            yield memo
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            path.unlink()
        raise
