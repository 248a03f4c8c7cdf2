"""`bench inspect`, `bench fit` and `bench export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bench.cli.options import (
    FalseAlarms,
    Json,
    MinScore,
    Precision,
    Run,
    StartingWeights,
    WorkspaceDir,
    takes,
    text,
)
from bench.cli.printing import print_json, show
from bench.errors import InputError
from bench.runs.settings import Settings

RowName = Annotated[str, typer.Argument(help="A run's id, or a row: MODEL, MODEL:METHOD or MODEL:REGIME.")]
WHERE_THE_CLIPS_ARE = ("dataset", "data_dir", "eval_table", "plugin")


@takes(Settings, *WHERE_THE_CLIPS_ARE)
def inspect(
    run: RowName,
    page: Annotated[
        Path | None, typer.Argument(help="Where --html writes.", metavar="[PAGE.html]", show_default=False)
    ] = None,
    html: Annotated[
        bool, typer.Option("--html", help="Write a page that plays the clips. Default: runs/RUN.html.")
    ] = False,
    precision: Precision = None,
    false_alarms: FalseAlarms = None,
    json: Json = False,
    workspace: WorkspaceDir = Path(),
    **given: Any,
) -> None:
    """What a model gets wrong: by class, by file, and which labels look wrong themselves."""
    from bench import decisions, report
    from bench.console import note

    if page and not html:
        raise InputError(f"inspect takes one run. To write {page}, add --html.")
    found, wanted = decisions.inspection(run, workspace), decisions.wanted_from(precision, false_alarms)
    if html:
        page = page or workspace / "runs" / f"{found.run.record.id}.html"
        decisions.write_listening_page(found, wanted, page, given | {"workspace": workspace})
    print_json(found.as_dict(wanted)) if json else show(report.inspection_text(found, wanted), end="")
    if html:
        note(f"The page that plays these clips is {page}")


@takes(Settings, *WHERE_THE_CLIPS_ARE, "weights", "device", "tracking_uri", "mlflow_experiment")
def fit(run: RowName, workspace: WorkspaceDir = Path(), **given: Any) -> None:
    """Train a row's recipe on all the clips, for use, and print the new run's id."""
    from bench import decisions

    show(decisions.fit(run, workspace, **given))


@takes(Settings, "plugin")
def export(
    run: Run,
    out: Annotated[Path, text("The file to write.", "FILE.onnx")],
    check: Annotated[
        list[Path] | None, text("Audio to check it on, in place of the run's own. Repeatable.", "PATH")
    ] = None,
    min_score: MinScore = None,
    precision: Precision = None,
    false_alarms: FalseAlarms = None,
    weights: StartingWeights = None,
    workspace: WorkspaceDir = Path(),
    **given: Any,
) -> None:
    """Write a model as one ONNX file, from samples to scores."""
    from bench import decisions

    found = decisions.export(
        run, out, workspace, check or (), min_score, precision, false_alarms, weights=weights, **given
    )
    sound = f"{found['real_clips']} real clips" if found["real_clips"] else "made-up sound"
    show(f"Size: {found['bytes'] / 1e6:,.2f} MB, in {out}")
    show(
        f"Latency: {1000 * found['latency_seconds']:,.1f} ms for {found['clip_seconds']:g} s of audio, on "
        "one thread"
    )
    show(f"Check: within {found['difference']:.1e} of predict on {sound}, also padded, cut short and joined")
