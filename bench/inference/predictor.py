"""A finished run's model, on new audio."""

import tempfile
from collections.abc import Iterator, Sequence
from copy import copy
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors import SafetensorError, safe_open

from bench import limits
from bench.console import note
from bench.data.audio.given import Audio, audio_files, unusable
from bench.data.audio.scan import scan
from bench.devices.choice import available_devices
from bench.devices.device import Device
from bench.errors import InputError, RunError, listed
from bench.features.extraction import Extraction
from bench.features.frames import Features, Frames
from bench.features.identity import restore
from bench.features.store import Store
from bench.files import AnyPath, stamp
from bench.inference.timeline import in_windows
from bench.metrics.arrays import Floats
from bench.metrics.operating import NEVER, Wanted
from bench.plugins.model import Encoder, Model
from bench.plugins.recipe import Recipe
from bench.plugins.registry import Registry
from bench.records.operating_points import operating_points
from bench.records.record import WEIGHTS_FILE, Record
from bench.records.weights import FROZEN, WEIGHTS_FROM, fetch_weights
from bench.records.workspace import Stored
from bench.tasks import TASKS
from bench.tasks.task import Decoding
from bench.training.methods import METHODS, Shelf

GROUP_BYTES = 2**26  # of audio files whose features are on disk at once
SHORTEST_WINDOW, LONG_SECONDS = 0.1, 20


