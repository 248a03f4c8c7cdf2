"""Time detection scoring against sed_eval 0.2.1 and psds_eval 0.5.3, and check that the scores agree.

Neither library runs on current numpy, so they get an environment of their own:

    python -m venv rivals
    rivals/bin/pip install sed_eval==0.2.1 psds_eval==0.5.3 'numpy<2.4' 'pandas<3' 'setuptools<80'
    python benchmarks/scoring.py REFERENCE.tsv DURATIONS.tsv PREDICTIONS/ rivals/bin/python

That Python runs this same file, so each side imports its libraries inside its own function. Both start
from the same parsed rows, and the clock covers all that follows, imports aside.
"""

import argparse
import csv
import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

TARGETS = {"sed_eval_speedup": 10.0, "psds_eval_speedup": 3.0}
COLUMNS = ("filename", "onset", "offset", "event_label")

Row = tuple[str, float, float, str]
Scores = dict[str, float]


@dataclass(frozen=True)
class Tables:
    reference: list[Row]
    durations: dict[str, float]
    points: list[list[Row]]  # a table a threshold

    @classmethod
    def read(cls, reference: Path, durations: Path, predictions: Path) -> "Tables":
        seconds = {row["filename"]: float(row["duration"]) for row in _rows(durations)}
        return cls(_events(reference), seconds, [_events(path) for path in sorted(predictions.glob("*.tsv"))])

    @property
    def middle(self) -> list[Row]:
        return self.points[(len(self.points) - 1) // 2]

    @property
    def classes(self) -> list[str]:
        return sorted({row[3] for table in (self.reference, *self.points) for row in table})


def measure(reference: Path, durations: Path, predictions: Path, rival_python: Path) -> dict[str, float]:
    """Seconds on each side, the speed-ups, and the largest gaps between the two sides' scores."""
    command = [str(rival_python), "-Wignore", __file__, str(reference), str(durations), str(predictions)]
    theirs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    figures = {}
    for name, job in our_jobs(Tables.read(reference, durations, predictions)).items():
        seconds, scores = _timed(job)
        rival_seconds, rival_scores = theirs[name]
        figures[f"{name}_seconds"] = rival_seconds
        figures[f"{name}_our_seconds"] = seconds
        figures[f"{name}_speedup"] = rival_seconds / seconds
        figures[f"{name}_largest_gap"] = max(abs(scores[key] - value) for key, value in rival_scores.items())
    return figures


def our_jobs(tables: Tables) -> dict[str, Callable[[], Scores]]:
    import numpy as np

    from bench.metrics import Events, count_detections

    clips = {name: index for index, name in enumerate(tables.durations)}
    labels = {name: index for index, name in enumerate(tables.classes)}

    def events(rows: list[Row]) -> Events:
        clip, label = np.array([clips[row[0]] for row in rows]), np.array([labels[row[3]] for row in rows])
        return Events(clip, label, np.array([row[1] for row in rows]), np.array([row[2] for row in rows]))

    def score(points: list[list[Row]]) -> Scores:
        reference, detections = events(tables.reference), events(tables.middle)
        seconds, sweep = list(tables.durations.values()), [events(rows) for rows in points]
        return count_detections(reference, detections, seconds, len(labels), sweep).metrics()

    return {"sed_eval": lambda: score([]), "psds_eval": lambda: score(tables.points)}


def rival_jobs(tables: Tables) -> dict[str, Callable[[], Scores]]:
    import pandas as pd
    import psds_eval  # type: ignore[import-not-found]
    import sed_eval  # type: ignore[import-not-found]

    classes = tables.classes

    def by_clip(rows: list[Row]) -> dict[str, list[dict[str, object]]]:
        clips: dict[str, list[dict[str, object]]] = {name: [] for name in tables.durations}
        for row in rows:
            clips[row[0]].append(dict(zip(COLUMNS, row, strict=True)))
        return clips

    def sed() -> Scores:
        segment = sed_eval.sound_event.SegmentBasedMetrics(classes, time_resolution=1.0)
        event = sed_eval.sound_event.EventBasedMetrics(classes, t_collar=0.2, percentage_of_length=0.2)
        true, found = by_clip(tables.reference), by_clip(tables.middle)
        for name in tables.durations:
            segment.evaluate(true[name], found[name])
            event.evaluate(true[name], found[name])
        # Macro F1 is not compared: sed_eval leaves out a class that was never detected.
        return {
            "segment_f1_micro": segment.overall_f_measure()["f_measure"],
            "segment_error_rate": segment.overall_error_rate()["error_rate"],
            "event_f1_micro": event.overall_f_measure()["f_measure"],
        }

    def psds() -> Scores:
        truth = pd.DataFrame(tables.reference, columns=COLUMNS)
        metadata = pd.DataFrame(list(tables.durations.items()), columns=["filename", "duration"])
        points = [pd.DataFrame(rows, columns=COLUMNS) for rows in tables.points]
        scores = {}
        for name, share, alpha_ct in (("psds1", 0.7, 0.0), ("psds2", 0.1, 0.5)):
            scorer = psds_eval.PSDSEval(share, share, 0.3, ground_truth=truth, metadata=metadata)
            for point in points:
                scorer.add_operating_point(point)
            scores[name] = scorer.psds(alpha_ct=alpha_ct, alpha_st=1, max_efpr=100).value
        return scores

    return {"sed_eval": sed, "psds_eval": psds}


def _timed(job: Callable[[], Scores]) -> tuple[float, Scores]:
    """The quicker of two runs, in CPU seconds, which other work on the machine disturbs least."""
    seconds = []
    for _ in range(2):
        start = time.process_time()
        scores = job()
        seconds.append(time.process_time() - start)
    return min(seconds), scores


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def _events(path: Path) -> list[Row]:
    """A table's events with overlaps joined, since psds_eval refuses them and sed_eval counts both."""
    rows = [row for row in _rows(path) if row["event_label"]]
    ordered = sorted((r["filename"], r["event_label"], float(r["onset"]), float(r["offset"])) for r in rows)
    events: list[Row] = []
    for name, label, onset, offset in ordered:
        if events and events[-1][::3] == (name, label) and onset < events[-1][2]:
            _, onset, earlier_offset, _ = events.pop()
            offset = max(offset, earlier_offset)
        events.append((name, onset, offset, label))
    return events


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("reference", "durations", "predictions"):
        parser.add_argument(name, type=Path)
    parser.add_argument("rival_python", type=Path, nargs="?", help="left out: time the rivals in this Python")
    given = parser.parse_args()
    paths = given.reference, given.durations, given.predictions
    if given.rival_python is None:
        print(json.dumps({name: _timed(job) for name, job in rival_jobs(Tables.read(*paths)).items()}))
        return 0
    figures = measure(*paths, given.rival_python)
    print(json.dumps(figures, indent=1))
    return int(any(figures[name] < target for name, target in TARGETS.items()))


if __name__ == "__main__":
    sys.exit(main())
