"""A record as an MLflow run. Showing a record twice changes nothing, so any failure can be retried."""

import json
import logging
import time
from pathlib import Path
from typing import Any

from bench.files import lock, remove, slug
from bench.records.record import RECORD_FILE, Record
from bench.tracking.artifacts import Artifacts, final_scores, local_path
from bench.tracking.run_list import run_list_tags
from bench.tracking.schema import check_external_database
from bench.tracking.store import LocalStore, prepare_environment

RUN_TAG, ERROR_TAG = "soundbench.run", "soundbench.error"
TRAINING_KIND = {"mlflow.experimentKind": "custom_model_development"}  # or the UI opens on its LLM pages
STATUSES = {"running": "RUNNING", "finished": "FINISHED", "failed": "FAILED"}


class MlflowView:
    def __init__(self, local: LocalStore, uri: str | None = None, experiment: str | None = None) -> None:
        prepare_environment()
        from mlflow import MlflowClient
        from mlflow.store.db.db_types import DATABASE_ENGINES

        logging.getLogger("alembic").setLevel(logging.ERROR)
        self._local, self._is_local, self._experiment = local, uri is None, experiment
        # A server decides where artifacts go; a bare database would put them in the working folder.
        self._has_server = uri is not None and uri.startswith(("http", "databricks"))
        self._lock = lock(local.database)
        self._answered = 0.0
        if self._is_local:
            local.create()
            local.follow_move()
        with self._lock:
            if uri and uri.partition(":")[0].partition("+")[0] in DATABASE_ENGINES:
                check_external_database(uri)
            self.client = MlflowClient(uri or local.uri)

    def show(self, record: Record, folder: Path, interrupted: bool) -> None:
        from mlflow.entities import Metric, Param, RunTag

        start, end = _span(record, folder)
        with self._lock:
            run = self._find_or_create(record, start)
            is_redone = record.status == "running" or (record.ended and run.info.end_time != end)
            if self._is_local and run.info.status == "FINISHED" and is_redone:  # its files had been damaged
                self.forget(record.spec.dataset, record.id)
                run = self._find_or_create(record, start)
        self._answered = time.monotonic()
        run_id = run.info.run_id
        if run.info.status == "FINISHED":
            return
        logged = run.data.metrics.get("epoch", 0)
        # A record does not time each epoch, so they are spread evenly over the run.
        metrics = [
            Metric(name, value, start + (end - start) * number // len(record.curves), int(point["epoch"]))
            for number, point in enumerate(record.curves, 1)
            if point["epoch"] > logged
            for name, value in point.items()
        ]
        parameters = {key: str(value) for key, value in _parameters(record).items()}
        has_failed = record.error or ERROR_TAG in run.data.tags
        results = _results(record)
        self.client.log_batch(
            run_id,
            metrics
            + [Metric(name, results[name], end, 0) for name in results if name not in run.data.metrics],
            [Param(key, value) for key, value in parameters.items() if key not in run.data.params],
            [RunTag(ERROR_TAG, record.error[:2000])] if has_failed else [],
        )
        if record.status == "finished":
            Artifacts(self.client, run, record, folder, self._is_local).log(parameters, end)
        status = "KILLED" if interrupted else STATUSES[record.status]
        if status != "RUNNING":
            self.client.set_terminated(run_id, status, end)
        elif run.info.status != status:
            self.client.update_run(run_id, status)

    def took_since(self, moment: float) -> bool:
        """Whether the store has found or made a run since then, and so is up."""
        return self._answered >= moment

    def forget(self, dataset: str, run_id: str) -> None:
        """Delete a run of the workspace's own store, with its model and artifacts."""
        experiment = self.client.get_experiment_by_name(dataset)
        for run in self._search(experiment.experiment_id, run_id) if experiment else ():
            outputs = self.client.get_run(run.info.run_id).outputs
            for output in outputs.model_outputs if outputs else ():
                remove(local_path(self.client.get_logged_model(output.model_id).artifact_location).parent)
                self.client.delete_logged_model(output.model_id)
            self.client.delete_run(run.info.run_id)
            remove(self._local.artifacts / slug(dataset) / run.info.run_id)

    def experiment_id(self, record: Record) -> str:
        """The experiment that holds a run, with a saved view of its scores."""
        name = self._experiment or record.spec.dataset
        tags = run_list_tags(record.spec.task)
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            location = None if self._has_server else (self._local.artifacts / slug(name)).as_uri()
            return self.client.create_experiment(name, location, TRAINING_KIND | tags)
        if experiment.lifecycle_stage == "deleted":
            self.client.restore_experiment(experiment.experiment_id)
        for key in tags.keys() - experiment.tags.keys():
            self.client.set_experiment_tag(experiment.experiment_id, key, tags[key])
        return str(experiment.experiment_id)

    def _search(self, experiment_id: str, run_id: str) -> Any:
        return self.client.search_runs([experiment_id], f"tags.`{RUN_TAG}` = '{slug(run_id)}'")

    def _find_or_create(self, record: Record, start: int) -> Any:
        from mlflow.entities import Dataset, DatasetInput

        spec, experiment_id = record.spec, self.experiment_id(record)
        if found := self._search(experiment_id, record.id):
            return found[0]
        tags = {RUN_TAG: record.id, "soundbench.command": record.command[:5000]}
        run = self.client.create_run(experiment_id, start, tags, spec.title())
        dataset = Dataset(spec.dataset, spec.split.data, "code", json.dumps({"tags": {}}))
        self.client.log_inputs(run.info.run_id, [DatasetInput(dataset)])
        return run


def _span(record: Record, folder: Path) -> tuple[int, int]:
    """When a run began and was last heard of, in milliseconds. Early records have their file's time alone."""
    end = record.ended or (folder / RECORD_FILE).stat().st_mtime
    cost = record.outcome.cost if record.outcome else None
    start = record.started or end - (cost.training_seconds if cost else 0)
    return int(1000 * start), int(1000 * max(start, end))


def _parameters(record: Record) -> dict[str, object]:
    spec = record.spec
    parameters = {
        "model": spec.model.name,
        "method": spec.method,
        "weights": spec.weights.kind,
        "labels": spec.labels,
        "dataset": spec.dataset,
        "dataset_digest": spec.split.data,
        "split": spec.split.name,
        "split_seed": spec.split.seed,
        "protocol": spec.protocol,
        "seed": spec.seed,
    }
    options = {f"model.{key}": value for key, value in spec.model.options.items()}
    options |= {f"labels.{key}": value for key, value in (spec.regime.options if spec.regime else {}).items()}
    options |= (
        spec.model_dump(include={"train_share", "label_time", "fitted_from"}, exclude_defaults=True)
        | spec.scoring
    )
    return parameters | spec.recipe | options


def _results(record: Record) -> dict[str, float]:
    outcome = record.outcome
    if outcome is None:
        return {}
    results = final_scores(record)
    if not record.spec.fitted_from:
        results |= {f"selected_val_{name}": value for name, value in outcome.validation.items()}
    cost = (
        outcome.cost.model_dump(exclude={"hardware", "latency_hardware", "precision"}, exclude_none=True)
        if outcome.cost
        else {}
    )
    return results | cost | {"best_epoch": outcome.best_epoch}
