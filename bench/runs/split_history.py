"""Finding the board of a data set, and the split history that is stored beside it."""

from dataclasses import replace

from bench.data.corpus import Corpus
from bench.data.splitting.history import SplitHistory
from bench.files import digest, slug
from bench.plugins.registry import Registry
from bench.records.workspace import Workspace
from bench.runs.board_names import Origin, board_for
from bench.runs.settings import Settings

# A split that was drawn under other values of these says nothing about this one.
HISTORY_SETTINGS = {"groups", "group_regex", "group_column", "classes"}


def open_board(
    settings: Settings, registry: Registry, corpus: Corpus
) -> tuple[Corpus, Origin | None, SplitHistory]:
    """Return `corpus` under its board's name, the origin of a user's own set, and the split history."""
    workspace, origin = Workspace(settings.workspace), None
    if settings.dataset not in registry.names("dataset"):
        origin = Origin.of(settings.dataset_paths, corpus)
        corpus = replace(corpus, name=board_for(workspace, origin, corpus))
    if settings.protocol == "paper":
        return corpus, origin, SplitHistory()
    options = settings.model_dump(include=HISTORY_SETTINGS, exclude_defaults=True)
    path = workspace.boards / slug(corpus.name) / f"splits{f'-{digest(options)[:8]}' * bool(options)}.csv"
    history = SplitHistory.read(path, workspace.runs / "splits")
    # An incomplete download of a named set must not decide the split of the complete one.
    history.is_read_only = origin is None and settings.skip_bad_files
    return corpus, origin, history
