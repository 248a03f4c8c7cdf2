"""Which board a user's set goes on. `A/clips` and `B/clips` have one name, and must not share a board."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from bench.data.corpus import Corpus
from bench.errors import InputError
from bench.files import slug, write_text
from bench.records.workspace import Workspace
from bench.values import Value

SOURCE_FILE = ".source.json"  # in runs/NAME/, since a path has no place beside a board
SAMPLE = 200


class Origin(Value):
    path: str
    sounds: tuple[str, ...]  # the lowest digests of its audio, which tell a set that has moved

    @classmethod
    def of(cls, paths: Sequence[Path], corpus: Corpus) -> "Origin":
        return cls(
            path=",".join(str(path.resolve()) for path in paths),
            sounds=tuple(sorted(set(corpus.clips["sound"]))[:SAMPLE]),
        )

    def claim(self, workspace: Workspace, name: str) -> None:
        if _source_of(workspace, name) != self:
            write_text(workspace.runs / name / SOURCE_FILE, self.model_dump_json())


def board_of_path(workspace: Workspace, path: Path) -> str | None:
    names = (file.parent.name for file in sorted(workspace.runs.glob(f"*/{SOURCE_FILE}")))
    here = str(path.resolve())
    return next(
        (name for name in names if (found := _source_of(workspace, name)) and found.path == here), None
    )


def path_of_board(workspace: Workspace, name: str) -> str | None:
    return origin.path if (origin := _source_of(workspace, name)) else None


def board_for(workspace: Workspace, source: Origin, corpus: Corpus) -> str:
    """The set's own name, unless another set has that: then its parent folder's name is added."""
    name = board_of_path(workspace, Path(source.path)) or corpus.name
    longer, numbers = slug(f"{corpus.name[:40]}-{Path(source.path).parent.name[:30]}"), count(1)
    while not _is_free_for(workspace, name, source, corpus):
        name = longer if (number := next(numbers)) == 1 else f"{longer}-{number}"
    return name


def _is_free_for(workspace: Workspace, name: str, source: Origin, corpus: Corpus) -> bool:
    if before := _source_of(workspace, name):
        if before.path == source.path or before.sounds == source.sounds:
            return True
        kept = set(before.sounds) & set(corpus.clips["sound"])
        return not Path(before.path).exists() and 2 * len(kept) >= len(before.sounds)
    # A board that was cloned, or made by an earlier version, has its records alone to go by.
    finished = [run for run in workspace.records(name) if run.record.status == "finished"]
    files = {Path(file).name for file in corpus.clips["filename"]}
    return not finished or any(
        files & {Path(file).name for file in run.tested.filenames}
        for run in finished
        if set(run.record.data.classes) & set(corpus.classes)
    )


def _source_of(workspace: Workspace, name: str) -> Origin | None:
    with suppress(OSError, ValueError, InputError):
        return Origin.model_validate_json((workspace.runs / name / SOURCE_FILE).read_bytes())
    return None
