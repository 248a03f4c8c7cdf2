"""Ranks, the sentences that open a board, and what a trial may not claim."""

import json
import shlex

import pytest
from made_up_records import add_run
from rank_simulation import simulate
from support import ROOT, cli, ranked

import bench
from bench.records.workspace import Workspace


@pytest.mark.parametrize(
    ("task", "groups", "seeds", "trials"),
    [("clips", 6, 1, 200), ("clips", 10, 3, 200), ("events", 10, 1, 200)],
)
def test_equal_rows_are_seldom_separated(task, groups, seeds, trials):
    assert all(wrong <= 0.06 for wrong, _ in simulate(task, groups, seeds, trials).values())


def test_real_gaps_are_found_beside_equal_rows():
    wrong, found = simulate("clips", 100, 1, 20, gap=1.2)["map"]
    assert wrong <= 0.15 and found > 0.8


def test_the_published_regimes_are_in_order_of_score_and_many_pairs_separate():
    rows = [row for row in ranked(bench.leaderboard("esc10-soundscapes", ROOT)) if row["method"] == "train"]
    scores = [row["metrics"]["segment_f1_micro"]["mean"] for row in rows]
    assert (
        scores == sorted(scores, reverse=True) and len({(row["rank"], row["rank_worst"]) for row in rows}) > 4
    )
    assert all(row["rank"] <= row["rank_worst"] for row in rows)


def test_a_board_opens_with_its_answer_and_is_part_of_a_site(tmp_path):
    for model, skill in (("ast", 0.62), ("crnn", 0.6), ("lstm", 0.1)):
        add_run(Workspace(tmp_path), model, skill, clips=200, hardware=model[0])
    rows = ranked(bench.leaderboard("toy", tmp_path, write=True))
    assert [(row["rank"], row["rank_worst"]) for row in rows] == [(1, 2), (1, 2), (3, 3)]
    page, (best, other) = (tmp_path / "leaderboards/toy.md").read_text(), (row["model"] for row in rows[:2])
    opening = page.partition("| Rank")[0]
    assert (
        f"{best} has the best mAP" in opening
        and f"{other} cannot be told from it; it beats the rest" in opening
    )
    assert (
        "is the smallest" in opening and "multiply-adds" in opening
    )  # their times are from different hardware
    assert " (a) |" in page and "different letters cannot be compared" in page
    site = tmp_path / "leaderboards"
    assert 'href="toy.html"' in (site / "index.html").read_text() and (site / ".nojekyll").exists()
    assert all(f'href="{name}"' in (site / "toy.html").read_text() for name in ("index.html", "toy.csv"))
    table = cli("leaderboard", "--format", "latex-table", "--workspace", tmp_path).stdout
    assert table.count(r"\begin{tabular}") == 1 and "document" not in table and "synthetic" in table


def test_compare_says_why_it_differs_from_the_board(tmp_path):
    for number in range(10):
        add_run(Workspace(tmp_path), f"model{number}", 0.3 + 0.02 * number, clips=120)
    gaps = {
        name: bench.compare("model0", name, workspace=tmp_path)
        for name in (f"model{n}" for n in range(1, 10))
    }
    name = next(name for name, gap in gaps.items() if gap["p"] < 0.05 < gap["board_p"])
    assert "every pair of its rows at once" in " ".join(
        cli("compare", "model0", name, "--workspace", tmp_path).stdout.split()
    )


@pytest.mark.parametrize("kind", ["quick", "improving"])
def test_trials_and_unfinished_rows_get_no_share_and_no_verdict(tmp_path, kind):
    for labels, skill in (("strong", 0.2), ("point", 0.9)):
        run = add_run(Workspace(tmp_path), labels=labels, skill=skill, improving=kind == "improving")
        if kind == "quick":
            run.record.model_copy(update={"command": f"{run.record.command} --quick"}).write(run.folder)
    said = " ".join(cli("compare", "crnn:point", "crnn:strong", "--workspace", tmp_path).stdout.split())
    assert "No verdict" in said and "is better" not in said
    rows = ranked(bench.leaderboard("toy", tmp_path, write=True))
    page = (tmp_path / "leaderboards/toy.md").read_text()
    assert all(row["quick" if kind == "quick" else "still_improving"] for row in rows)
    assert "%)" not in page and "no verdict" in page and ("crnn quick" in page) == (kind == "quick")


def test_reproduce_gives_both_rows_of_a_model_whose_default_has_moved():
    page = (ROOT / "leaderboards/esc10.md").read_text()
    commands = [
        shlex.split(line)
        for line in page.partition("## Reproduce")[2].splitlines()
        if line.startswith("bench run --")
    ]
    assert any("mobilenetv2.select_by=none" in words for words in commands)
    names = {row["model"] for row in ranked(json.loads((ROOT / "leaderboards/esc10.json").read_text()))}
    assert all(name in page.partition("## Reproduce")[2] for name in names)
