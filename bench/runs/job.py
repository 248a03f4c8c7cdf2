"""What the driver and a worker say to each other."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path

from bench.data.corpus import Corpus
from bench.data.splitting.splits import Split
from bench.records.record import Outcome
from bench.records.spec import RunSpec
from bench.records.workspace import Stored
from bench.training.pace import Pace
from bench.values import Value

CHECKPOINT_FILE = "checkpoint.pt"


@dataclass(frozen=True)
class Job:
    """A run, with its clips and split as the driver made them, and where its plugins and weights are."""

    spec: RunSpec
    corpus: Corpus
    split: Split
    plugins: tuple[Path, ...]
    weights: Path | None
    timing: float | None = None  # just time it: roughly for 0, and else for about so many seconds
    per_gpu: int = 1  # runs that share its GPU, itself included
    source: Stored | None = None  # the run whose choices it takes over, where it has no validation clips
    cores: int | None = None  # of the machine, for the encoding that other runs wait for


class Message(Value):
    """Progress, or else the last word on a job: its `outcome`, its `pace` or its `error`."""

    done: float = 0.0
    encoded: float | None = None  # the share of the clips, while a frozen encoder is at work
    curves: tuple[dict[str, float], ...] | None = None  # all so far, when there is a new point
    outcome: Outcome | None = None
    pace: Pace | None = None
    error: str = ""
    answer: str = ""  # to a question in place of a job, pickled
    died: bool = False  # the error is the death of the worker's process

    @property
    def is_last(self) -> bool:
        return self.outcome is not None or self.pace is not None or bool(self.error or self.answer)


Send = Callable[[Message], None]


class Pool(ABC):
    """Somewhere to run jobs, `slots` at a time."""

    slots: int
    per_gpu: int

    @abstractmethod
    def run(self, job: Job, folder: Path) -> Generator[Message, None, None]:
        """Run a job, leaving its files in `folder`."""

    @abstractmethod
    def close(self) -> None:
        """Stop every job. Their `run` calls raise `Stopped`."""


class Stopped(Exception):
    """The pool was closed under a job."""
