"""The cache folder, digests, safe names, and writes that leave a file whole or untouched."""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from bench.errors import InputError

AnyPath = str | os.PathLike[str]
OURS = ".soundbench"  # `.NAME.soundbench` says that we downloaded NAME, and so may delete it


def cache_folder(*parts: str) -> Path:
    """A folder under `BENCH_CACHE`, or under the user's cache folder. It may not exist yet."""
    root = os.environ.get("BENCH_CACHE") or user_cache_path("soundbench")
    return Path(root).expanduser().absolute().joinpath(*parts)


def writable_cache(kind: str, *parts: str) -> Path:
    """As `cache_folder`, once it is clear that entries of that kind can be written."""
    try:
        cache_folder(kind).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache_folder(kind)).close()
    except OSError as error:
        raise InputError(
            f"The cache at {cache_folder()} cannot be written ({error.strerror}). "
            "Set BENCH_CACHE to a folder that can."
        ) from None
    return cache_folder(kind, *parts)


def digest(value: object) -> str:
    """Sixteen hex digits that stand for a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def slug(name: str) -> str:
    """A form of `name` that is safe as a file name."""
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:80] or "unnamed"


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def checksum_mismatch(path: Path, checksum: str | None) -> str:
    """How the file differs from `checksum`; empty if it does not."""
    if checksum is None:
        return ""
    algorithm, _, expected = checksum.lower().rpartition(":")
    with path.open("rb") as file:
        found = hashlib.file_digest(file, algorithm or "sha256").hexdigest()
    return "" if found == expected else f"its checksum is {found}, where {expected} was expected"


def stamp(path: Path | bytes) -> tuple[int, ...]:
    """What changes whenever the file does. Empty if there is none to look at."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path for each file would double a scan's time)
    except (OSError, ValueError):
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def files_under(folder: Path) -> list[Path]:
    """Every file at any depth, sorted, without hidden ones and what macOS adds to archives."""
    found = []
    visited = set()
    for parent, children, names in os.walk(folder, followlinks=True):
        visited.add(os.path.realpath(parent))
        children[:] = [
            child
            for child in sorted(children)
            if not _is_clutter(child) and os.path.realpath(Path(parent, child)) not in visited
        ]
        found += [Path(parent, name) for name in names if not _is_clutter(name)]
    return sorted(found)


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def lock(path: Path) -> FileLock:
    """The lock that guards `path` between processes. It ends with its holder, however that dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path.with_name(f".{path.name}.lock"))


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or a new folder, which becomes `path` if the block succeeds.

    Writers that may meet hold `lock(path)`. The scratch name is fixed, so that the next write
    clears what a killed one left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{path.name}")
    remove(scratch)
    try:
        yield scratch
        scratch.replace(path)
    finally:
        remove(scratch)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def write_if_changed(path: Path, content: bytes) -> None:
    if not path.is_file() or path.read_bytes() != content:
        with atomic(path) as scratch:
            scratch.write_bytes(content)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