class Predictor:
    """What `bench.load` returns. Audio goes through the same code as the run's test clips did."""

    def __init__(
        self, run: Stored, registry: Registry, device: str, weights: Path | None = None, half: bool = False
    ) -> None:
        self.run, self.record, self.classes = run, run.record, run.record.data.classes
        spec, outcome = run.record.spec, run.record.outcome
        if outcome is None or not (run.folder / WEIGHTS_FILE).exists():
            raise InputError(f"Run {run.record.id} has no weights here. Use the workspace that ran it.")
        self.task, self.decoding = TASKS[spec.task], Decoding(outcome.thresholds, outcome.median_cells)
        tensors, stated = self._stored_weights()
        frozen = {
            key.removeprefix(FROZEN): tensors.pop(key) for key in list(tensors) if key.startswith(FROZEN)
        }
        model, start = self._model(registry), None
        if model.from_checkpoint or (spec.method == "probe" and not frozen):
            start = self._starting_weights(
                model, weights or (Path(at) if (at := stated.get(WEIGHTS_FROM)) else None)
            )
        model = model.with_checkpoint(start) if start else model

        def load(encoder: Encoder) -> None:
            if frozen:
                encoder.load_state_dict(frozen)
            elif start:
                model.load(encoder, start)

        front_ends = restore(spec.front_ends, outcome.fingerprints, model.front_ends())
        where = Device.open(available_devices(device)[0], "auto" if half else "fp32")
        recipe, kind = Recipe.parse(spec.recipe), self.task.objective().network_type
        with torch.random.fork_rng(devices=[]):
            try:
                self.method = METHODS[spec.method](model, kind, recipe, front_ends, where, load)
                self.network = self.method.network(len(self.classes), outcome.window_frames)
                self.network.load_state_dict(tensors)
            except RuntimeError:
                raise InputError(
                    f"The weights of run {run.record.id} do not fit {spec.model.name} as it is now. "
                    "Use the plugin as it was."
                ) from None
        self.network.eval().encoder.prepare_for_scoring()

    def deciding(
        self,
        min_score: float | None = None,
        precision: float | None = None,
        false_alarms: float | None = None,
    ) -> "Predictor":
        """The same model with other thresholds: one for all classes, or each class's own from validation."""
        if min_score is None and precision is None and false_alarms is None:
            return self
        if min_score is None:
            points = operating_points(self.run, Wanted(precision, false_alarms))
            thresholds = [point.threshold for point in points]
            if never := [name for name, at in zip(self.classes, thresholds, strict=True) if at == NEVER]:
                note(
                    f"No threshold met that on validation for {listed(never, 10)}, which will never be "
                    "answered."
                )
            if unsure := [name for name, point in zip(self.classes, points, strict=True) if point.doubt]:
                note(f"Too few validation clips to be sure of the thresholds of {listed(unsure, 10)}.")
        elif precision is not None or false_alarms is not None:
            raise InputError(
                "--min-score is a threshold itself, so it goes with neither --precision nor --false-alarms."
            )
        elif not 0 <= min_score <= 1:
            raise InputError(f"--min-score is a probability from 0 to 1, unlike {min_score:g}.")
        else:
            thresholds = [min_score] * len(self.classes)
        other = copy(self)
        other.decoding = self.decoding._replace(thresholds=tuple(thresholds))
        return other

    def predict(
        self,
        audio: Audio,
        scores: bool = False,
        window: float | None = None,
        min_score: float | None = None,
        precision: float | None = None,
        false_alarms: float | None = None,
    ) -> pd.DataFrame:
        """Classes or timed events for files and folders.

        A clip model gives a row a file: `filename`, `label`, and a score for each class; a tagger has
        `labels`. With `window` it gives a row for each stretch of so many seconds, with `onset` and `offset`.
        A detector gives a row an event: `filename`, `onset`, `offset`, `event_label`. `scores` adds each
        row's `score`. The last three are those of `deciding`.
        """
        table, _ = self.deciding(min_score, precision, false_alarms).predict_files(audio_files(audio), window)
        return table if scores or window else self.task.without_scores(table)

    def predict_files(
        self, paths: Sequence[Path], window: float | None = None
    ) -> tuple[pd.DataFrame, Floats]:
        """The predictions with their scores, and each file's length."""
        if window is not None and self.task.is_timed:
            raise InputError(
                "--window makes a timeline from a clip model, and this run detects events itself."
            )
        if window is not None and not SHORTEST_WINDOW <= window <= limits.AUDIO_SECONDS:
            raise InputError(f"--window is a number of seconds, at least {SHORTEST_WINDOW:g}.")
        tables, lengths = [], []
        for names, durations, features, shelf in self._heard(paths):
            if window:
                cut = in_windows(features, durations, window)
                table = self._table(
                    [names[at] for at in cut.file], cut.offset - cut.onset, self.method.frames(cut.features)
                )
                times = pd.DataFrame({"onset": cut.onset, "offset": cut.offset})
                tables.append(pd.concat([table.iloc[:, :1], times, table.iloc[:, 1:]], axis=1))
            else:
                tables.append(self._table(names, durations, self.method.frames(features, shelf)))
            lengths.append(durations)
        if not (window or self.task.is_timed):
            self._note_long_files(paths, np.concatenate(lengths))
        return pd.concat(tables, ignore_index=True), np.concatenate(lengths)

    def _table(self, names: Sequence[str], durations: Floats, frames: Frames) -> pd.DataFrame:
        scores = self.network.scores(frames, np.arange(len(names)), durations)
        return self.task.predictions(
            names, self.classes, scores, durations, self.decoding, self.method.recipe
        )

    def _note_long_files(self, paths: Sequence[Path], durations: Floats) -> None:
        cost = self.record.result.cost
        usual = max(1, round(cost.clip_seconds)) if cost else 5
        if long := [
            path
            for path, seconds in zip(paths, durations, strict=True)
            if seconds > max(LONG_SECONDS, 3 * usual)
        ]:
            note(
                f"One answer covers all of {listed(long)}, far longer than this model's clips. --window "
                f"{usual} gives a timeline."
            )

    @property
    def top_frequency(self) -> float:
        return max(end.top_frequency for end in self.method.front_ends)

    def _heard(self, paths: Sequence[Path]) -> Iterator[tuple[list[str], Floats, list[Features], Shelf]]:
        """Consecutive files, their lengths, and their features in a scratch folder."""
        sizes = np.cumsum([(stamp(path) or (0,))[0] for path in paths])
        for places in np.split(np.arange(len(paths)), np.flatnonzero(np.diff(sizes // GROUP_BYTES)) + 1):
            with tempfile.TemporaryDirectory(prefix="soundbench-", ignore_cleanup_errors=True) as scratch:
                group, extraction = (
                    [paths[at] for at in places.tolist()],
                    Extraction(self.method.front_ends, Path(scratch)),
                )
                found = scan(group, hearing=extraction.listening)
                if (found["problem"] != "").any():
                    raise unusable(paths)
                names = [digest[:16] for digest in found["digest"]]
                shelf = Shelf(Store(Path(scratch, "frozen")), names)
                yield (
                    list(map(str, group)),
                    found["seconds"].to_numpy(np.float64),
                    extraction.features(group, names),
                    shelf,
                )

    def _model(self, registry: Registry) -> Model:
        run, named = self.record.id, self.record.spec.model
        if named.name.partition("/")[0] not in registry.names("model"):
            raise InputError(f"Run {run} needs {named.name}: install it, or give its --plugin.")
        if (found := registry.get("model", named.name).version) != named.version:
            note(f"Run {run} used {named.name} version {named.version}; this is {found}.")
        model: Model = registry.restore_model(named.name, named.options)
        return model

    def _stored_weights(self) -> tuple[dict[str, Any], dict[str, str]]:
        try:
            with safe_open(self.run.folder / WEIGHTS_FILE, "pt") as file:
                return {key: file.get_tensor(key) for key in file.offset_keys()}, file.metadata() or {}
        except SafetensorError:
            raise InputError(
                f"The weights of run {self.record.id} are damaged. Its command trains it again: "
                f"{self.record.command}"
            ) from None

    def _starting_weights(self, model: Model, given: Path | None) -> Path | None:
        try:
            return fetch_weights(self.record.spec, model, given)
        except RunError as error:
            cause = str(error).partition(" Download them")[0]
            raise InputError(
                f"Run {self.record.id} needs the weights that it started from. {cause} Give them with "
                "--weights PATH."
            ) from None


def load(
    run: Stored | Path,
    device: str = "auto",
    plugin: AnyPath | Sequence[AnyPath] = (),
    weights: AnyPath | None = None,
    half: bool = False,
) -> Predictor:
    """Load the model of `run`, a finished run or its directory. The options are those of `bench.load`."""
    files = [plugin] if isinstance(plugin, str | PathLike) else plugin
    stored = run if isinstance(run, Stored) else Stored(Record.read(run), run)
    return Predictor(
        stored, Registry(list(map(Path, files))), device, Path(weights) if weights else None, half
    )
