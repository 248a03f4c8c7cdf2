"""`bench data labels`: one table of strong labels under every regime."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.console import note
from bench.data.audio.scan import scan
from bench.data.labels.event_tables import read_durations, to_events
from bench.data.rows import read_rows
from bench.data.sources import find_dataset
from bench.errors import InputError, unknown
from bench.metrics import Events
from bench.metrics.scoring import typical_length
from bench.plugins.regime import Regime
from bench.plugins.registry import Registry
from bench.report import timeline_figure
from bench.runs.planning.resolve import resolve_regime
from bench.runs.settings import Settings
from bench.tasks.events.labelling import Labelling, apply_regime, marking_costs, within

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GRID_SECONDS = 0.01


class Survey:
    def __init__(self, settings: Settings, durations: Path | None, seed: int) -> None:
        registry = Registry(settings.plugin)
        rows, marks, _ = read_rows(find_dataset(settings, registry), settings, official=False)
        rows = rows[rows["marks"] == "strong"]
        if marks != "strong":
            raise InputError(
                f"{settings.dataset} has no onsets and offsets, which the regimes are measured against."
            )
        names = registry.names("regime")
        for owner in settings.set:
            if owner not in names:
                raise unknown("regime", owner, names)
        clips = rows.drop_duplicates("filename").sort_values("filename")
        self.filenames = clips["filename"].tolist()
        self.classes = sorted(set(rows["label"]) - {""})
        written = to_events(rows, self.filenames, self.classes)
        self.events = written.merged()
        self.durations = read_durations(durations, self.filenames) if durations else self._durations(clips)
        late = int((self.events.offset > self.durations[self.events.clip] + 1e-3).sum())
        note(
            f"{len(clips):,} clips, {len(clips) - len(set(written.clip.tolist())):,} with no event. "
            f"Of {len(written):,} events, {len(written) - len(self.events):,} were merged with another "
            f"of their class and {late:,} cut at the clip's end."
        )
        paper, typical = settings.protocol == "paper", typical_length(self.events)
        self.regimes = {
            name: resolve_regime(name, settings.set, registry, paper, typical).regime for name in names
        }
        self.labellings = {
            name: apply_regime(regime, self.events, self.durations, seed)
            for name, regime in self.regimes.items()
        }

    def _durations(self, clips: pd.DataFrame) -> NDArray[np.float64]:
        found = scan([Path(path) for path in clips["path"]])
        absent = (found["problem"] != "").to_numpy()
        last = np.zeros(len(clips))
        np.maximum.at(last, self.events.clip, self.events.offset)
        usual = float(
            np.percentile(last, 90, method="higher")
        )  # in clips of one length, many events reach the end
        if absent.any():
            note(
                f"{absent.sum():,} clips have no audio here, and are taken to last {usual:g} s "
                "or until their last event. --durations gives the true lengths."
            )
        return np.where(absent, np.maximum(last, usual), found["seconds"])

    def figures(self) -> dict[str, dict[str, float]]:
        return {
            name: quality(self.regimes[name], labelling, self.events, self.durations)
            for name, labelling in self.labellings.items()
        }

    def picture(self, filename: str | None) -> "Figure":
        if filename is None:
            clip = int(np.abs(np.bincount(self.events.clip, minlength=len(self.filenames)) - 4).argmin())
        elif filename in self.filenames:
            clip = self.filenames.index(filename)
        else:
            raise unknown("clip", filename, self.filenames)
        order = sorted(self.regimes, key=lambda name: (name != "strong", name != "weak"))
        lanes = {name: self._bars(self.labellings[name].spans, clip) for name in order}
        clicks = {
            name: [
                (start, label)
                for start, end, label in self._bars(self.labellings[name].marks, clip)
                if start == end
            ]
            for name in order
            if self.regimes[name].takes == "clicks"
        }
        return timeline_figure(lanes, float(self.durations[clip]), self.filenames[clip], clicks)

    def _bars(self, events: Events, clip: int) -> list[tuple[float, float, str]]:
        own = events.take(events.clip == clip)
        return list(zip(own.onset, own.offset, [self.classes[label] for label in own.label], strict=True))


def quality(
    regime: Regime, labelling: Labelling, events: Events, durations: NDArray[np.float64]
) -> dict[str, float]:
    """Precision and recall of the spans against the strong labels on a 10 ms grid, and the marks made."""
    truth = within(events, durations)
    marked, real = _cells(labelling.spans), _cells(truth)
    shared = marked + real - _cells(Events.join([labelling.spans, truth]))
    costs = marking_costs(regime, labelling.marks, durations)
    return {
        "precision": shared / max(marked, 1),
        "recall": shared / max(real, 1),
        "marks_per_clip": float(costs.marks.mean()),
        "seconds_per_clip": float(costs.seconds.mean()),
    }


def _cells(events: Events) -> int:
    """How many grid cells the events cover."""
    onset, offset = np.round(events.onset / GRID_SECONDS), np.round(events.offset / GRID_SECONDS)
    merged = replace(events, onset=onset, offset=offset).merged()
    return int((merged.offset - merged.onset).sum())
