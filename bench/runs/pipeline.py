"""The flow of a benchmark, a call a stage.

data set -> groups -> split    `prepare`, once, in the driver
-> labels -> features -> fit -> test scores    `execute`, for each run, in a worker
-> record -> board, MLflow    `bench.api.run_and_write`, in the driver
"""

from pathlib import Path
from typing import NamedTuple

from bench.data.audio.scan import Hearing
from bench.data.corpus import Corpus, load_corpus
from bench.data.sources import find_dataset
from bench.data.splitting.groups import with_recordings
from bench.data.splitting.history import SplitHistory
from bench.data.splitting.splits import Split, asked_splits, make_splits, wants_official
from bench.plugins.dataset import Dataset
from bench.plugins.registry import Registry
from bench.runs.board_names import Origin
from bench.runs.job import CHECKPOINT_FILE, Job, Message, Send
from bench.runs.settings import Settings
from bench.runs.split_history import open_board


class Prepared(NamedTuple):
    dataset: Dataset
    corpus: Corpus
    splits: list[Split]
    origin: Origin | None  # of a user's own set
    history: SplitHistory  # a command that hands out the splits saves it


def prepare(settings: Settings, registry: Registry, hearing: Hearing | None = None) -> Prepared:
    dataset = find_dataset(settings, registry)
    as_paper = settings.protocol == "paper"
    names = asked_splits(dataset, settings.splits, as_paper)
    corpus = load_corpus(dataset, settings, wants_official(dataset, names), hearing)
    corpus, origin, history = open_board(settings, registry, corpus)
    corpus = with_recordings(corpus, settings.groups == "auto" and not as_paper, history)
    splits = make_splits(dataset, corpus, names, settings.split_seed, as_paper, history)
    return Prepared(dataset, corpus, splits, origin, history)


def execute(job: Job, folder: Path, device_name: str, send: Send) -> Message:
    from bench.runs.stages import Stages  # needs torch, which `prepare` does not

    run = Stages(job, device_name)
    labels = run.training_labels()
    features = run.features()
    if job.timing is not None:
        return run.estimate(labels, features, send)
    fitter = run.fitter(labels, run.frames(features, send))
    run.fit(fitter, folder / CHECKPOINT_FILE, send)
    if job.source:
        return run.store_untested(fitter, folder, job.source)
    return run.test_and_store(fitter, folder)
