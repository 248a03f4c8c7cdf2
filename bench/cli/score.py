"""Commands for another system's predictions."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bench.cli.options import DATA, Json, takes, text
from bench.cli.printing import print_json, print_table, show
from bench.data.settings import COLUMN_SETTINGS
from bench.runs.settings import SCORING, Settings

Predictions = Annotated[
    Path,
    typer.Argument(help="A table, or a folder with one for each threshold or recording, or of frame scores."),
]


@takes(Settings, "task", "classes", *COLUMN_SETTINGS, *SCORING)
def score(
    reference: Annotated[Path, typer.Argument(help="The true class, tags or events of each clip.")],
    predictions: Predictions,
    durations: Annotated[Path | None, text("Each clip's length, which PSDS needs.", "TSV")] = None,
    by_class: Annotated[bool, typer.Option("--by-class", help="Add each class's scores.")] = False,
    json: Json = False,
    **given: Any,
) -> None:
    """Score any system's predictions."""
    from bench.outside.score import score_files

    metrics, classes = score_files(Settings.parse(given | {"dataset": reference}), predictions, durations)
    if json:
        by_name = {f"{key}/{name}": value for name, row in classes.items() for key, value in row.items()}
        return print_json(metrics | by_name if by_class else metrics)
    print_table([{"metric": name, "value": value} for name, value in metrics.items()])
    if by_class:
        show()
        print_table([{"class": name, **row} for name, row in classes.items()])


@takes(Settings, *DATA, "splits", "split_seed", *SCORING, "workspace")
def submit(
    name: Annotated[str, typer.Argument(help="What the board calls the system.")],
    predictions: Predictions,
    pretraining: Annotated[str, typer.Option(help="What the system was pretrained on.")] = "not stated",
    seed: Annotated[int, typer.Option(help="Tells apart several trainings of one system.", metavar="N")] = 0,
    **given: Any,
) -> None:
    """Put another system's predictions for the test clips on a board, as a marked row."""
    from bench import report
    from bench.outside.submit import submit_predictions

    board = submit_predictions(name, predictions, Settings.gather(None, given), pretraining, seed)
    show(report.render([board], "text"), end="")
