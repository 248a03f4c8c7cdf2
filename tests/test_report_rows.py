"""How runs become rows and tables."""

import json

import numpy as np
import pytest
from made_up_records import add_run

from bench.board.board import build_board
from bench.errors import InputError
from bench.metrics import ClipScores
from bench.plugins.dataset import Card, Published
from bench.records import record
from bench.records.workspace import Workspace
from bench.report import render


@pytest.fixture
def space(tmp_path):
    return Workspace(tmp_path)


def board(space, **options):
    return build_board("toy", space.records("toy"), **options)


def rows(space, **options):
    return [row for row in board(space, **options).rows() if not row["reference"]]


def markdown(space):
    return render([board(space)], "md")


def add_folds(space, model, folds=(1, 2, 3), **options):
    return [add_run(space, model, split=f"fold{fold}", folds=3, **options) for fold in folds]


def test_a_row_pools_seeds_and_has_the_fixed_keys(space):
    runs = [add_run(space, seed=seed, weights="imagenet") for seed in range(3)]
    (row,) = rows(space)
    expected = {"dataset": "toy", "model": "crnn", "weights": "imagenet", "labels": "strong", "split": "8:2"}
    expected |= {"protocol": "strict", "runs": 3, "rank": 1, "provisional": False}
    assert {key: row[key] for key in expected} == expected
    score = row["metrics"]["map"]
    assert score["mean"] == pytest.approx(np.mean([run.record.outcome.metrics["map"] for run in runs]))
    assert score["low"] < score["mean"] < score["high"]


def test_equal_models_share_a_rank_and_one_seed_is_provisional(space):
    for model, skill in (("a", 0.7), ("b", 0.7), ("poor", 0.05)):
        add_run(space, model, skill, clips=200)
    assert {row["model"]: row["rank"] for row in rows(space)} == {"a": 1, "b": 1, "poor": 3}
    assert all(row["provisional"] for row in rows(space))
    assert "| 3† | poor |" in markdown(space)


def test_the_rate_is_chosen_on_validation_even_where_test_disagrees(space):
    add_run(space, skill=0.9, lr=1e-3, validation={"map": 0.4})
    chosen = add_run(space, skill=0.2, lr=1e-4, validation={"map": 0.5})
    (row,) = rows(space)
    assert (row["lr"], row["lr_tried"], row["run_ids"]) == (1e-4, [1e-3, 1e-4], [chosen.record.id])


def test_one_lucky_seed_does_not_displace_a_rate_with_more(space):
    for seed in range(2):
        add_run(space, skill=0.5, lr=1e-3, seed=seed)
    add_run(space, skill=0.9, lr=1e-4)
    assert [(row["lr"], row["runs"]) for row in rows(space)] == [(1e-3, 2)]


@pytest.mark.parametrize(("protocol", "rate"), [("strict", 1e-3), ("paper", 1e-4)])
def test_select_by_picks_the_rate_under_the_paper_protocol_alone(space, protocol, rate):
    shared = {"protocol": protocol, "changed": {"select_by": "accuracy"}}
    add_run(space, lr=1e-3, validation={"map": 0.9, "accuracy": 0.1}, **shared)
    add_run(space, lr=1e-4, validation={"map": 0.1, "accuracy": 0.9}, **shared)
    assert rows(space)[0]["lr"] == rate


def test_folds_are_pooled_and_each_chooses_its_own_rate(space):
    good = add_folds(space, "crnn", (1, 2), skill=0.8) + add_folds(space, "crnn", (3,), skill=0.8, lr=1e-4)
    add_folds(space, "crnn", (1, 2), skill=0.3, lr=1e-4)
    add_folds(space, "crnn", (3,), skill=0.3)
    (row,) = rows(space)
    assert (row["split"], row["runs"], row["lr_by_fold"]) == ("folds", 3, [1e-3, 1e-3, 1e-4])
    pooled = ClipScores.join([record.StoredEvidence.read(run.folder, "clips").evidence for run in good])
    assert row["metrics"]["map"]["mean"] == pytest.approx(pooled.metrics()["map"])


