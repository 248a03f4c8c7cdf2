"""Scores that have no interval, in every output format."""

import csv
import io
import json
import re

import numpy as np
import pytest
from made_up_records import add_run
from support import cli

import bench
from bench.metrics import Events, count_detections, difference, resample
from bench.records.workspace import Workspace
from bench.report.plots.figures import intervals_figure, portions_figure

NOTE = "A score without an interval has too little test data"
NAN = re.compile(r"\bnan\b", re.IGNORECASE)


def estimate_perfect_detector(clip_count, groups=None):
    events = Events(np.arange(clip_count), np.zeros(clip_count), np.zeros(clip_count), np.ones(clip_count))
    counts = count_detections(events, events, np.full(clip_count, 9.0), 1, [events])
    return resample([counts], np.arange(clip_count) if groups is None else groups)


@pytest.mark.parametrize(("clip_count", "expected"), [(11, {"psds1", "psds2"}), (12, set())])
def test_psds_interval_needs_108_seconds(clip_count, expected):
    estimates = estimate_perfect_detector(clip_count)
    assert {name for name, estimate in estimates.items() if not estimate.has_interval} == expected
    assert np.isnan(difference(estimates["psds1"], estimates["psds1"]).low) == bool(expected)


def test_error_rate_interval_needs_two_recordings():
    estimates = estimate_perfect_detector(20, groups=np.zeros(20))
    assert [name for name, estimate in estimates.items() if not estimate.has_interval] == [
        "segment_error_rate"
    ]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """Two detectors that were tested on 100 s of audio."""
    directory = tmp_path_factory.mktemp("short")
    for model, skill in (("crnn", 0.9), ("lstm", 0.6)):
        add_run(Workspace(directory), model, skill, labels="strong", clips=10)
    return directory


def render_board(workspace, output_format):
    return cli(
        "leaderboard", "--rank-by", "psds1", "--format", output_format, "--workspace", workspace
    ).stdout


@pytest.mark.parametrize("output_format", ["md", "latex", "latex-table", "html", "text"])
def test_pages_show_the_score_alone_and_the_reason(workspace, output_format):
    score = bench.leaderboard("toy", workspace)[0]["metrics"]["psds1"]["mean"]
    page = " ".join(render_board(workspace, output_format).split())
    assert f"{score:.3f}" in page and NOTE in page
    assert not NAN.search(re.sub(r"<script.*?</script>|base64,[^\"]*", "", page))


def test_json_and_csv_have_empty_limits(workspace):
    metrics = json.loads(render_board(workspace, "json"))[0]["metrics"]
    assert metrics["psds1"]["low"] is metrics["psds1"]["high"] is None
    assert metrics["psds1"]["mean"] is not None and metrics["segment_f1_micro"]["low"] > 0
    row = next(csv.DictReader(io.StringIO(render_board(workspace, "csv"))))
    assert row["psds1_low"] == row["psds1_high"] == "" != row["segment_f1_micro_low"]


def test_compare_reports_no_interval(workspace):
    text = " ".join(
        cli("compare", "crnn", "lstm", "--metric", "psds1", "--workspace", workspace).stdout.split()
    )
    assert "(no interval, p = " in text and NOTE in text and not NAN.search(text)
    result = bench.compare("crnn", "lstm", metric="psds1", workspace=workspace)
    assert result["difference"]["low"] is result["a"]["high"] is None and 0 <= result["p"] <= 1


def test_board_files_and_plots_are_written(workspace):
    bench.leaderboard("toy", workspace, rank_by="psds1", write=True)
    directory = workspace / "leaderboards"
    assert list(directory.glob("toy/scores-*.png"))
    assert not any(
        NAN.search((directory / name).read_text()) for name in ("README.md", "toy.md", "toy/board.json")
    )


def test_plots_keep_a_score_without_limits_in_view():
    axes = intervals_figure([("a", 1, 0.9, np.nan, np.nan), ("b", 2, 0.2, 0.1, 0.3)], None, "", "", "").axes[
        0
    ]
    assert axes.get_xlim()[0] < 0.1 and axes.get_xlim()[1] > 0.9
    axes = portions_figure([("a", [(1, 0.2, np.nan, np.nan), (2, 0.9, np.nan, np.nan)])], "", "", "").axes[0]
    assert axes.get_ylim()[0] < 0.2 and axes.get_ylim()[1] > 0.9
