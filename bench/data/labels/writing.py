"""Tables that we write for other programs."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bench.metrics import Events
from bench.metrics.arrays import Floats

if TYPE_CHECKING:
    from pandas import DataFrame

    from bench.data.corpus import Corpus
    from bench.data.splitting.splits import Split


def spreadsheet_text(text: str) -> str:
    """`text`, with an apostrophe before it where a spreadsheet would read it as a formula."""
    risky = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if risky else text


def table_text(rows: Iterable[Sequence[object]], separator: str = ",") -> str:
    """Rows as CSV or TSV, in which no name can act as a spreadsheet formula."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    # DESED has names such as -0abc.wav, which other scorers must find as they are, and which call nothing.
    is_harmless = not isinstance(value, str) or re.fullmatch(r"-[\w.-]*\.[A-Za-z]\w*", value)
    return value if is_harmless else spreadsheet_text(str(value))


def class_list(names: Iterable[str], classes: Iterable[str]) -> str:
    """Some of the classes in one cell, with a separator that none of them holds."""
    separator = _separator(classes)
    return separator.join(names) if separator else json.dumps(list(names), ensure_ascii=False)


def listed_classes(cell: str, classes: Iterable[str]) -> list[str]:
    """What `class_list` was given."""
    separator = _separator(classes)
    return list(filter(None, cell.split(separator) if separator else json.loads(cell)))


def _separator(classes: Iterable[str]) -> str | None:
    every = "".join(classes)
    return next((mark for mark in ",;" if mark not in every and (mark == ";" or ";" not in every)), None)


def event_rows(events: Events, filenames: Sequence[str], classes: Sequence[str]) -> "DataFrame":
    """DESED's columns, in order of clip and time."""
    import pandas as pd

    events = events.take(np.lexsort((events.onset, events.clip)))
    names, labels = np.array(filenames, str)[events.clip], np.array(classes, str)[events.label]
    return pd.DataFrame(
        {"filename": names, "onset": events.onset, "offset": events.offset, "event_label": labels}
    )


def events_table(rows: "DataFrame", filenames: Sequence[str]) -> str:
    """DESED's format, in which a clip with no event has a row with its name alone."""
    by_clip: dict[str, list[list[object]]] = {name: [] for name in filenames}
    for row in rows.to_numpy().tolist():
        by_clip[row[0]].append(row)
    blank = [""] * (len(rows.columns) - 1)
    lines = [row for name, found in by_clip.items() for row in found or [[name, *blank]]]
    return table_text([list(rows.columns), *lines], "\t")


def audacity_labels(rows: "DataFrame") -> str:
    return "".join(
        f"{onset:.6f}\t{offset:.6f}\t{' '.join([*name.split(), *map(str, score)])}\n"
        for _, onset, offset, name, *score in rows.to_numpy()
    )


def raven_table(rows: "DataFrame", filenames: Sequence[str], durations: Floats, top_frequency: float) -> str:
    """A selection table over the files as one sequence, in which Begin Time runs on."""
    starts = dict(zip(filenames, np.cumsum(durations) - durations, strict=True))
    header = ["Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)"]
    header += ["High Freq (Hz)", "Begin Path", "File Offset (s)", "Annotation", "Score"]
    lines: list[Sequence[object]] = [header]
    for number, (file, onset, offset, name, score) in enumerate(rows.to_numpy(), 1):
        begin, end, within = (
            round(float(time), 6) for time in (starts[file] + onset, starts[file] + offset, onset)
        )
        lines.append(
            [
                number,
                "Spectrogram 1",
                1,
                begin,
                end,
                0,
                top_frequency,
                str(Path(file).absolute()),
                within,
                name,
                score,
            ]
        )
    return table_text(lines, "\t")


def split_table(corpus: "Corpus", split: "Split") -> str:
    """A row a clip. A clip with tags or events has a list of its classes."""
    labels: list[dict[str, None]] = [{} for _ in range(len(corpus.clips))]
    for clip, label in zip(corpus.events.clip.tolist(), corpus.events.label.tolist(), strict=True):
        labels[clip][corpus.classes[label]] = None
    cell = "".join if corpus.marks == "clips" else partial(class_list, classes=corpus.classes)
    # The test part comes last, and so wins where the paper protocol validates on it.
    parts = {clip: part for part, clips in split.parts.items() for clip in clips.tolist()}
    names, groups = corpus.clips["filename"].tolist(), corpus.clips["recording"].tolist()
    rows = sorted((names[clip], cell(labels[clip]), groups[clip], part) for clip, part in parts.items())
    return table_text([("filename", "label", "group", "part"), *rows])
