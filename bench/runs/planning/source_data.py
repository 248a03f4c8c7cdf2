"""Find the data that a stored run used, and verify its content. No check draws the run's split again."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.console import note
from bench.data.corpus import Corpus, load_corpus
from bench.data.rows import read_rows
from bench.data.sources import find_dataset, source_folder
from bench.data.splitting.splits import Split, asked_splits, wants_official
from bench.errors import InputError
from bench.metrics import DetectionCounts
from bench.metrics.arrays import Ints
from bench.plugins.dataset import Dataset
from bench.plugins.registry import Registry
from bench.records.record import VALIDATION_FILE, Record, StoredEvidence
from bench.records.workspace import Stored
from bench.runs.facts import compute_content_id, split_spec
from bench.runs.pipeline import Prepared, prepare
from bench.runs.planning.source_settings import list_source_settings
from bench.runs.settings import Settings
from bench.tasks import TASKS

_MOVED_HINT = "If the data has moved, pass its location with --dataset, --data-dir or --eval-table."


def prepare_source_data(runs: Sequence[Stored], overrides: Mapping[str, Any]) -> tuple[Settings, Prepared]:
    """Read the dataset of `runs`, the folds of one row and seed, from wherever its content is unchanged.

    Raises:
        InputError: No location has the audio and the labels that `runs` used.
    """
    record, errors = runs[0].record, []
    # Training on all clips needs no inferred groups, and their inference may differ between releases.
    for settings in list_source_settings(record, {**overrides, "groups": "none"}):
        try:
            prepared = prepare(settings, Registry(settings.plugin))
        except InputError as error:
            errors.append(InputError(f"Cannot read the data of run {record.id}. {error} {_MOVED_HINT}"))
            continue
        if _has_same_content(prepared.corpus, runs):
            if not record.data.content and not 0 < record.spec.split.folds <= len(runs):
                note(
                    f"Run {record.id} is in record format 1, which has no digest of the training clips. Only "
                    "the classes, the clip count and the test clips were verified."
                )
            return settings, prepared
        errors.append(_build_mismatch_error(record, settings))
    raise errors[0]


def find_verified_audio(runs: Sequence[Stored], overrides: Mapping[str, Any]) -> dict[str, Path]:
    """Map the filenames that `runs` store to the files that have the same audio now. Download nothing.

    Raises:
        InputError: No location has any clip that can be verified.
    """
    record, errors = runs[0].record, []
    parts = [part for run in runs for part in (run.tested, _read_validation(run)) if part]
    best: dict[str, Path] = {}
    for settings in list_source_settings(record, {**overrides, "skip_bad_files": True}):
        try:
            dataset = _find_local_dataset(settings)
            splits = asked_splits(dataset, settings.splits, settings.protocol == "paper")
            corpus = load_corpus(dataset, settings, wants_official(dataset, splits))
        except InputError as error:
            errors.append(InputError(f"Cannot read the data of run {record.id}. {error} {_MOVED_HINT}"))
            continue
        is_unchanged = _has_same_content(corpus, runs)
        verified = [run.tested for run in runs if _has_same_test_clips(corpus, run)]
        verified += [part for part in parts if is_unchanged or part.audio_digests is not None]
        all_paths = corpus.paths
        paths = {
            str(filename): all_paths[index]
            for part in verified
            for filename, index in zip(part.filenames, _locate_clips(corpus, part), strict=True)
            if index >= 0
        }
        if is_unchanged:
            return paths
        best = max(best, paths, key=len)
        errors.append(_build_mismatch_error(record, settings))
    if not best:
        raise errors[0]
    return best


def list_sample_audio(record: Record, overrides: Mapping[str, Any]) -> list[Path]:
    """Return the audio files at the likeliest location of `record`'s dataset, without verifying them."""
    settings = next(list_source_settings(record, overrides))
    rows, _, _ = read_rows(_find_local_dataset(settings), settings, record.spec.split.name == "official")
    return [path for path in map(Path, dict.fromkeys(rows["path"])) if path.is_file()]


