"""PSDS over all thresholds, against the plain reference at each one."""

import json
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from metrics_reference import psds
from support import cli, write_table

from bench.metrics import DetectionCounts, Events, FrameScores, count_detections

CLASSES, CELLS = 3, 14


def made_up(seed, clips=5, cell=40.0):
    """Long cells, so that a few false alarms are on the chart. Scores have ties."""
    rng, events = np.random.default_rng(seed), []
    scores = rng.random((clips, CELLS, CLASSES)) * 0.6
    for clip, label in zip(*np.nonzero(rng.random((clips, CLASSES)) < 0.7), strict=True):
        onset = rng.uniform(0, CELLS - 5)
        offset = onset + rng.uniform(1, 5)
        events.append((int(clip), int(label), onset * cell, offset * cell))
        scores[clip, round(onset) : round(offset), label] += 0.3
    edges = np.arange(CELLS + 1) * cell
    frames = FrameScores(
        np.repeat(np.arange(clips), CELLS),
        np.tile(edges[:-1], clips),
        np.tile(edges[1:], clips),
        scores.reshape(-1, CLASSES).round(2),
    )
    return events, frames, [CELLS * cell] * clips


def plainly(events, frames, durations):
    def detections(threshold):
        for label in range(CLASSES):
            cells = zip(
                frames.clip, frames.scores[:, label] >= threshold, frames.onset, frames.offset, strict=True
            )
            for (clip, is_on), run in groupby(cells, key=lambda cell: cell[:2]):
                run = list(run)
                yield from [(clip, label, run[0][2], run[-1][3])] * bool(is_on)

    points = [list(detections(threshold)) for threshold in np.unique(frames.scores)]
    return [psds(events, points, durations, *scenario)[0] for scenario in ((0.7, 0), (0.1, 0.5))]


def counted(events, frames, durations):
    return count_detections(Events(*zip(*events, strict=True)), frames.above(0.5), durations, CLASSES, frames)


@pytest.mark.parametrize("cell", [2.0, 40.0])
@pytest.mark.parametrize("seed", range(6))
def test_psds_equals_the_plain_one_at_every_threshold(seed, cell):
    case = made_up(seed, cell=cell)
    found = DetectionCounts.from_arrays(counted(*case).arrays()).metrics()
    assert [found["psds1"], found["psds2"]] == pytest.approx(plainly(*case), abs=1e-9)


def test_pooled_folds_and_left_out_clips_score_as_if_counted_anew():
    events, frames, durations = made_up(0, clips=8)

    def part(first, stop):
        own = (frames.clip >= first) & (frames.clip < stop)
        kept = [(clip - first, *rest) for clip, *rest in events if first <= clip < stop]
        return counted(
            kept,
            FrameScores(frames.clip[own] - first, *(each[own] for each in frames[1:])),
            durations[first:stop],
        )

    pooled = DetectionCounts.join([part(0, 3), part(3, 8)])
    assert pooled.metrics() == pytest.approx(part(0, 8).metrics())
    without = {name: values[0] for name, values in pooled.leave_out([0] * 3 + [1] * 5).items()}
    assert without == pytest.approx(part(3, 8).metrics())


def test_score_takes_frame_scores_in_one_table_or_a_file_a_clip(tmp_path):
    events, frames, durations = made_up(1)
    names = ["cat", "dog", "tap"]
    rows = [(f"{clip}.wav", onset, offset, names[label]) for clip, label, onset, offset in events]
    reference = write_table(tmp_path / "truth.csv", "filename,onset,offset,event_label", rows)
    table = pd.DataFrame(
        {"onset": frames.onset, "offset": frames.offset, **dict(zip(names, frames.scores.T, strict=True))}
    )
    table.assign(filename=[f"{clip}.wav" for clip in frames.clip]).sample(frac=1, random_state=0).to_csv(
        tmp_path / "all.csv", index=False
    )
    (tmp_path / "each").mkdir()
    for clip, own in table.groupby(frames.clip):
        own.to_csv(tmp_path / f"each/{clip}.tsv", sep="\t", index=False)
    for predictions in ("all.csv", "each"):
        found = json.loads(cli("score", reference, tmp_path / predictions, "--json").stdout)
        assert found == pytest.approx(counted(events, frames, durations).metrics())
    table[:CELLS].drop(3).to_csv(tmp_path / "each/0.tsv", sep="\t", index=False)
    assert (
        "must start where the one before it ends"
        in cli("score", reference, tmp_path / "each", status=2).stderr
    )
