"""What the cache holds, clearing it, and keeping it within its size limit."""

import json
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open

from bench.errors import InputError
from bench.files import OURS, cache_folder, lock, remove, writable_cache
from bench.memo import MEMO_FILE

COMPUTED = ("features", "scans")
DOWNLOADED = ("datasets", "weights")
FETCHED = ".fetched"  # in the folder of a named set
LIMIT, DEFAULT_LIMIT = "BENCH_CACHE_LIMIT", "20GB"  # of the features
RECENT_SECONDS = 3600
CONVERTED_PREFIX = "converted-"  # of the safetensors copy of a legacy checkpoint
SOURCE_NAME_KEY = "soundbench.converted_from"  # in that copy's metadata: the legacy file's name


@dataclass(frozen=True)
class Entry:
    kind: str
    path: Path
    size: int

    @property
    def about(self) -> str:
        for index in self.path.glob("[!.]*.json") if self.kind == "features" else ():
            with suppress(OSError, ValueError, KeyError, TypeError):
                return str(json.loads(index.read_bytes())["about"])
        if self.kind == "weights" and self.path.name.startswith(CONVERTED_PREFIX):
            with suppress(OSError, SafetensorError, KeyError), safe_open(self.path, "numpy") as file:
                return f"{(file.metadata() or {})[SOURCE_NAME_KEY]}, converted to safetensors"
        return self.path.name


def entries() -> list[Entry]:
    """`BENCH_CACHE` may name a folder with files of the user's own, which are no entries."""
    paths = [
        (kind, path) for kind in (*COMPUTED, *DOWNLOADED) for path in sorted(cache_folder(kind).glob("*"))
    ]
    return [Entry(kind, path, _size(path)) for kind, path in paths if _is_ours(kind, path)]


def clear(downloads: bool) -> int:
    """Returns the bytes freed. A run that has features open keeps them until it ends."""
    doomed = [entry for entry in entries() if downloads or entry.kind in COMPUTED]
    for entry in doomed:
        with lock(writable_cache(entry.kind, _owner(entry.path))):
            remove(entry.path)
    return sum(entry.size for entry in doomed)


def limit_bytes() -> float:
    given = os.environ.get(LIMIT) or DEFAULT_LIMIT
    if not (found := re.fullmatch(r"\s*(\d+(?:\.\d*)?)\s*(?:([KMGT])B?)?\s*", given.upper())):
        raise InputError(f"{LIMIT} is a size such as 500MB or 20GB, and not '{given}'.")
    return float(float(found[1]) * 1000 ** (1 + "KMGT".index(found[2] or "G")))


def keep_within_limit(spare_recent: bool = False) -> None:
    """Drop the least recently used features. While a command runs, those in use are spared."""
    packs: list[tuple[float, int, list[Path]]] = []
    for folder in cache_folder("features").glob("*"):
        for values in folder.glob("*.f32") if _is_ours("features", folder) else ():
            files = [values.with_suffix(".json"), values]
            with suppress(OSError):
                found = [file.stat() for file in files if file.exists()]
                used = max((status.st_mtime for status in found), default=0.0)
                is_being_written = len(found) < len(files) and used > time.time() - RECENT_SECONDS
                if not is_being_written:
                    packs.append((used, sum(status.st_size for status in found), files))
    excess = sum(size for _, size, _ in packs) - limit_bytes()
    for used, size, files in sorted(packs):
        if excess <= 0 or (spare_recent and used > time.time() - RECENT_SECONDS):
            return
        with suppress(OSError):  # Windows keeps a file that is mapped
            for file in files:
                file.unlink(missing_ok=True)
            excess -= size


def _owner(path: Path) -> str:
    """The name of the entry that a path is, or is a part of while that is made."""
    name = path.name.removeprefix(".partial-")
    while unfinished := re.fullmatch(r"\.(.+)\.(part|archive|count)", name):
        name = unfinished[1]
    return name


def _is_ours(kind: str, path: Path) -> bool:
    name = _owner(path)
    if kind == "features":
        return bool(re.fullmatch(r"([0-9a-f]{16}-)?[0-9a-f]{16}", name))  # earlier versions' have two parts
    # Windows deletes a lock's file, and earlier versions left no other sign.
    signs = [path.with_name(f".{name}.lock"), path.with_name(f".{name}{OURS}"), path / FETCHED]
    is_unpacked = kind == "datasets" and re.search(r"-[0-9a-f]{16}$", name)
    return not name.startswith(".") and (
        name == MEMO_FILE or bool(is_unpacked) or any(map(Path.exists, signs))
    )


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())