def _find_local_dataset(settings: Settings) -> Dataset:
    dataset = find_dataset(settings, Registry(settings.plugin))
    if dataset.source.fetch and not settings.data_dir and not source_folder(dataset, dataset.source).exists():
        raise InputError(f"{dataset.name} is not in the cache. Fetch it, or give --data-dir.")
    return dataset


def _has_same_content(corpus: Corpus, runs: Sequence[Stored]) -> bool:
    record = runs[0].record
    if (corpus.classes, corpus.task) != (record.data.classes, record.spec.task):
        return False
    if not record.data.content:
        # Under the paper protocol, the validation clips are the test clips.
        parts = ("train", "test") if record.spec.protocol == "paper" else ("train", "validation", "test")
        has_same_count = sum(record.data.sizes[part] for part in parts) == len(corpus.clips)
        return has_same_count and all(_has_same_test_clips(corpus, run) for run in runs)
    if compute_content_id(corpus) != record.data.content:
        return False
    # A content id omits the clips of an official test set or of --eval-table.
    held_out_count = int(corpus.clips["held_out"].sum())
    if not held_out_count or record.spec.split.name != "official":
        return True
    if not _has_same_test_clips(corpus, runs[0]):
        return False
    if not corpus.has_eval_table:
        return held_out_count <= record.data.sizes["test"]
    validation = _read_validation(runs[0])
    has_same_count = held_out_count == record.data.sizes["test"] + record.data.sizes["validation"]
    return has_same_count and (validation is None or _has_same_labels(corpus, validation))


def _has_same_test_clips(corpus: Corpus, run: Stored) -> bool:
    """Recompute `SplitSpec.test` from the clips and the groups that `run` stores."""
    indices = _locate_clips(corpus, run.tested)
    if (indices < 0).any():
        return False
    groups = np.full(len(corpus.clips), "", object)
    groups[indices] = run.tested.groups
    regrouped = replace(corpus, clips=corpus.clips.assign(recording=groups))
    return split_spec(regrouped, Split("", indices, indices, indices)).test == run.record.spec.split.test


def _has_same_labels(corpus: Corpus, part: StoredEvidence) -> bool:
    indices = _locate_clips(corpus, part)
    if (indices < 0).any():
        return False
    events, truth = corpus.events_of(indices), TASKS[corpus.task].by_clip(part.evidence).truth
    if isinstance(part.evidence, DetectionCounts):
        events = events.merged()
        counts, times = np.zeros(truth.shape), np.zeros((*truth.shape, 2))
        np.add.at(counts, (events.clip, events.label), 1)
        np.add.at(times, (events.clip, events.label), np.stack([events.onset, events.offset], axis=1))
        if part.evidence.reference_times is not None:
            return np.allclose(times, part.evidence.reference_times, rtol=0, atol=1e-6)
        return np.array_equal(counts, part.evidence.events[..., 1])
    return np.array_equal(events.presence(*truth.shape), truth)


def _locate_clips(corpus: Corpus, part: StoredEvidence) -> Ints:
    """Return the index in `corpus` of each clip of `part`, or -1. Match by audio if `part` has digests."""
    clips = corpus.clips
    indices = _look_up(clips["filename"], part.filenames)
    if part.audio_digests is None:
        return indices
    is_same_audio = (indices >= 0) & (clips["sound"].to_numpy(str)[indices] == part.audio_digests)
    return np.where(is_same_audio, indices, _look_up(clips["sound"], part.audio_digests))


def _look_up(column: "pd.Series[str]", keys: Any) -> Ints:
    index_by_key = {key: index for index, key in enumerate(column)}
    return np.array([index_by_key.get(key, -1) for key in keys.tolist()], np.int64)


def _read_validation(run: Stored) -> StoredEvidence | None:
    with suppress(InputError):  # older runs, and copies beside a board, have no such file
        return StoredEvidence.read(run.folder, run.record.spec.task, VALIDATION_FILE)
    return None


def _build_mismatch_error(record: Record, settings: Settings) -> InputError:
    return InputError(
        f"The audio or labels of {settings.dataset} differ from the data that run {record.id} was trained "
        f"and scored on. If the data has changed, run `{record.command}` again. {_MOVED_HINT}"
    )
