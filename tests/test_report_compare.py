import json

import numpy as np
import pytest
from made_up_records import add_run

from bench import api
from bench.board.resolver import Resolver
from bench.errors import InputError
from bench.records import record
from bench.records.workspace import Workspace
from bench.report import comparison_text


def compare(space, a, b, dataset=None, metric=None):
    return api.comparison(a, b, dataset, space.root, metric)


@pytest.fixture
def space(tmp_path):
    return Workspace(tmp_path)


def test_it_gives_the_difference_and_the_clips_that_one_got_wrong(space):
    runs = [add_run(space, "panns", 0.2), add_run(space, "panns-attention", 0.9)]
    comparison = compare(space, "panns", "panns-attention", metric="accuracy")
    found = json.loads(json.dumps(comparison.as_dict(), allow_nan=False))
    a, b = (record.StoredEvidence.read(run.folder, "clips") for run in runs)
    wrong_a, wrong_b = a.evidence.errors_by_clip(), b.evidence.errors_by_clip()
    gap = found["difference"]
    assert gap["mean"] == pytest.approx(np.mean(wrong_b - wrong_a))
    assert gap["low"] < gap["mean"] < gap["high"] < 0
    assert found["p"] < 0.01
    assert {clip["clip"] for clip in found["clips"]} == set(a.filenames[wrong_a != wrong_b])
    sizes = [abs(line["difference"]) for line in found["classes"]]
    assert sizes == sorted(sizes, reverse=True)
    assert "panns-attention is better." in " ".join(comparison_text(comparison).split())


def test_a_model_that_heard_the_test_clips_does_not_win(space):
    add_run(space, "fair", 0.2)
    run = add_run(space, "unfair", 0.9)
    run.record.model_copy(update={"seen": 21}).write(run.folder)
    comparison = compare(space, "fair", "unfair")
    found = comparison.as_dict()
    assert found["p"] < 0.01 and (found["better"], found["b"]["seen"]) == (None, 21)
    assert "No verdict: unfair" in " ".join(comparison_text(comparison).split())


def test_equal_models_cannot_be_told_apart(space):
    add_run(space, "a")
    add_run(space, "b")
    assert "cannot be told apart" in " ".join(comparison_text(compare(space, "a", "b")).split())


def test_regimes_are_named_after_a_colon_and_a_lower_error_rate_wins(space):
    add_run(space, skill=0.9, labels="strong")
    add_run(space, skill=0.2, labels="weak")
    text = comparison_text(compare(space, "crnn:weak", "crnn:strong", metric="segment_error_rate"))
    assert "crnn: strong is better." in " ".join(text.split())
    with pytest.raises(InputError, match="'crnn' fits 2 rows"):
        compare(space, "crnn", "crnn:weak")


def test_a_name_means_the_row_that_was_trained_again_under_a_later_harness(space):
    old = add_run(space, labels="strong")
    new, weak = add_run(space, labels="strong", harness=3), add_run(space, labels="weak")
    found = compare(space, "crnn:strong", "crnn:weak")
    assert (found.a.first.id, found.b.first.id) == (new.record.id, weak.record.id)
    assert compare(space, old.record.id, "crnn:weak").a.first.id == old.record.id
    with pytest.raises(InputError, match="'crnn' fits 2 rows"):
        compare(space, "crnn", "crnn:weak")


def test_a_model_means_the_latest_run_of_one_command_and_no_other(space):
    def ran(data, ended, command="bench run --models crnn"):
        run = add_run(space, data=data)
        run.record.model_copy(update={"ended": ended, "command": command}).write(run.folder)
        return run.record.id

    _, latest, _ = ran("a", None), ran("b", 20.0), ran("c", 10.0)
    assert Resolver(space).resolve_name("crnn").select_model_run().record.id == latest
    other = ran("d", 30.0, "bench run --models crnn --classes cat,dog")
    with pytest.raises(InputError, match=f"'crnn' fits 2 runs(?=.*{latest})(?=.*{other})"):
        Resolver(space).resolve_name("crnn").select_model_run()


def test_a_run_stands_for_its_pooled_row(space):
    runs = [add_run(space, model, split=f"fold{fold}", folds=2) for model in "ab" for fold in (1, 2)]
    add_run(space, "c", split="fold1", folds=2)
    found = compare(space, runs[0].record.id[:6], "b").as_dict()
    assert (found["split"], len(found["a"]["run_ids"])) == ("folds", 2)
    assert compare(space, "a", "c").as_dict()["split"] == "fold1"


def test_a_data_set_or_a_run_settles_which_table_is_meant(space):
    runs = [add_run(space, model, dataset=dataset) for dataset in ("one", "two") for model in "ab"]
    with pytest.raises(InputError, match="meet in 2 tables"):
        compare(space, "a", "b")
    assert compare(space, "a", "b", dataset="two").as_dict()["dataset"] == "two"
    assert compare(space, runs[0].record.id, "b").as_dict()["dataset"] == "one"


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        ("ast", {}, "not scored on the same test clips"),
        ("dainet", {}, "not scored on the same test clips under one protocol"),
        ("lstn", {}, "Did you mean 'lstm'"),
        ("panns", {}, "no finished run. No weights."),
        ("crnn", {}, "the same row"),
        ("lstm", {"metric": "psds1"}, "Unknown metric"),
        ("lstm", {"dataset": "toys"}, "Did you mean 'toy'"),
    ],
)
def test_what_cannot_be_compared_is_refused_with_its_cause(space, other, options, message):
    add_run(space, "crnn")
    add_run(space, "lstm")
    add_run(space, "ast", split="7:3")
    add_run(space, "dainet", protocol="paper")
    add_run(space, "panns", error="No weights.")
    with pytest.raises(InputError, match=message):
        compare(space, "crnn", other, **options)
