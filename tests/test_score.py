import json

import pytest
from support import cli, event_set

import bench
from bench.outside.score import score_files
from bench.runs.settings import Settings

EVENTS = "filename\tonset\toffset\tevent_label\n"
TRUTH = EVENTS + "-a.wav\t0\t2\tDog\nb.wav\t1\t2\tCat\nquiet.wav\t\t\t\n"
CLIPS = "filename,label\na.wav,dog\nb.wav,cat\nc.wav,cat\n"


def score(tmp_path, reference, predictions):
    (tmp_path / "reference.tsv").write_text(reference)
    (tmp_path / "predictions.tsv").write_text(predictions)
    return score_files(Settings(dataset=tmp_path / "reference.tsv"), tmp_path / "predictions.tsv", None)[0]


def test_the_dcase_baseline_gets_its_known_scores(shared):
    desed = shared / "data/desed"
    known = json.loads((shared / "reference/detection-scores.json").read_text())
    printed = cli(
        "score",
        desed / "validation.tsv",
        desed / "baseline-predictions",
        "--durations",
        desed / "validation_durations.tsv",
        "--json",
        "--by-class",
    )
    found, middle = json.loads(printed.stdout), known["predictions_th_0.49.tsv"]
    expected = known["all_50_files"] | {"segment_error_rate": middle["segment"]["error_rate"]}
    for kind in ("segment", "event"):
        expected |= {f"{kind}_{name}": middle[kind][name] for name in ("f1_micro", "f1_macro")}
        expected |= {f"{kind}_f1/{name}": value for name, value in middle[kind]["f1_by_class"].items()}
    expected["psds1"] += 1.79e-5  # from the overlaps of exactly 70%, which psds_eval loses to rounding
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("predictions", "micro", "macro"),
    [
        (TRUTH, 1, 1),
        ("", 0, 0),
        (EVENTS, 0, 0),
        (EVENTS + "audio/-a.flac\t0\t2\tdog\n", 0.8, 0.5),
        (EVENTS + "-a.wav\t0\t2\tDog\nb.wav\t1\t2\tC at.\n", 1, 1),
        (EVENTS + "'-a.wav\t0\t2\tDog\nquiet.wav\t0\t1\tDog\n", 2 / 3, 0.4),
        (EVENTS + "-a.wav\t0\t2\tDog\nb.wav\t0\t1\tBird\n", 2 / 3, 0.5),
    ],
)
def test_events(tmp_path, predictions, micro, macro):
    found = score(tmp_path, TRUTH, predictions)
    assert (found["segment_f1_micro"], found["segment_f1_macro"]) == pytest.approx((micro, macro))


@pytest.mark.parametrize(
    ("predictions", "accuracy"),
    [
        ("filename,label\nc.wav,dog\nb.wav,cat\na.wav,dog\n", 2 / 3),
        ("filename,dog,cat\na.wav,0.9,0.1\nb.wav,0.2,0.8\nc.wav,0.4,0.6\n", 1),
        (
            "filename,label,dog,cat,owl\na.wav,dog,0.9,0.1,0\nb.wav,cat,0.2,0.8,0\nc.wav,owl,0.1,0.2,0.7\n",
            2 / 3,
        ),
    ],
)
def test_clips(tmp_path, predictions, accuracy):
    assert score(tmp_path, CLIPS, predictions)["accuracy"] == pytest.approx(accuracy)


@pytest.mark.parametrize(
    ("reference", "predictions", "cause"),
    [
        (CLIPS, "filename,label\na.wav,dog\n", "no prediction for 2 clips"),
        (CLIPS, CLIPS + "a.wav,cat\n", "several predictions for a.wav"),
        (CLIPS, "filename,label\na.wav,0\nb.wav,1\nc.wav,1\n", "Unknown class '0'"),
        (TRUTH, EVENTS + "other.wav\t0\t1\tDog\n", "not in the reference: other.wav"),
        (TRUTH, EVENTS + "b.wav\t2\t1\tDog\n", "before the onset"),
        (TRUTH, CLIPS, "onset"),
    ],
)
def test_tables_that_do_not_fit_are_refused(tmp_path, reference, predictions, cause):
    with pytest.raises(bench.InputError, match=cause):
        score(tmp_path, reference, predictions)


def test_submitted_detections_must_cover_every_fold(tmp_path):
    table, found = event_set(tmp_path, 20), tmp_path / "found.tsv"
    rows = cli("data", "split", table, "--splits", "fold1").stdout.splitlines()
    tested = {row.split(",")[0] for row in rows if row.endswith(",test")}
    found.write_text(
        EVENTS + "".join(line for line in table.read_text().splitlines(True) if line.split("\t")[0] in tested)
    )
    submit = ["submit", "perfect", found, "--dataset", table, "--workspace", tmp_path, "--splits"]
    assert "no clip of fold2" in cli(*submit, "folds", status=2).stderr
    cli(*submit, "fold1")
    assert bench.leaderboard(workspace=tmp_path)[0]["metrics"]["event_f1_micro"]["mean"] == 1


@pytest.mark.parametrize(
    ("row", "cause"),
    [("a.wav,caat", "Unknown class 'caat'"), ("a.wav,cat\nz.wav,cat", "not in the reference")],
)
def test_chosen_classes_do_not_excuse_a_misspelt_prediction(tmp_path, row, cause):
    (tmp_path / "truth.csv").write_text("filename,label\na.wav,cat\nb.wav,dog\nc.wav,hen\n")
    (tmp_path / "said.csv").write_text(f"filename,label\n{row}\nb.wav,dog\nc.wav,hen\n")
    assert (
        cause in cli("score", "truth.csv", "said.csv", "--classes", "cat,dog", cwd=tmp_path, status=2).stderr
    )


def test_frame_scores_take_column_options_and_no_class_borrows_a_column(tmp_path):
    truth, frames = tmp_path / "truth.tsv", tmp_path / "frames.csv"
    truth.write_text(EVENTS + "a.wav\t0\t1\tcar horn\na.wav\t1\t2\tcar_horn\na.wav\t2\t3\tdog\n")
    rows = "a.wav,0,1,1,0,0\na.wav,1,2,0,1,0\na.wav,2,3,0,0,1\n"
    frames.write_text(f"clip id,von,bis,car horn,car_horn,dog\n{rows}")
    options = ["--file-column", "clip id", "--onset-column", "von", "--offset-column", "bis", "--json"]
    assert json.loads(cli("score", truth, frames, *options).stdout)["event_f1_macro"] == 1
    frames.write_text(f"filename,onset,offset,car horn,siren,dog\n{rows}")
    assert "none for 'car_horn'" in cli("score", truth, frames, status=2).stderr
