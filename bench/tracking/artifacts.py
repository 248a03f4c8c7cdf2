"""A finished run's files in MLflow: a summary of its classes, and a logged model that loads."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.files import atomic, remove, write_text
from bench.records.record import WEIGHTS_FILE, Record, StoredEvidence
from bench.report import confusion_figure, save_figure
from bench.tasks import TASKS
from bench.tracking.environment import WHEEL_DIRECTORY
from bench.tracking.model_files import write_model_files
from bench.tracking.store import BY_CLASS_FILE, CONFUSION_FILE

MODEL = "model"  # the name under which runs:/RUN_ID/model finds a logged model
UPLOAD_SECONDS = 1800  # a server answers only once it has passed the file on to its own storage


@dataclass(frozen=True)
class Artifacts:
    client: Any
    run: Any
    record: Record
    folder: Path
    is_local: bool

    def log(self, parameters: dict[str, str], time: int) -> None:
        from mlflow.entities import LoggedModelOutput, Metric

        run_id = self.run.info.run_id
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            self._write_summary(scratch)
            model = None if self.record.outside else self._logged_model(parameters)
            if model is None:
                self._write_model(scratch / MODEL, None)
            self.client.log_artifacts(run_id, name)
            if model is None:
                return self._log_weights(lambda file: self.client.log_artifact(run_id, file, MODEL), None)
            if model.status != "READY":
                self._write_model(scratch / MODEL, model.model_id)
                if self.is_local:  # an interrupted attempt may have left hard links to another model's wheels
                    remove(local_path(model.artifact_location) / WHEEL_DIRECTORY)
                self.client.log_model_artifacts(model.model_id, str(scratch / MODEL))
                if self.is_local:
                    _deduplicate_wheels(local_path(model.artifact_location))
                self._log_weights(lambda file: self.client.log_model_artifact(model.model_id, file), model)
                self.client.finalize_logged_model(model.model_id, "READY")
        scores = final_scores(self.record)
        self.client.log_batch(
            run_id, [Metric(name, score, time, 0, model.model_id) for name, score in scores.items()]
        )
        if not self.client.get_run(run_id).outputs.model_outputs:
            self.client.log_outputs(run_id, [LoggedModelOutput(model.model_id, 0)])

    def _logged_model(self, parameters: dict[str, str]) -> Any:
        """None on a server from before MLflow 3, which keeps a model among its run's artifacts."""
        from mlflow.exceptions import MlflowException

        experiment_id, run_id = self.run.info.experiment_id, self.run.info.run_id
        try:
            found = self.client.search_logged_models([experiment_id], f"params.run = '{self.record.id}'")
        except MlflowException as error:
            if error.error_code != "ENDPOINT_NOT_FOUND":
                raise
            return None
        own = [model for model in found if model.source_run_id == run_id]
        shown = {key: parameters[key] for key in ("model", "weights", "labels", "split", "seed")}
        described = shown | {"run": self.record.id}
        return (
            own[0] if own else self.client.create_logged_model(experiment_id, MODEL, run_id, None, described)
        )

    def _write_summary(self, scratch: Path) -> None:
        if self.record.spec.fitted_from:
            return
        classes = self.record.data.classes
        evidence = StoredEvidence.read(self.folder, self.record.spec.task).evidence
        if (confusion := TASKS[self.record.spec.task].confusion(evidence)) is not None:
            return save_figure(confusion_figure(confusion, classes), scratch / CONFUSION_FILE)
        by_class = {
            measure: dict(zip(classes, values.tolist(), strict=True))
            for measure, values in evidence.by_class().items()
        }
        write_text(scratch / BY_CLASS_FILE, json.dumps(by_class, indent=1))

    def _write_model(self, scratch: Path, model_id: str | None) -> None:
        from mlflow.models import Model

        self.record.write(scratch)
        if self.record.outside:
            return
        model = Model(run_id=self.run.info.run_id, artifact_path=MODEL, model_id=model_id)
        write_model_files(scratch, self.record, self.folder, model)

    def _log_weights(self, upload: Any, model: Any) -> None:
        weights = self.folder / WEIGHTS_FILE
        if not weights.exists():
            return
        if self.is_local:
            target = local_path(model.artifact_location) / WEIGHTS_FILE
            with suppress(OSError):  # a hard link takes no space, where the file system has them
                target.unlink(missing_ok=True)
                return target.hardlink_to(weights)
        with _patient():
            upload(str(weights))


def _deduplicate_wheels(model_directory: Path) -> None:
    """Replace each wheel by a hard link to the same wheel in another model of the experiment."""
    for wheel in list((model_directory / WHEEL_DIRECTORY).iterdir()):
        models_directory = model_directory.parents[1]
        for other in models_directory.glob(
            Path("*", *wheel.relative_to(models_directory).parts[1:]).as_posix()
        ):
            with suppress(OSError):  # the file system may have no hard links
                if other != wheel and other.read_bytes() == wheel.read_bytes():
                    with atomic(wheel) as link:
                        link.hardlink_to(other)
                    break


def final_scores(record: Record) -> dict[str, float]:
    """A run that was fitted on all the clips was never tested, and must not sort among those that were."""
    prefix = "source_test" if record.spec.fitted_from else "test"
    return {f"{prefix}_{name}": value for name, value in record.result.metrics.items()}


def local_path(uri: str) -> Path:
    from mlflow.utils.file_utils import local_file_uri_to_path

    return Path(local_file_uri_to_path(uri))


@contextmanager
def _patient() -> Iterator[None]:
    """MLflow has one time-out, for a ping and for an upload, and reads it at each request."""
    key = "MLFLOW_HTTP_REQUEST_TIMEOUT"
    usual = os.environ[key]
    os.environ[key] = str(max(int(usual), UPLOAD_SECONDS))
    try:
        yield
    finally:
        os.environ[key] = usual