def test_runs_left_over_go_to_their_folds_table_beside_the_complete_rows(space):
    add_folds(space, "whole")
    add_folds(space, "partial", (2,))
    found = [(row["split"], row["model"], row["runs"]) for row in rows(space)]
    assert found[0] == ("folds", "whole", 3)
    assert sorted(found[1:]) == [("fold2", "partial", 1), ("fold2", "whole", 1)]


@pytest.mark.parametrize("seeds", [[1], [1, 2]])
def test_more_seeds_on_one_fold_leave_the_pooled_row_standing(space, seeds):
    add_folds(space, "crnn")
    before = rows(space)[0]
    for seed in seeds:
        add_folds(space, "crnn", (1,), seed=seed, lr=1e-4)
    pooled, single = rows(space)
    assert pooled == before
    assert (single["split"], single["seeds"]) == ("fold1", seeds)


def test_folds_of_different_data_are_not_pooled(space):
    add_folds(space, "crnn", (1, 2))
    add_folds(space, "crnn", (3,), data="relabelled")
    assert [row["split"] for row in rows(space)] == ["fold1", "fold2", "fold3"]


@pytest.mark.parametrize(
    "other", [{"protocol": "paper"}, {"split": "7:3"}, {"split_seed": 1}, {"test": "edited audio"}]
)
def test_runs_on_other_test_clips_or_protocols_get_their_own_table(space, other):
    add_run(space)
    add_run(space, **other)
    assert len({row["table"] for row in rows(space)}) == 2
    assert len({table.title for table in board(space).tables}) == 2


@pytest.mark.parametrize(
    ("other", "shown"),
    [
        ({"changed": {"epochs": 1}}, "epochs=1"),
        ({"version": "2"}, "version=2"),
        ({"data": "more clips"}, "data="),
        ({"weights": "imagenet"}, "pretraining=ImageNet"),
        ({"outside": True}, "outside system"),
    ],
)
def test_a_trial_is_its_own_row_and_says_what_sets_it_apart(space, other, shown):
    add_run(space)
    add_run(space, **other)
    (table,) = board(space).tables
    assert len({row.name for row in table.rows}) == 2
    assert shown in markdown(space)


def test_a_long_list_of_settings_is_cut_in_the_main_table_and_whole_below(space):
    add_run(space, changed={"epochs": 2} | {f"knob{index}": index for index in range(7)})
    assert "| crnn +8 settings |" in markdown(space)
    assert "knob6=6" in markdown(space)


def test_a_model_that_failed_on_every_fold_is_one_failed_row(space):
    add_folds(space, "crnn")
    add_folds(space, "panns", error="No weights.")
    _, failed = rows(space)
    assert [failed[key] for key in ("split", "runs", "rank", "metrics")] == ["folds", 0, None, {}]
    assert {failure["cause"] for failure in failed["failed"]} == {"No weights."}
    assert "panns failed (3 runs): No weights." in render([board(space)], "text")


def test_a_failed_seed_is_listed_beside_its_rows_finished_ones(space):
    add_run(space)
    add_run(space, seed=1, error="The loss became NaN.")
    (row,) = rows(space)
    assert (row["runs"], len(row["failed"])) == (1, 1)
    assert "The loss became NaN." in markdown(space)


def test_the_majority_row_scores_the_commonest_training_class(space):
    run = add_run(space)
    majority, _ = [row for row in board(space).rows() if row["reference"]]
    labels = record.StoredEvidence.read(run.folder, "clips").evidence.labels
    assert majority["metrics"]["accuracy"]["mean"] == pytest.approx(np.mean(labels == 0))
    assert majority["rank"] is None


def test_the_board_states_its_caveats(space):
    add_run(space, grouped=False, improving=True, leaked=17, notes=("Two files were skipped.",))
    for kind in ("md", "text"):
        text = " ".join(render([board(space)], kind).split())
        for words in ("synthetic", "ungrouped", "crnn ‡", "Leak: 17 of 60", "Two files were skipped."):
            assert words in text


