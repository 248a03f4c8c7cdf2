"""Seeded run records with test results, made with no audio and no training."""

import numpy as np

from bench.files import digest
from bench.metrics import ClipScores, Events, count_detections
from bench.plugins.dataset import Card
from bench.records import record as records
from bench.records.record import Cost, DataFacts, Outcome, Record
from bench.records.spec import PluginSpec, RunSpec, SplitSpec, WeightsSpec
from bench.records.workspace import Stored

CLASSES = ("door", "kettle", "speech", "tap", "vacuum cleaner")
CARD = Card(
    title="Made-up sounds",
    licence="CC0",
    citation="Nobody (2020). Made-up sounds.",
    synthetic=True,
    peak_metrics=("accuracy", "map"),
)
PRETRAINING = {"none": "none", "imagenet": "ImageNet", "audioset": "AudioSet"}


def generator(*key):
    return np.random.default_rng(int(digest(key), 16))


def clip_evidence(spec, skill, clips, classes):
    """The truth follows from the test digest alone, so that runs on one split agree on it."""
    labels = generator(spec.split.test).integers(classes, size=clips)
    labels[:classes], labels[-clips // 4 :] = np.arange(classes), 0
    logits = generator(spec.run_id()).normal(size=(clips, classes))
    logits[np.arange(clips), labels] += 4 * skill
    scores = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    return ClipScores(labels, scores.astype(np.float32))


def event_evidence(spec, skill, clips, classes, psds):
    truth, noise = generator(spec.split.test), generator(spec.run_id())
    clip, label = np.repeat(np.arange(clips), 2), truth.integers(classes, size=2 * clips)
    onset = truth.uniform(0.5, 2, 2 * clips) + np.tile([0, 4.5], clips)
    offset = onset + 0.5 + 2 * label / classes
    confidence = noise.random(2 * clips)
    shift = noise.normal(0, 0.5 * (1.05 - skill), 2 * clips).clip(-0.5, 0.5)
    said = np.where(noise.random(2 * clips) < 0.5 + skill / 2, label, (label + 1) % classes)

    def detected(share):
        kept = confidence < share
        return Events(
            clip=clip[kept], label=said[kept], onset=(onset + shift)[kept], offset=(offset + shift)[kept]
        )

    reference = Events(clip=clip, label=label, onset=onset, offset=offset)
    points = [detected(skill * share) for share in (0.5, 0.75, 1)] if psds else None
    return count_detections(reference, detected(skill), np.full(clips, 10.0), classes, points)


def add_run(
    workspace,
    model="crnn",
    skill=0.6,
    *,
    dataset="toy",
    split="8:2",
    folds=0,
    split_seed=0,
    data="a",
    test="",
    protocol="strict",
    labels=None,
    regime_options=None,
    seed=0,
    lr=1e-3,
    validation=None,
    changed=None,
    version="1",
    harness=1,
    weights="none",
    error="",
    outside=False,
    improving=False,
    card=CARD,
    hardware="2 cores of a made-up CPU",
    classes=CLASSES,
    clips=60,
    grouped=True,
    leaked=0,
    notes=(),
):
    """Write one run into a workspace. `skill` runs from 0 (chance) to 1; `labels` makes it detection."""
    changed, regime_options = changed or {}, regime_options or {}
    recipe = {"lr": lr, "epochs": 10, "steps": None, "batch_size": 16, "crop_seconds": 4.0} | changed
    spec = RunSpec(
        dataset=dataset,
        task="events" if labels else "clips",
        protocol=protocol,
        split=SplitSpec(
            name=split,
            seed=split_seed,
            folds=folds,
            data=digest(data),
            test=digest([dataset, split, split_seed, test]),
        ),
        model=PluginSpec(name=model, version=version),
        weights=WeightsSpec(kind=weights),
        regime=PluginSpec(name=labels, options=regime_options) if labels else None,
        recipe={} if outside else recipe,
        seed=seed,
        harness=harness,
    )
    count = len(classes)
    evidence = (
        event_evidence(spec, skill, clips, count, not outside)
        if labels
        else clip_evidence(spec, skill, clips, count)
    )
    metrics = evidence.metrics()
    size = int(10 ** generator(model).uniform(5, 8))
    cost = Cost(
        parameters=size,
        multiply_adds=size * 120,
        latency_seconds=size / 4e8,
        clip_seconds=4,
        training_seconds=5 + size / 2e5 + seed,
        peak_memory_bytes=300_000_000 + 16 * size,
        hardware=hardware,
        precision="bf16",
    )
    outcome = Outcome(
        metrics=metrics,
        validation={} if outside else validation or dict.fromkeys(metrics, skill),
        cost=None if outside else cost,
    )
    record = Record(
        id=spec.run_id(),
        status="failed" if error else "finished",
        spec=spec,
        data=DataFacts(
            card=card,
            classes=classes,
            sizes={"train": 3 * clips, "validation": clips, "test": clips},
            grouping="given" if grouped else "none",
            leaked=leaked,
            notes=notes,
            class_shares=() if labels else (2 / (count + 1), *[1 / (count + 1)] * (count - 1)),
            event_seconds=tuple(0.5 + 2 * index / count for index in range(count)) if labels else (),
        ),
        command=f"bench run --models {model} --dataset {dataset}",
        outside=outside,
        changed=changed | regime_options,
        pretraining=PRETRAINING[weights],
        model_citation=f"The authors of {model} (2019).",
        curves=() if outside or error else curves(metrics, lr, improving),
        outcome=None if error else outcome,
        error=error,
    )
    folder = workspace.run_folder(dataset, record.id)
    record.write(folder)
    if not error:
        names = np.array([f"{split}-{index}.wav" for index in range(clips)])
        groups = np.array([f"{split}-{index // 2 if grouped else index}" for index in range(clips)])
        records.StoredEvidence(names, groups, evidence).write(folder)
    return Stored(record, folder)


def curves(metrics, lr, improving):
    """Ten epochs that reach the test scores at the seventh, or that still climb at the end."""
    return tuple(
        {"epoch": epoch, "step": 100 * epoch, "lr": lr, "train_loss": 1 / epoch}
        | {
            f"val_{name}": epoch / 10 if improving else score * (1 - (epoch - 7) ** 2 / 100)
            for name, score in (metrics | {"segment_map": 0.8}).items()
        }
        for epoch in range(1, 11)
    )
