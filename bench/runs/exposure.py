"""The clips that a run's weights were trained on, which are no fair test of a later run from them."""

from base64 import b64decode, b64encode
from contextlib import suppress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from bench.data.audio.scan import scan
from bench.data.audio.sketch import Sketch
from bench.data.components import linked
from bench.data.corpus import Corpus
from bench.data.splitting.copies import expand_moments, find_copies
from bench.data.splitting.splits import Split
from bench.errors import InputError
from bench.metrics.arrays import Bools
from bench.records.record import WEIGHTS_FILE, StoredEvidence
from bench.runs.weights import run_behind

# In the weights' own header, so that it goes wherever they are copied. The value is the digests, then
# SEPARATOR, then the fingerprints: safetensors writes several keys in a random order.
KEY, SEPARATOR = "soundbench.trained_on", " | "
MAX_FINGERPRINT_CHARACTERS = 80_000_000  # a safetensors header holds 100 MB


def header(corpus: Corpus, split: Split, start: Path | None) -> dict[str, str]:
    """Return the digests and fingerprints of the training clips, and of those of the `start` weights."""
    sounds, fingerprints = _read_training_audio(start, corpus) if start else (set(), set())
    training = corpus.clips.iloc[split.train]
    sounds.update(training["sound"])
    fingerprints.update(b64encode(fingerprint).decode() for fingerprint in training["fingerprint"])
    text = " ".join(sorted(fingerprints))
    if len(text) > MAX_FINGERPRINT_CHARACTERS:
        text = text[:MAX_FINGERPRINT_CHARACTERS].rpartition(" ")[0]
    return {KEY: " ".join(sorted(sounds)) + SEPARATOR + text}


def find_trained_clips(start: Path, corpus: Corpus) -> Bools:
    """Return the clips that the `start` weights were trained on: as they are, or as a copy."""
    sounds, fingerprints = _read_training_audio(start, corpus)
    is_trained = corpus.clips["sound"].isin(sounds).to_numpy(bool, copy=True)
    if fingerprints:
        moments = [
            Sketch.from_bytes(stored).moments for stored in scan(corpus.paths, sketched=True)["sketch"]
        ]
        stored = [expand_moments(b64decode(text)) for text in sorted(fingerprints)]
        pairs = np.array(find_copies(moments + stored), np.int64).reshape(-1, 3).T[:2]
        pairs = pairs[:, pairs.min(0) < len(moments)]
        copies = linked(len(moments) + len(stored), pairs)
        is_trained |= np.isin(copies[: len(moments)], copies[len(moments) :])
    return is_trained


def seen_test_clips(is_trained: Bools, corpus: Corpus, split: Split) -> int:
    """How many test clips are in `is_trained`, or come from one recording with such a clip."""
    recordings = corpus.clips["named"]
    return int(recordings.iloc[split.test].isin(recordings[is_trained]).sum())


def _read_training_audio(start: Path, corpus: Corpus) -> tuple[set[str], set[str]]:
    """Return the digests and the fingerprints of what local weights were trained on, as far as known."""
    file = start / WEIGHTS_FILE if start.is_dir() else start
    with suppress(OSError, SafetensorError), safe_open(file, "numpy") as stored:
        if KEY in (stated := stored.metadata() or {}):
            sounds, _, fingerprints = stated[KEY].partition(SEPARATOR)
            return set(sounds.split()), set(fingerprints.split())
    # Weights of record format 1 do not say. Their run names its test clips, which leaves the others.
    if (run := run_behind(start)) and run.data.classes == corpus.classes:
        with suppress(InputError):
            tested = corpus.clips["filename"].isin(StoredEvidence.read(file.parent, run.spec.task).filenames)
            if tested.any() or run.spec.dataset == corpus.name:
                return set(corpus.clips["sound"][~tested]), set()
    return set(), set()
