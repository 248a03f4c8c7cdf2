"""The run record: the truth about one run. MLflow and the boards are views of it."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from bench.errors import InputError
from bench.files import atomic, write_text
from bench.metrics import Evidence
from bench.plugins.dataset import Card, Grouping, TaskName
from bench.plugins.regime import EFFORT_SETTINGS, Regime
from bench.records.migration import migrated
from bench.records.spec import RunSpec
from bench.tasks import TASKS
from bench.values import Value

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT = 2
RECORD_FILE = "record.json"
TEST_FILE, VALIDATION_FILE = "test.npz", "validation.npz"
WEIGHTS_FILE = "weights.safetensors"


class Damaged(InputError):
    """A file of a run cannot be read."""

    def __init__(self, path: Path, cause: Exception) -> None:
        super().__init__(f"{path} is damaged ({(str(cause).splitlines() or ['cut short'])[0]}).")


class DataFacts(Value):
    """The data as this run's split saw it."""

    card: Card
    classes: tuple[str, ...]
    sizes: dict[str, int]  # clips in train, validation and test
    grouping: Grouping
    leaked: int | None  # test clips whose recording or audio is also on the training side; None if unknown
    content: str = ""  # "KIND DIGEST" of the whole set's audio and labels; empty where a record never knew
    notes: tuple[str, ...] = ()  # whole sentences for the board: groups found, skipped files, merged events
    class_shares: tuple[float, ...] = ()  # clips and tags: each class's share of the training clips
    event_seconds: tuple[float, ...] = ()  # detection: each class's mean event length
    # The collections that the validation clips came from and the test clips (`card.origins`) did not.
    validation_origins: tuple[str, ...] = Field((), exclude_if=lambda origins: not origins)

    @property
    def grouped(self) -> bool:
        return self.grouping != "none"


def leak_text(folds: Sequence[DataFacts]) -> str:
    """What is known of leaks in a split, or in the folds of one."""
    leaked, tested = sum(fold.leaked or 0 for fold in folds), sum(fold.sizes["test"] for fold in folds)
    shares = "share" if folds[0].grouping in ("given", "none") else "seem to share"
    if leaked:
        return f"Leak: {leaked:,} of {tested:,} test clips {shares} a recording with the training side."
    if any(fold.leaked is None for fold in folds):
        return "Leaks are unknown, as the source recordings are not given."
    return f"None of the {tested:,} test clips {shares} a recording with the training side."


def seen_text(seen: int) -> str:
    return (
        f"is not ranked: it starts from weights that were trained on the recordings of {seen:,} test clips."
    )


class Cost(Value):
    parameters: int
    multiply_adds: int | None  # to score `clip_seconds` of audio, front end aside; None if uncountable
    latency_seconds: float  # to score that clip alone, front end included
    clip_seconds: float
    training_seconds: float  # validation passes included
    peak_memory_bytes: int  # of the GPU on CUDA, of the process on a CPU
    hardware: str
    precision: str
    export_bytes: int | None = None  # of its ONNX file, once there has been one
    latency_hardware: str = ""  # empty in format 1, where it was `hardware`, in `precision`


class Effort(Value):
    """What the training labels would take a person."""

    person: str  # what they do
    listens: float
    mark_seconds: float
    source: str  # of those two figures
    marks: int
    seconds: float

    @classmethod
    def of(cls, regime: Regime, marks: int, seconds: float) -> Self:
        prices = regime.model_dump(include=set(EFFORT_SETTINGS))
        is_usual = all(value == type(regime).model_fields[name].default for name, value in prices.items())
        source = (regime.effort_source or "assumed") if is_usual else "given with --set"
        return cls(person=regime.person, source=source, marks=marks, seconds=round(seconds, 3), **prices)


class Outcome(Value):
    metrics: dict[str, float]  # on the test part
    validation: dict[str, float] = {}  # of the kept checkpoint; under the paper protocol, on the test part
    best_epoch: int = 0
    still_improving: bool = False  # as earlier versions judged it; boards go by the curves
    thresholds: tuple[float, ...] = ()  # by class, for tags and detection
    median_cells: tuple[int, ...] = ()
    window_frames: int = 0  # the length that the model was built for
    fingerprints: tuple[tuple[float, ...], ...] = ()  # of the front ends
    cost: Cost | None = None  # None for an outside system
    versions: dict[str, str] = {}


