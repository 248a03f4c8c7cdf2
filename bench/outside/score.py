"""`bench score`: a reference table against a system's predictions."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from bench.console import note
from bench.data.audio.files import find_audio
from bench.data.labels.beside import paired, read_beside
from bench.data.labels.event_tables import read_durations, to_events
from bench.data.labels.formats.reader import EXTENSIONS, stems
from bench.data.labels.own import shared_columns
from bench.data.labels.predictions import Predictions
from bench.data.labels.tables import a_row_a_label, read_table
from bench.data.labels.times import with_clicks
from bench.data.rows import chosen_classes, completed, for_task, task_of, with_classes
from bench.data.settings import Lists, lists_for
from bench.errors import InputError, listed
from bench.files import files_under
from bench.metrics import Scoring
from bench.runs.settings import Settings
from bench.tasks import TASKS

ByClass = dict[str, dict[str, float]]


def score_files(
    settings: Settings, predictions: Path, durations: Path | None
) -> tuple[dict[str, float], ByClass]:
    """The metrics, and each class's. The settings' data set is the reference."""
    reference, asked = Path(settings.dataset), settings.task
    columns, predicted_columns = shared_columns(settings.columns, reference, predictions)
    table = a_row_a_label(with_clicks(_read_reference(reference, columns, lists_for(asked)), reference))
    if not any(table["label"]):
        raise InputError(f"{reference} has no labels.")
    table, marks = for_task(*completed(table.assign(path=table["filename"]), asked), None, asked)
    if marks in ("weak", "clicks"):
        raise InputError(f"{reference} has no onsets and offsets to score events on. Try --task tags.")
    names, kept = sorted(set(table["filename"])), chosen_classes(settings.classes, table)
    dropped = sorted(set(table["label"]) - {*kept, ""}) if kept else []
    table = with_classes(table, marks, kept)
    classes, task = sorted(set(table["label"]) - {""}), TASKS[task_of(marks)]
    reader = Predictions(
        sorted(set(table["filename"])), classes, names if kept else (), predicted_columns, dropped
    )
    seconds = read_durations(durations, reader.filenames) if durations else None
    truth = to_events(table, reader.filenames, classes)
    scoring = Scoring(**task.scoring(truth.merged(), settings.scoring))
    if scoring != Scoring():
        note(scoring.text())
    evidence = task.read_evidence(reader, predictions, truth, seconds, scoring)
    if further := reader.classes[len(classes) :]:
        note(f"The reference has no {listed(further)}: predictions of these count as errors.")
    measures = evidence.by_class()
    by_class = {
        name: {measure: float(values[at]) for measure, values in measures.items()}
        for at, name in enumerate(classes)
    }
    return evidence.metrics(), by_class


def _read_reference(path: Path, columns: Mapping[str, str], lists: Lists) -> pd.DataFrame:
    """A table, or a folder with a label file for each recording, whose audio need not be there."""
    if not path.is_dir():
        return read_table(path, columns, lists=lists)
    files = [file for file in files_under(path) if file.suffix.lower() in EXTENSIONS]
    audio = [file.relative_to(path).as_posix() for file in find_audio(path)]
    named = {file: (file.parent.relative_to(path) / stems(file)[-1]).as_posix() for file in files}
    if not (pairs := paired(files, path, audio) if audio else named):
        raise InputError(f"{path} holds no label files.")
    return read_beside(pairs, columns)
