"""A commit's archive from GitHub. It has no stable checksum, so the clips inside are checked."""

import hashlib
import shutil
from pathlib import Path

import bench


def clips_sha256(folder: Path, names: str = "*") -> str:
    lines = (
        f"{path.parent.name}/{path.name} {hashlib.sha256(path.read_bytes()).hexdigest()}\n"
        for path in bench.find_audio(folder)
        if path.match(names)
    )
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def fetch_clips(url: str, folder: Path, sha256: str, names: str = "*") -> None:
    unpacked = bench.download_archive(url, folder / "archive", None)
    if clips_sha256(unpacked, names) != sha256:
        shutil.rmtree(unpacked)
        raise bench.InputError(f"The clips in {url} do not have the checksum that they were published with.")
