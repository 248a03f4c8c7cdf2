"""From a board to a model in use: `inspect`, `fit`, `load` and `export`, from Python."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench import report
from bench.board.inspection import Inspection
from bench.board.resolver import Resolver
from bench.console import note
from bench.errors import InputError, RunError
from bench.files import AnyPath, lock, write_text
from bench.metrics.operating import Wanted
from bench.plugins.registry import Registry
from bench.records.workspace import Stored, Workspace

if TYPE_CHECKING:
    from bench.inference.predictor import Predictor

CHECKED_CLIPS = 4


def inspect(
    run: AnyPath,
    workspace: AnyPath = ".",
    precision: float | None = None,
    false_alarms: float | None = None,
    html: AnyPath | None = None,
    **data: Any,
) -> dict[str, Any]:
    """What a row gets wrong, as `bench inspect --json` prints it. `data` says where its clips are now."""
    found, wanted = inspection(run, workspace), wanted_from(precision, false_alarms)
    if html:
        write_listening_page(found, wanted, Path(html), data | {"workspace": workspace})
    return found.as_dict(wanted)


def fit(run: AnyPath, workspace: AnyPath = ".", **given: Any) -> str:
    """Train a row's recipe on all the clips, and return the new run's id. `given` are its options."""
    from bench.runs.execution.driver import Hooks, run_grid
    from bench.runs.execution.machine import Machine
    from bench.runs.planning.refit import plan_refit
    from bench.runs.planning.source_data import prepare_source_data
    from bench.tracking.tracker import Tracker

    found, here = inspection(run, workspace), Workspace(Path(workspace).absolute())
    settings, prepared = prepare_source_data(found.row.seeds[found.seed], given | {"workspace": workspace})
    registry, scores = (
        Registry(settings.plugin),
        {name: each.mean for name, each in found.row.estimates.items()},
    )
    tracker = Tracker(here, settings.tracking_uri, settings.mlflow_experiment, registry)
    with closing(tracker), Machine(settings, registry) as machine:
        grid = plan_refit(found.run, scores, settings, prepared)
        tracker.catch_up()
        note(f"Fitting {found.row.name} on all {len(grid.corpus.clips):,} clips of {grid.corpus.name}.")
        for cause in run_grid(grid, here, machine, Hooks(tracker.show, lambda: None), quietly=True).values():
            raise RunError(cause)
    here.set_latest_fit(grid.corpus.name, grid.runs[0].record.id)
    metric = found.table.rank_by if found.table.rank_by in scores else found.table.task.headline
    note(
        f"No clip is left to test it on, so it is never ranked. It carries the scores of its row, such as "
        f"{metric} {scores[metric]:.3f}, and the thresholds of run {found.run.record.id}."
    )
    for caveat in report.caveats(found.table, [found.row]):
        note(caveat)
    return grid.runs[0].record.id


def load(
    run: AnyPath,
    workspace: AnyPath = ".",
    device: str = "auto",
    plugin: AnyPath | Sequence[AnyPath] = (),
    weights: AnyPath | None = None,
    half: bool = False,
) -> "Predictor":
    """Load a finished run's model.

    Args:
        run: A run's id or directory, or a row's name, which means its fit or its only run on current data.
        workspace: The directory that holds `runs/`.
        device: auto, cpu, cuda, cuda:N or mps.
        plugin: The files that define the model, if it is not installed.
        weights: A copy of a probe's public weights, if they cannot be downloaded.
        half: Whether to score in half precision, which is faster and changes scores by about 0.01.
    """
    stored = Resolver(Workspace(Path(workspace))).resolve_name(str(run)).select_model_run()
    from bench.inference import predictor  # imports torch, so an unknown name fails first

    return predictor.load(stored, device, plugin, weights, half)


def export(
    run: AnyPath,
    out: AnyPath,
    workspace: AnyPath = ".",
    check: Iterable[AnyPath] = (),
    min_score: float | None = None,
    precision: float | None = None,
    false_alarms: float | None = None,
    plugin: AnyPath | Sequence[AnyPath] = (),
    weights: AnyPath | None = None,
) -> dict[str, Any]:
    """Write a run's model as one ONNX file, and return its size, latency and difference from `predict`.

    It is checked on the audio in `check`, or else on a few of the run's own clips.
    """
    from bench.data.audio.given import audio_files, unusable
    from bench.data.audio.scan import scan
    from bench.inference import export as exporting
    from bench.runs.planning.source_data import list_sample_audio

    if Path(out).suffix.lower() != ".onnx" or Path(out).is_dir():
        raise InputError(f"--out names the file to write, which ends in .onnx, unlike {out}.")
    predictor = load(run, workspace, "cpu", plugin, weights).deciding(min_score, precision, false_alarms)
    clips = audio_files(check) if check else []
    if not clips:
        try:
            clips = list_sample_audio(
                predictor.record, _drop_empty({"workspace": workspace, "plugin": plugin})
            )
        except InputError as error:
            note(
                "The run's own clips are not at hand, so the check is on made-up sound. Give some with "
                f"--check. {error}"
            )
    clips = clips[:: max(1, len(clips) // CHECKED_CLIPS)][:CHECKED_CLIPS]
    usable = [clip for clip, problem in zip(clips, scan(clips)["problem"], strict=True) if not problem]
    if check and usable != clips:
        raise unusable(clips)
    found = exporting.export(predictor, Path(out), usable)
    _keep_size(predictor.run, found.bytes, Workspace(Path(workspace)))
    return found._asdict()


def inspection(run: AnyPath, workspace: AnyPath) -> Inspection:
    """A fitted run stands for the row that it came from."""
    return Inspection(*Resolver(Workspace(Path(workspace))).resolve_name(str(run)).select_row())


def wanted_from(precision: float | None, false_alarms: float | None) -> Wanted | None:
    return None if precision is None and false_alarms is None else Wanted(precision, false_alarms)


def write_listening_page(
    found: Inspection, wanted: Wanted | None, page: Path, given: Mapping[str, Any]
) -> None:
    from bench.report.listening import listening_page
    from bench.runs.planning.source_data import find_verified_audio

    if Workspace(Path(given["workspace"])).boards.resolve() in page.resolve().parents:
        raise InputError("That page holds audio, and leaderboards/ is for publishing. Write it elsewhere.")
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The page's name must end in .html, unlike {page}.")
    paths = find_verified_audio(found.row.seeds[found.seed], _drop_empty(given))
    write_text(page, listening_page(found, wanted, paths))


def _drop_empty(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value}


def _keep_size(run: Stored, size: int, workspace: Workspace) -> None:
    outcome = run.record.result
    if outcome.cost and outcome.cost.export_bytes != size and workspace.ran(run.folder):
        cost = outcome.cost.model_copy(update={"export_bytes": size})
        with suppress(OSError), lock(run.folder):
            run.record.model_copy(update={"outcome": outcome.model_copy(update={"cost": cost})}).write(
                run.folder
            )
            if not run.record.spec.fitted_from:
                report.write_board(workspace, run.record.spec.dataset)
