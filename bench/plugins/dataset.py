"""What a data set plugin gives: a card, and a table of labelled clips."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from bench.values import Value

if TYPE_CHECKING:
    import pandas as pd

TaskName = Literal["clips", "tags", "events"]
# How the source recordings are known: from the set, from a guess of one of three kinds, or not at all.
Grouping = Literal["given", "column", "names", "sound", "none"]


class Published(Value):
    """One result as a paper prints it. Boards show it beside ours and never rank it."""

    model: str
    metrics: dict[str, float]
    split: str
    where: str  # such as "Table 5"
    labels: str = "strong"
    weights: str = "none"
    lr: float | None = None
    budget: str = ""  # such as "10,000 iterations"
    class_f1: dict[str, float] = {}


class Card(Value):
    """What a board says of its data. Every run record keeps a copy."""

    title: str
    source: str = ""
    licence: str = ""
    citation: str = ""
    synthetic: bool = False
    origins: tuple[str, ...] = ()  # the collections that its audio came from: "AudioSet", "Freesound"
    notes: tuple[str, ...] = ()
    published: tuple[Published, ...] = ()
    published_in: str = ""  # the citation of `published`
    # Those that its paper reports at their highest along training. It tabulates the first by ratio and rate.
    peak_metrics: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    """Where clips come from.

    `read(folder)` returns a table with a row a clip, a tag or an event:

    | column | meaning |
    | --- | --- |
    | `path` | the audio file; one that is missing is reported by the harness |
    | `label` | the class; empty for a clip with no tag or event |
    | `filename` | optional: the clip's name in output, unique to its path; by default the base name |
    | `onset`, `offset` | seconds; they make the set a detection task |
    | `group` | optional: the source recording |
    | `fold` | optional |
    | `part` | optional: `train`, `validation` or `test` in the official split |
    | `paper_group` | optional: what the paper protocol keeps together, in place of `group` |
    | `origin` | optional: the collection that the clip came from, in place of `Card.origins` |

    Sentences in the table's `attrs["notes"]` go on the board.

    `fetch(folder)` puts the files in a folder of the cache. It is called again while a file that
    the table names is missing.
    """

    read: Callable[[Path], "pd.DataFrame"]
    fetch: Callable[[Path], None] | None = None
    by_hand: str = ""  # what to get, and from where, when `fetch` fails
    cache_name: str = ""  # the folder in the cache, where it is not the data set's name


@dataclass(frozen=True)
class Paper:
    """The grid and habits that `--protocol paper` repeats."""

    models: Mapping[str, Mapping[str, Any]]  # each model's settings, as `--set` takes them
    splits: tuple[str, ...]
    lr: tuple[float, ...] = ()
    labels: tuple[str, ...] = ()
    official_ratio: str = ""  # the ratio for which the paper used the official split


@dataclass(frozen=True)
class Dataset:
    name: str
    card: Card
    source: Source
    split: str = ""  # the default; otherwise folds where there are folds, or 8:2
    official_test: Source | None = None  # further clips, which the official split alone tests on
    split_notes: Mapping[str, str] = field(default_factory=dict)  # by "ratio", "folds" or "official"
    paper: Paper | None = None
    # The default of the recipe's setting, for a set whose parts are stored at different sample rates.
    lowpass_frequency: float | None = None
