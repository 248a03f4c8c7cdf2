"""Rows of features by clip, on disk. Clips that were computed together share a file, called a pack."""

import json
import secrets
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.files import digest, stamp, write_text

Rows = NDArray[np.float32]  # [frames, values]
PACK_BYTES = 2**27  # an interrupted pass keeps its whole packs, and the size limit drops them one by one
SMALLEST_MAPPED = 2**22  # a map holds a file open, and sets that grow clip by clip have many small packs


class Kept(NamedTuple):
    rows: Rows
    seconds: float  # that they took to compute, where that was measured


class Store:
    """`NAME.f32` holds a pack's rows end to end, and `NAME.json` says whose they are."""

    def __init__(self, folder: Path, about: str = "", on_pack: Callable[[], None] = lambda: None) -> None:
        self.folder, self._about, self._on_pack = folder, about, on_pack
        self._open: SimpleQueue[_Pack] = SimpleQueue()

    def names(self) -> set[str]:
        """The clips that it claims to hold, unchecked."""
        return {clip[0] for _, index in self._indexes() for clip in index["clips"]}

    def read(self, names: Collection[str]) -> dict[str, Kept]:
        """Those of the clips that are here and whole."""
        wanted, found = set(names), dict[str, Kept]()
        for file, index in self._indexes():
            if clips := [clip for clip in index["clips"] if clip[0] in wanted]:
                with suppress(OSError, ValueError):
                    found |= (whole := _read_pack(file, index, clips))
                    wanted -= whole.keys()
                    file.touch()  # the size limit drops the least recently used first
        return found

    @contextmanager
    def adding(self, name: str, seconds: Callable[[], float] = float) -> Iterator[Callable[[Rows], None]]:
        """Yields what takes the clip's rows, piece by piece. Threads may add at once; `flush` must follow."""
        try:
            pack = self._open.get_nowait()
        except Empty:
            pack = _Pack(self.folder)
        try:
            pack.begin()
            yield pack.append
            pack.end(name, seconds())
        finally:
            if pack.size < PACK_BYTES:
                self._open.put(pack)
            else:
                self._close(pack)

    def flush(self) -> None:
        while not self._open.empty():
            self._close(self._open.get())

    def _close(self, pack: "_Pack") -> None:
        pack.close(self._about)
        self._on_pack()

    def _indexes(self) -> Iterator[tuple[Path, dict[str, Any]]]:
        for file in sorted(self.folder.glob("[!.]*.json")):
            with suppress(OSError, ValueError, KeyError, TypeError):
                stored = json.loads(file.read_bytes())
                if stored["seal"] == digest(stored["index"]):
                    yield file, stored["index"]


class _Pack:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"{secrets.token_hex(8)}.f32"
        self._file = self._path.open("wb")
        self._clips: list[tuple[str, int, int, int, float]] = []  # name, first byte, bytes, CRC, seconds
        self.size = self._width = self._check = 0

    def begin(self) -> None:
        self._file.seek(self.size)  # over what a clip that failed has left
        self._check = 0

    def append(self, rows: Rows) -> None:
        rows = np.ascontiguousarray(rows, np.float32)
        self._file.write(rows.data)
        self._width, self._check = rows.shape[1], zlib.crc32(rows.data, self._check)

    def end(self, name: str, seconds: float) -> None:
        self._clips.append((name, self.size, self._file.tell() - self.size, self._check, seconds))
        self.size = self._file.tell()

    def close(self, about: str) -> None:
        try:
            with self._file:
                self._file.truncate(self.size)
            if self._clips:
                index = {"width": self._width, "stamp": stamp(self._path), "clips": self._clips}
                stored = {"about": about, "seal": digest(index), "index": index}
                write_text(self._path.with_suffix(".json"), json.dumps(stored))
        finally:
            if not self._path.with_suffix(".json").exists():
                self._path.unlink(missing_ok=True)


def _read_pack(index_file: Path, index: dict[str, Any], clips: list[Any]) -> dict[str, Kept]:
    file = index_file.with_suffix(".f32")
    is_untouched = list(stamp(file)) == index["stamp"]
    is_small = file.stat().st_size < SMALLEST_MAPPED
    # Read-only, since a writable map would count as memory.
    content = np.fromfile(file, np.uint8) if is_small else np.asarray(np.memmap(file, np.uint8, "r"))
    return {
        name: Kept(content[first : first + size].view(np.float32).reshape(-1, index["width"]), seconds)
        for name, first, size, check, seconds in clips
        if is_untouched or zlib.crc32(content[first : first + size].data) == check
    }
