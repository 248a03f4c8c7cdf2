"""What a written board remembers."""

from pathlib import Path
from typing import Self

from pydantic import ValidationError

from bench.plugins.dataset import Card
from bench.values import Value

STATE_FILE = "board.json"


class DataVersion(Value):
    """The data that one command read, and one of its splits."""

    content: str = ""  # `DataFacts.content`
    options: str = ""  # digest of the command's options that select, label and group the clips
    split_name: str = ""  # the protocol, the split's name and its seed
    split_digest: str = ""  # `SplitSpec.data`


class State(Value):
    dataset: str = ""
    rank_by: str | None = None
    card: Card | None = None  # kept only while there is no run record to hold it
    plots: dict[str, str] = {}  # the digest of the numbers that each file was drawn from
    listing: dict[str, str] = {}  # the board's line in the index
    runs: int = 0
    current: tuple[str, ...] = ()  # the content ids that were current before `versions` was stored
    signed: bool = False  # whether its plots say that they are ours
    versions: tuple[DataVersion, ...] = ()  # in the order of their last read, the latest last
    label_digests: dict[str, str] = {}  # by content id: `Corpus.label_digest` when it was last read
    preferred_runs: tuple[str, ...] = ()  # ids of runs that replaced other runs of the same command

    @classmethod
    def read(cls, folder: Path) -> Self:
        """A missing or damaged file gives an empty state, as the records can rebuild the board."""
        try:
            return cls.model_validate_json((folder / STATE_FILE).read_bytes())
        except (FileNotFoundError, ValidationError):
            return cls()