def test_rank_by_takes_a_metric_where_lower_is_better_and_refuses_others(space):
    add_run(space, "good", 0.95, labels="strong")
    add_run(space, "poor", 0.2, labels="strong")
    assert [(r["model"], r["rank"]) for r in rows(space, rank_by="segment_error_rate")] == [
        ("good", 1),
        ("poor", 2),
    ]
    with pytest.raises(InputError, match="Did you mean 'psds2'"):
        board(space, rank_by="psds_2")


def test_an_outside_system_without_the_metric_is_unranked(space):
    add_run(space, labels="strong")
    add_run(space, "theirs", labels="strong", outside=True)
    assert [(row["model"], row["rank"]) for row in rows(space, rank_by="psds1")] == [
        ("crnn", 1),
        ("theirs", None),
    ]


def test_detection_boards_give_each_regimes_share_and_f1_by_class(space):
    strong, weak = (
        add_run(space, skill=skill, labels=labels).record.outcome.metrics["segment_f1_micro"]
        for labels, skill in (("strong", 0.9), ("weak", 0.4))
    )
    add_run(space, labels="segmented", regime_options={"threshold": 2})
    text = markdown(space)
    assert f"| Labels | crnn |\n| --- | ---: |\n| strong | {strong:.3f} |\n" in text
    assert f"| weak | {weak:.3f} ({weak / strong:.0%}) |\n| segmented (threshold=2) |" in text
    assert "| door | 0.50 s |" in text
    assert "Validation uses the strong labels" in text


SWEEP = [
    Published(model="crnn", metrics={"accuracy": score}, split="8:2", where="Table 4", lr=lr)
    for lr, score in ((1e-3, 0.111), (1e-4, 0.222))
]
BEST = Published(model="lstm", metrics={"accuracy": 0.289, "map": 0.121}, split="5:5", where="Table 5")
PAPER = Card(
    title="Toy", peak_metrics=("accuracy", "map"), published=(*SWEEP, BEST), published_in="Someone (2023)."
)


def test_a_board_with_no_runs_shows_the_published_figures_alone():
    empty = build_board("toy", [], card=PAPER)
    found = json.loads(render([empty], "json"))
    assert [(row["reference"], row["rank"]) for row in found] == [(True, None)] * 3
    for kind in ("md", "text", "html", "latex"):
        assert all(words in render([empty], kind) for words in ("No runs yet", "0.222", "0.289", "Someone"))


def test_the_paper_protocol_has_the_papers_tables(space):
    accuracy = {
        (split, lr): add_run(
            space, skill=skill, split=split, lr=lr, protocol="paper", card=PAPER
        ).record.outcome.metrics["accuracy"]
        for split, lr, skill in (
            ("8:2", 1e-3, 0.5),
            ("8:2", 1e-4, 0.1),
            ("5:5", 1e-3, 0.1),
            ("5:5", 1e-4, 1.0),
        )
    }
    text = markdown(space)
    ours = rf"**{accuracy['8:2', 1e-3]:.3f}\*** | {accuracy['8:2', 1e-4]:.3f}"
    assert rf"| crnn | 8:2 | {ours} | 0.111 | **0.222\*** |" in text
    assert f"| crnn | 5:5 | 1e-4 | {accuracy['5:5', 1e-4]:.3f} | 700 (epoch 7) | 0.222 |" in text
    for words in ("chosen on the test clips", "curves-accuracy.png", "curves-map.png"):
        assert words in text


def test_times_from_different_hardware_are_said_not_to_compare(space):
    add_run(space, "crnn")
    add_run(space, "lstm")
    assert "cannot be compared" not in markdown(space)
    add_run(space, "ast", hardware="a made-up card")
    assert "a made-up card, bf16" in (page := markdown(space)) and "letters cannot be compared" in page
