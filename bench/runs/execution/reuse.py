"""Which of a grid's runs are finished already, and what they take from today's plan."""

from contextlib import suppress

from filelock import Timeout
from safetensors import SafetensorError, safe_open

from bench.console import note_once
from bench.errors import InputError
from bench.files import lock
from bench.records.record import TEST_FILE, VALIDATION_FILE, WEIGHTS_FILE, Record, StoredEvidence
from bench.records.workspace import Stored, Workspace
from bench.runs.planning.grid import Planned

CURRENT = ("data", "seen", "pretraining", "origins", "model_citation", "effort")


def finished_run(workspace: Workspace, dataset: str, run_id: str) -> Stored | None:
    """The run, if it is done and its files are whole. Weights may have been deleted to save room."""
    run = workspace.read_run(folder := workspace.run_folder(dataset, run_id))
    if not run or run.record.status != "finished":
        return None
    try:
        with suppress(FileNotFoundError), safe_open(folder / WEIGHTS_FILE, "numpy"):
            pass
    except SafetensorError:
        note_once(f"{folder / WEIGHTS_FILE} is damaged, so the run is to be done again.")
        return None
    return run


def reuse(workspace: Workspace, run: Planned) -> Record | None:
    """The record of a finished run, which takes today's word on what its id does not cover."""
    spec = run.record.spec
    # A run whose weights could not be fetched failed under an id without their content.
    unfetched = spec.model_copy(update={"weights": spec.weights.model_copy(update={"content": ""})}).run_id()
    if unfetched != run.record.id:
        workspace.drop_if_failed(spec.dataset, unfetched)
    if not (stored := finished_run(workspace, spec.dataset, run.record.id)):
        return None
    if spec.fitted_from:
        return stored.record
    fresh = stored.record.model_copy(update={key: getattr(run.record, key) for key in CURRENT})
    parts = {TEST_FILE: (stored.tested, run.job.split.test)}
    with suppress(InputError):  # earlier versions kept none
        validated = StoredEvidence.read(stored.folder, spec.task, VALIDATION_FILE)
        parts[VALIDATION_FILE] = validated, run.job.split.validation
    renamed = {}
    for name, (kept, clips) in parts.items():
        now = StoredEvidence.of(run.job.corpus.clips.iloc[clips], kept.evidence)
        if (now.filenames != kept.filenames).any() or (now.groups != kept.groups).any():
            renamed[name] = now
    if fresh != stored.record or renamed:
        with suppress(Timeout, OSError), lock(stored.folder).acquire(timeout=0):
            fresh.write(stored.folder)
            for name, now in renamed.items():
                now.write(stored.folder, name)
    return fresh
