"""`bench submit`: another system's predictions as run records."""

import time
from pathlib import Path

from bench import report
from bench.board.board import Board
from bench.data.labels.own import shared_columns
from bench.data.labels.predictions import Predictions
from bench.data.settings import COLUMN_SETTINGS
from bench.errors import InputError
from bench.files import lock
from bench.metrics import Scoring
from bench.plugins.registry import Registry
from bench.records.record import Outcome, Record, StoredEvidence
from bench.records.spec import PluginSpec, RunSpec, WeightsSpec
from bench.records.workspace import Workspace
from bench.runs.facts import data_facts, split_spec
from bench.runs.pipeline import prepare
from bench.runs.settings import Settings
from bench.tasks import TASKS


def submit_predictions(name: str, path: Path, settings: Settings, pretraining: str, seed: int) -> Board:
    """Record the predictions under each split."""
    own, columns = shared_columns(settings.columns, Path(settings.dataset), path)
    unset = {name: None for name in COLUMN_SETTINGS if getattr(settings, name) not in own.values()}
    dataset, corpus, splits, origin, history = prepare(
        settings.model_copy(update=unset), Registry(settings.plugin)
    )
    task = TASKS[corpus.task]
    regime, scoring = (
        task.default_regime("strong"),
        task.scoring(corpus.events_of(corpus.timed_clips), settings.scoring),
    )
    if len(splits) > 1 and any(split.folds is None for split in splits):
        raise InputError(
            "One file of predictions fits one split, or the folds. Name just that with --splits."
        )
    workspace = Workspace(settings.workspace)
    arguments = ["submit", name, str(path), "--pretraining", pretraining, "--seed", str(seed)]
    submitted = []
    for split in splits:
        test = corpus.clips.iloc[split.test]
        every = corpus.clips["filename"].tolist()
        reader = Predictions(
            test["filename"].tolist(),
            corpus.classes,
            [*every, *corpus.left_out.clips],
            columns,
            corpus.left_out.classes,
        )
        evidence = task.read_evidence(
            reader, path, corpus.events_of(split.test), corpus.durations[split.test], Scoring(**scoring)
        )
        if len(splits) > 1 and not reader.named_any:
            raise InputError(
                f"{path} names no clip of {split.name}. Name the folds that it covers with --splits."
            )
        spec = RunSpec(
            dataset=corpus.name,
            task=corpus.task,
            protocol="strict",
            split=split_spec(corpus, split),
            model=PluginSpec(name=name),
            weights=WeightsSpec(kind=pretraining),
            regime=PluginSpec(name=regime) if regime else None,
            recipe={},
            seed=seed,
            scoring=scoring,
        )
        record = Record(
            id=spec.run_id(),
            status="finished",
            spec=spec,
            data=data_facts(dataset.card, corpus, split),
            command=settings.command(arguments),
            outside=True,
            pretraining=pretraining,
            outcome=Outcome(metrics=evidence.metrics()),
            ended=time.time(),
        )
        submitted.append((record, StoredEvidence.of(test, evidence)))
    earlier = {stored.record.id: stored.record for stored in workspace.records(corpus.name)}
    for record, _ in submitted:
        if record.id in earlier and earlier[record.id].outcome != record.outcome:
            raise InputError(
                f"{name} already has other predictions for {record.spec.split.name} with seed {seed}. "
                f"Choose another name or --seed, or first run `bench forget {record.id}`."
            )
    history.save()
    if origin:
        origin.claim(workspace, corpus.name)
    for record, tested in submitted:
        folder = workspace.run_folder(record.spec.dataset, record.id)
        with lock(folder):
            tested.write(folder)
            record.write(folder)
    return report.write_board(
        workspace, corpus.name, planned=[record for record, _ in submitted], label_digest=corpus.label_digest
    )
