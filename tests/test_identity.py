"""One id, one result."""

import json
import os
import shutil

import known_results
import pytest
from safetensors.torch import save_file
from support import ROOT, TINY, cli, clip_set, ranked, records

import bench
from bench_models.crnn import Crnn


@pytest.fixture(scope="module")
def known_set(tmp_path_factory):
    return known_results.make_set(tmp_path_factory.mktemp("known"))


@pytest.mark.parametrize("case", known_results.CASES, ids=str)
def test_a_built_in_model_trains_to_the_result_that_its_id_stands_for(known_set, case):
    run, losses = known_results.train(known_set, *case)
    known = json.loads(known_results.FILE.read_text())
    assert run in known, "A new id makes users train again. If that is meant, run tests/known_results.py."
    assert losses == pytest.approx(known[run], rel=2e-3), "Raise the model's version, or RunSpec.harness."


@pytest.fixture
def tones(tmp_path):
    return clip_set(tmp_path / "tones", 4)


def planned(dataset, **settings):
    return bench.run(dataset=dataset, dry_run=True, **settings)[0]["run"]


def test_another_front_end_is_another_run(tones, monkeypatch):
    before, (mel,) = planned(tones, models="crnn"), Crnn().front_ends()
    monkeypatch.setattr(Crnn, "front_ends", lambda _: (mel.model_copy(update={"hop": 640}),))
    assert planned(tones, models="crnn") != before


def test_a_later_recipe_setting_counts_once_it_is_used():
    class Later(bench.Recipe):
        reverb: float = 0.0

    assert Later.standard().in_spec() == bench.Recipe.standard().in_spec()
    assert Later.standard(reverb=1).in_spec()["reverb"] == 1


HELPED = """
import bench
from helpers.sizes import HOP

class Features(bench.LogMel):
    def __call__(self, samples):
        from helpers import scaling

        return scaling.scale(super().__call__(samples))

class Helped(Tiny):
    name = "helped"

    def front_ends(self):
        return (Features(rate=8000, hop=HOP, window=256, bands=16, high=4000),)
"""


def test_a_plugins_helpers_are_part_of_it_and_prediction_keeps_its_features(tones, tmp_path):
    (helpers := tmp_path / "helpers").mkdir()
    (helpers / "sizes.py").write_text("from .deeper import HOP")
    (helpers / "deeper.py").write_text("HOP = 160")
    (helpers / "scaling.py").write_text("def scale(values): return values")
    (tmp_path / "mine.py").write_text(TINY.read_text() + HELPED)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}

    def command(*words, status=0):
        return cli(*words, "--plugin", "mine.py", cwd=tmp_path, env=environment, status=status)

    run = ["run", "--dataset", tones, "--models", "helped"]
    command(*run)
    predict = ["predict", "helped", tones / "low/low0_0.wav"]
    before = command(*predict).stdout
    (helpers / "deeper.py").write_text("HOP = 40")
    assert "to do" in command(*run, "--dry-run").stdout and command(*predict).stdout == before
    (helpers / "deeper.py").write_text("HOP = 160")
    assert "finished" in command(*run, "--dry-run").stdout
    (helpers / "scaling.py").write_text("def scale(values): return values / 10")
    assert "to do" in command(*run, "--dry-run").stdout
    assert "other features than this run was trained on" in command(*predict, status=2).stderr


FROM_HUB = """
class Tuned(Tiny):
    name = "tuned"

    def public_weights(self):
        return {"audioset": bench.Weights(source="some/one", files=("model.safetensors",))}
"""


def test_hub_weights_count_by_content_and_their_revision_is_recorded(tones, tmp_path):
    from bench.plugins.registry import Registry

    (tmp_path / "mine.py").write_text(TINY.read_text() + FROM_HUB)
    repository, model = tmp_path / "hub/models--some--one", Registry([TINY]).build("model", "tiny", {})
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}

    def run(*words, status=0):
        given = ["--dataset", tones, "--models", "tuned", "--plugin", "mine.py", "--epochs", 1]
        return cli("run", *given, *words, cwd=tmp_path, env=environment, status=status).stdout

    def release(revision, tensors):
        for folder in ("refs", f"snapshots/{revision}"):
            (repository / folder).mkdir(parents=True, exist_ok=True)
        (repository / "refs/main").write_text(revision)
        save_file(tensors, repository / "snapshots" / revision / "model.safetensors")

    run(status=1)
    release("a" * 40, first := model.encoder(9).state_dict())
    assert "failed" not in run()
    assert [record["spec"]["weights"]["revision"] for record in records(tmp_path).values()] == ["a" * 40]
    release("b" * 40, first)
    assert "finished" in run("--dry-run")
    release("c" * 40, model.encoder(9).state_dict())
    assert "to do" in run("--dry-run")


def test_a_reused_run_takes_todays_card_and_names(tones, tmp_path):
    run = {"dataset": tones, "models": "tiny", "plugin": TINY, "epochs": 1, "workspace": tmp_path}
    before = bench.run(**run)[0]["run_ids"]
    (tones / "tones.card.json").write_text('{"title": "Tones", "notes": ["The microphone hummed."]}')
    (tones / "low/empty.wav").touch()
    assert bench.run(**run, skip_bad_files=True)[0]["run_ids"] == before
    page = (tmp_path / "leaderboards/tones.md").read_text()
    assert "The microphone hummed." in page and "skipped: low/empty.wav" in page


def test_another_runs_weights_need_its_features(tones):
    (stored,) = (ROOT / "tests/stored/format1/runs/tones").iterdir()
    with pytest.raises(bench.InputError, match="trained on other features"):
        planned(tones, models="lstm", weights=stored / "weights.safetensors")


def test_a_new_run_joins_the_published_table(shared, tmp_path):
    shutil.copytree(ROOT / "leaderboards/esc10/records", tmp_path / "leaderboards/esc10/records")
    given = {"data_dir": shared / "data/esc10", "splits": "fold1", "workspace": tmp_path}
    rows = ranked(bench.run(dataset="esc10", models="tiny", plugin=TINY, epochs=1, **given))
    (table,) = {row["table"] for row in rows if row["model"] == "tiny"}
    published = ranked(bench.leaderboard("esc10", ROOT))
    assert sum(row["table"] == table for row in rows) == len(published) + 1