class Record(Value):
    format: int = FORMAT
    id: str
    status: Literal["running", "finished", "failed"]
    spec: RunSpec
    data: DataFacts
    command: str  # the command whose grid held this run
    outside: bool = False  # predictions that another system made
    changed: dict[str, Any] = {}  # settings that differ from the model's and regime's defaults, rate aside
    pretraining: str = "none"  # for people: "ImageNet", "none (no AudioSet weights)", "local (file.pth)"
    origins: tuple[str, ...] = ()  # of the audio that its starting weights were trained on
    effort: Effort | None = None
    budget: float | None = None  # seconds, where a `--budget` chose its settings
    seen: int = 0  # test clips that its starting weights had been trained on
    model_citation: str = ""
    curves: tuple[dict[str, float], ...] = ()  # a point an epoch: epoch, step, lr, train_loss, val_METRIC
    outcome: Outcome | None = None  # set when finished
    error: str = ""  # set when failed
    started: float | None = None  # seconds since 1970; of the first attempt, where it was resumed
    ended: float | None = None

    @property
    def result(self) -> Outcome:
        """The outcome of a run that has finished."""
        assert self.outcome is not None
        return self.outcome

    @property
    def merit(self) -> float:
        """The validation score that chooses among learning rates. Higher is better."""
        task, chosen_by = TASKS[self.spec.task], self.spec.recipe.get("select_by", "")
        metric = chosen_by if self.spec.protocol == "paper" and chosen_by in task.metrics else task.headline
        return self.result.validation.get(metric, 0.0) * (-1 if task.metrics[metric].lower_is_better else 1)

    @property
    def is_quick(self) -> bool:
        return self.spec.method == "train" and "--quick" in shlex.split(self.command)

    @property
    def overlap(self) -> tuple[str, ...]:
        """The collections from which both its pretraining and its test or validation clips came."""
        scored_origins = self.data.card.origins + self.data.validation_origins
        return tuple(name for name in self.origins if name in scored_origins)

    @property
    def overlap_part(self) -> Literal["test", "validation"]:
        return "test" if set(self.overlap) & set(self.data.card.origins) else "validation"

    def describe_overlap(self) -> str:
        """Return the caveat for a non-empty `overlap`."""
        origins = " and ".join(self.overlap)
        if self.overlap_part == "test":
            return (
                f"its pretraining took audio from {origins}, as this data set did, and so "
                "may hold the test clips."
            )
        return (
            f"its pretraining took audio from {origins}, which holds the validation clips. "
            "Its validation scores, which chose its checkpoint and thresholds, may be too high. The test "
            "clips come from elsewhere."
        )

    @model_validator(mode="after")
    def _has_outcome(self) -> Self:
        if self.status == "finished" and self.outcome is None:
            raise ValueError("it has no outcome")
        return self

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / RECORD_FILE
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] > FORMAT:
                raise InputError(
                    f"{path} has record format {stored['format']}, and this soundbench reads up to "
                    f"format {FORMAT}. Upgrade soundbench to open it."
                )
            return cls.model_validate(migrated(stored))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise Damaged(path, error) from None

    def write(self, folder: Path) -> None:
        write_text(folder / RECORD_FILE, self.model_dump_json(indent=1) + "\n")


@dataclass(frozen=True)
class StoredEvidence:
    """What a finished run gave on each test clip. Runs with one `split.test` have one clip order."""

    filenames: NDArray[np.str_]
    groups: NDArray[np.str_]  # each clip's source recording; equal audio shares one
    evidence: Evidence
    hours: float = 0.0  # of all the clips, where the record says
    audio_digests: NDArray[np.str_] | None = None  # each clip's `AudioFacts.sound`; None in older runs

    @classmethod
    def of(cls, clips: "DataFrame", evidence: Evidence) -> Self:
        return cls(
            clips["filename"].to_numpy(str),
            clips["recording"].to_numpy(str),
            evidence,
            float(clips["seconds"].sum()) / 3600,
            clips["sound"].to_numpy(str),
        )

    @classmethod
    def read(cls, folder: Path, task: TaskName, name: str = TEST_FILE) -> Self:
        try:
            with (folder / name).open("rb") as file:
                arrays = dict(np.load(file, allow_pickle=False))
            return cls(
                arrays.pop("filenames"),
                arrays.pop("groups"),
                TASKS[task].evidence.from_arrays(arrays),
                float(arrays.get("hours", 0)),
                arrays.get("audio_digests"),
            )
        except Exception as error:  # zipfile, zlib and numpy each have errors of their own
            raise Damaged(folder / name, error) from None

    def write(self, folder: Path, name: str = TEST_FILE) -> None:
        arrays: dict[str, Any] = {
            "filenames": self.filenames,
            "groups": self.groups,
            "hours": self.hours,
            **self.evidence.arrays(),
        }
        if self.audio_digests is not None:
            arrays["audio_digests"] = self.audio_digests
        with atomic(folder / name) as scratch:
            np.savez_compressed(scratch, **arrays)
