"""`bench predict`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bench.cli.options import FalseAlarms, MinScore, Precision, Run, StartingWeights, takes, text
from bench.cli.printing import show
from bench.errors import InputError, unknown
from bench.runs.settings import Settings

FORMATS = ("table", "audacity", "raven")
MOST_LANES = 20  # recordings in one timeline


@takes(Settings, "device", "plugin", "workspace")
def predict(
    run: Run,
    audio: Annotated[list[Path], typer.Argument(help="Files or folders.")],
    window: Annotated[
        float | None, text("Answer for each stretch of this length, with a clip model.", "S")
    ] = None,
    min_score: MinScore = None,
    precision: Precision = None,
    false_alarms: FalseAlarms = None,
    format: Annotated[
        str, typer.Option(help="table; or for events and windows, raven or audacity.", metavar="NAME")
    ] = "table",
    scores: Annotated[bool, typer.Option("--scores", help="Give each event's mean score too.")] = False,
    plot: Annotated[Path | None, text("Draw the events or windows on a timeline.", "FILE.png")] = None,
    weights: StartingWeights = None,
    half: Annotated[
        bool, typer.Option("--half", help="Faster, in half precision where there is any.")
    ] = False,
    **given: Any,
) -> None:
    """Classes (CSV) or timed events (a DESED table) for new audio."""
    from bench.data.audio.given import audio_files
    from bench.data.labels.writing import audacity_labels, raven_table
    from bench.decisions import load

    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    paths = audio_files(audio)
    if format == "audacity" and len(paths) > 1:
        raise InputError(f"An Audacity label file is for one recording, and there are {len(paths)}.")
    if plot and len(paths) > MOST_LANES:
        raise InputError(f"A timeline shows up to {MOST_LANES} recordings, and there are {len(paths)}.")
    predictor = load(run, weights=weights, half=half, **given).deciding(min_score, precision, false_alarms)
    task, names, is_along_time = predictor.task, list(map(str, paths)), bool(plot) or format != "table"
    if is_along_time and not (task.is_timed or window):
        raise InputError(
            "Timelines, Audacity and Raven need a detection run or --window, as this run labels whole clips."
        )
    table, durations = predictor.predict_files(paths, window)
    events = task.as_events(table, predictor.classes) if is_along_time else table
    if format == "raven":
        show(raven_table(events, names, durations, predictor.top_frequency), end="")
    elif format == "audacity":
        show(audacity_labels(events if scores else events.drop(columns="score")), end="")
    else:
        show(
            task.prediction_text(table if scores or not task.is_timed else task.without_scores(table), names),
            end="",
        )
    if plot:
        from bench import report

        lanes = {name: events[events["filename"] == name].iloc[:, 1:4].to_numpy().tolist() for name in names}
        figure = report.timeline_figure(lanes, float(durations.max()), predictor.record.spec.title())
        report.save_figure(figure, plot)
