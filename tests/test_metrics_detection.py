import csv
import io
import json
import tracemalloc

import metrics_reference as plain
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.metrics import DetectionCounts, Events, FrameScores, count_detections
from bench.tasks import TASKS

EVENT_METRICS = tuple(TASKS["events"].metrics)


def events(rows):
    return Events(*np.array(rows, float).reshape(-1, 4).T)


def rows_of(found):
    return list(zip(found.clip, found.label, found.onset, found.offset, strict=True))


def count(reference, points, durations, classes):
    return count_detections(events(reference), events(points[0]), durations, classes, [*map(events, points)])


@st.composite
def cases(draw):
    """A reference, and detections that mostly disturb it. Short steps crowd events inside the collars."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    clips, classes = draw(st.integers(1, 4)), draw(st.integers(1, 4))
    step = draw(st.sampled_from([1 / 64, 1 / 16, 0.1, 8.0]))

    def some(most):
        size = random.integers(most)
        onset = random.integers(60, size=size)
        where = random.integers(clips, size=size), random.integers(classes, size=size)
        return np.stack([*where, onset, onset + random.geometric(0.2, size) - 1], axis=1)

    def disturbed(rows):
        rows = rows[random.random(len(rows)) < 0.8]
        rows[:, 2:] = np.sort(np.abs(rows[:, 2:] + random.integers(-2, 3, (len(rows), 2))))
        return np.vstack([rows, some(8)])

    reference = some(40)
    tables = [reference, *(disturbed(reference) for _ in range(draw(st.integers(1, 5))))]
    reference, *points = ([(c, k, on * step, off * step) for c, k, on, off in t.tolist()] for t in tables)
    return reference, points, random.choice([3.0, 200.0, 900.0], clips).tolist(), classes


def defined(values):
    return {label: value for label, value in enumerate(values) if not np.isnan(value)}


@settings(max_examples=200)
@given(cases())
def test_scores_equal_the_plain_implementation(case):
    reference, points, durations, _ = case
    overall, by_class = plain.detection_scores(reference, points[0])
    overall["psds1"], by_class["psds1"] = plain.psds(reference, points, durations, 0.7, 0)
    overall["psds2"], by_class["psds2"] = plain.psds(reference, points, durations, 0.1, 0.5)
    counts = count(*case)
    assert rows_of(events(reference).merged()) == plain.merge(reference)
    assert counts.metrics() == pytest.approx(overall, abs=1e-9)
    ours = counts.by_class()
    for name, expected in by_class.items():
        assert defined(ours[name]) == pytest.approx(expected, abs=1e-9)


def only(case, clips):
    reference, points, durations, classes = case
    reference, *points = (
        [(clips.index(row[0]), *row[1:]) for row in rows if row[0] in clips] for rows in (reference, *points)
    )
    return count(reference, points, [durations[clip] for clip in clips], classes)


@given(cases())
def test_leaving_a_block_out_equals_scoring_the_rest(case):
    blocks = np.arange(len(case[2])) % 3
    left_out = count(*case).leave_out(blocks)
    for block in np.unique(blocks):
        rest = only(case, np.flatnonzero(blocks != block).tolist()).metrics()
        assert {name: values[block] for name, values in left_out.items()} == pytest.approx(rest, abs=1e-9)


@given(cases())
def test_counts_survive_pooling_and_storage(case):
    pooled, file = DetectionCounts.join([only(case, [clip]) for clip in range(len(case[2]))]), io.BytesIO()
    np.savez_compressed(file, **pooled.arrays())
    stored = DetectionCounts.from_arrays(dict(np.load(io.BytesIO(file.getvalue()), allow_pickle=False)))
    assert stored.metrics() == pytest.approx(count(*case).metrics())


def test_pooling_outgrows_the_narrow_stored_types():
    rows = [(99, 0, 0, 100), (0, 1, 1, 2)]
    fold = count(rows, [rows, rows[:1]], [100.0] * 100, 2)
    left_out = DetectionCounts.join([fold] * 3).leave_out(np.arange(300) // 100)
    assert np.array(list(left_out.values())).T.tolist() == [[1, 1, 0, 1, 1, 1, 1]] * 3


def test_a_detection_in_a_clip_with_no_event_is_false():
    counts = count([(0, 0, 0, 2)], [[(0, 0, 0, 2), (1, 0, 0, 2)]], [36.0, 36.0], 1)
    expected = [2 / 3, 2 / 3, 1, 2 / 3, 2 / 3, 0.5, 0.5]
    assert counts.metrics() == pytest.approx(dict(zip(EVENT_METRICS, expected, strict=True)))
    assert counts.errors_by_clip().tolist() == [0, 2]


def test_a_class_never_detected_scores_zero_and_an_absent_one_is_left_out():
    counts = count([(0, 0, 0, 2), (0, 1, 4, 6)], [[(0, 0, 0, 2)]], [10.0], 3)
    assert counts.metrics()["segment_f1_macro"] == counts.metrics()["event_f1_macro"] == 0.5
    assert {name: defined(values) for name, values in counts.by_class().items()} == {
        "segment_error_rate": {0: 0, 1: 1},
        **{name: {0: 1, 1: 0} for name in ("segment_f1", "event_f1", "psds1", "psds2")},
    }


@pytest.mark.parametrize(
    ("reference", "detections", "error_rate"), [([(0, 0, 0, 2)], [], 1), ([], [(0, 0, 0, 2)], 2), ([], [], 0)]
)
def test_an_empty_side_scores_zero(reference, detections, error_rate):
    expected = dict.fromkeys(EVENT_METRICS, 0) | {"segment_error_rate": error_rate}
    assert count(reference, [detections], [10.0], 1).metrics() == expected


def test_psds_needs_operating_points():
    counts = count_detections(events([(0, 0, 0, 1)]), Events.join([]), [1.0], 1)
    assert tuple(DetectionCounts.from_arrays(counts.arrays()).metrics()) == EVENT_METRICS[:5]


@pytest.mark.parametrize("row", [(1, 0, 0, 1), (0, 1, 0, 1), (0, 0, 2, 1), (0, 0, 0, np.inf)])
def test_impossible_events_are_refused(row):
    with pytest.raises(ValueError, match="event"):
        count([], [[row]], [10.0], 1)


def test_decoding_gives_runs_of_cells_that_end_with_their_clip():
    active = np.array([[1, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0], [1, 0, 1]], bool)
    edges = np.array([0, 0.1, 0.2, 0, 0.1]), np.array([0.1, 0.2, 0.3, 0.1, 0.15])
    found = FrameScores(np.array([0, 0, 0, 7, 7]), *edges, active.astype(float)).above(0.5)
    assert sorted(rows_of(found)) == [
        (0, 0, 0, 0.2),
        (0, 1, 0.2, 0.3),
        (7, 0, 0, 0.15),
        (7, 1, 0, 0.1),
        (7, 2, 0.1, 0.15),
    ]


def test_ten_hours_of_events_fit_in_little_memory():
    index = np.arange(50_000)
    reference = Events(index * 0, index % 10, index * 0.72, index * 0.72 + 3)
    detections = reference.take(index % 20 < 10)
    tracemalloc.start()
    scores = count_detections(reference, detections, [36_003.0], 10, [detections]).metrics()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (scores["event_f1_micro"], scores["psds1"]) == pytest.approx((2 / 3, 0.5))
    assert peak < 60e6


def test_scores_equal_sed_evals_and_psds_evals_on_desed(shared, monkeypatch):
    """psds_eval compares times without a tolerance, so the test disables PSDS's."""
    monkeypatch.setattr("bench.metrics.tolerance.TIME_TOLERANCE", 0.0)

    def table(path):
        with path.open(newline="") as file:
            return list(csv.DictReader(file, delimiter="\t"))

    def read(path):
        rows = [row for row in table(path) if row["event_label"]]
        return events(
            [(clips[r["filename"]], labels[r["event_label"]], r["onset"], r["offset"]) for r in rows]
        )

    folder = shared / "data/desed"
    expected = json.loads((shared / "reference/detection-scores.json").read_text())
    psds = expected.pop("all_50_files")
    durations = {
        row["filename"]: float(row["duration"]) for row in table(folder / "validation_durations.tsv")
    }
    clips = {name: index for index, name in enumerate(durations)}
    labels = {name: i for i, name in enumerate(expected["predictions_th_0.49.tsv"]["event"]["f1_by_class"])}
    points = {path.name: read(path) for path in sorted((folder / "baseline-predictions").glob("*.tsv"))}
    reference = read(folder / "validation.tsv")
    for name, theirs in expected.items():
        counts = count_detections(reference, points[name], [*durations.values()], 10, [*points.values()])
        overall = {f"{kind}_{f1}": theirs[kind][f1] for kind in theirs for f1 in ("f1_micro", "f1_macro")}
        overall["segment_error_rate"] = theirs["segment"]["error_rate"]
        assert counts.metrics() == pytest.approx(overall | psds, abs=1e-9)
        for kind, scores in theirs.items():
            assert counts.by_class()[f"{kind}_f1"] == pytest.approx(
                [*scores["f1_by_class"].values()], abs=1e-9
            )
