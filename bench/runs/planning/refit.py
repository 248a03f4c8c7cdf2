"""A finished run's recipe on all the clips of its set: a model for use, which is never tested or ranked."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.data.splitting.splits import Split
from bench.plugins.recipe import Recipe
from bench.records.record import Record
from bench.records.workspace import Stored
from bench.runs.facts import whole_spec
from bench.runs.job import Job
from bench.runs.pipeline import Prepared
from bench.runs.planning.grid import Grid, Planned
from bench.runs.planning.resolve import ResolvedModel
from bench.runs.settings import Settings
from bench.runs.weights import Start


def plan_refit(source: Stored, scores: Mapping[str, float], settings: Settings, prepared: Prepared) -> Grid:
    """Plan one run of `source`'s recipe on all the clips.

    Args:
        scores: The test scores of the row of `source`.
        prepared: The data of `source`, verified by `prepare_source_data`.
    """
    before, name = source.record, source.record.spec.model.name
    corpus = replace(prepared.corpus, name=before.spec.dataset)
    nothing = np.zeros(0, np.int64)
    split = Split("all", np.arange(len(corpus.clips)), nothing, nothing)
    whole = {
        "split": whole_spec(corpus),
        "train_share": 1.0,
        "label_time": None,
        "effort": (),
        "fitted_from": before.id,
    }
    spec = before.spec.model_copy(update=whole)
    facts = before.data.model_copy(
        update={"sizes": {"train": len(corpus.clips)}, "leaked": None, "notes": ()}
    )
    kept = before.model_dump(include={"command", "changed", "pretraining", "origins", "model_citation"})
    record = Record(id=spec.run_id(), status="running", spec=spec, data=facts, **kept)
    weights = Path(str(settings.overrides_for(name).get("weights", settings.weights))).expanduser()
    local = weights.absolute() if weights.exists() and spec.weights.kind != "none" else None
    job = Job(
        spec, corpus, split, settings.plugin, local, source=replace(source, record=_carrying(before, scores))
    )
    model = ResolvedModel(spec.model, Start(spec.weights), Recipe.parse(spec.recipe), spec.method)
    return Grid(prepared._replace(corpus=corpus), [Planned(record, job, model)])


def _carrying(record: Record, scores: Mapping[str, float]) -> Record:
    return record.model_copy(update={"outcome": record.result.model_copy(update={"metrics": dict(scores)})})
