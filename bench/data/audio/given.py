"""The audio files that a user names, one by one or by their folders."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from bench.data.audio.files import find_audio, note_others
from bench.data.audio.scan import scan
from bench.errors import InputError
from bench.files import AnyPath, files_under, stamp

Audio = AnyPath | Iterable[AnyPath]


def audio_files(audio: Audio) -> list[Path]:
    """The files among and under the given paths."""
    given = [Path(path) for path in ([audio] if isinstance(audio, str | PathLike) else audio)]
    paths = [file for path in given for file in (find_audio(path) if path.is_dir() else [path])]
    for folder in filter(Path.is_dir, given):
        note_others(folder, files_under(folder), paths)
    if not paths:
        raise InputError(f"There is no audio in {', '.join(map(str, given)) or 'an empty list'}.")
    if not all(map(stamp, paths)):
        raise unusable(paths)
    return paths


def unusable(paths: Sequence[Path]) -> InputError:
    """Names every bad file at once."""
    problems = zip(paths, scan(paths)["problem"], strict=True)
    bad = [f"  {path}: {problem}" for path, problem in problems if problem]
    return InputError("\n".join([f"{len(bad):,} of {len(paths):,} audio files cannot be used:", *bad]))
