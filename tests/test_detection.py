import json

import numpy as np
import pandas as pd
import pytest
from stand_ins import desed_stand_in
from support import TINY, cli, event_set, ranked, records, write_sound

import bench

REGIMES = {"strong", "weak", "point", "point-masked", "segmented"}
SMALL = {
    "all": {
        "crop_seconds": 2,
        "gain_db": 0,
        "band_mask": 0,
        "batch_size": 3,
        "epochs": 5,
        "precision": "fp32",
    },
    # With half these epochs, MobileNetV2 and PANNs are still learning, and pass or fail with the seed.
    "mobilenetv2": {"bands": 32, "epochs": 20},
    "ast": {"layers": 1},
    "lstm": {"hidden": 16, "lr": 0.02},
    "crnn": {"filters": 8, "lr": 0.02},
    **{name: {"channels": 2, "lr": 0.02, "epochs": 12} for name in ("panns", "panns-attention")},
    "dainet": {"channels": 2, "lr": 0.02},
}


def assert_located(workspace, rows):
    """Naming the right class for the whole clip would give an overlap of a sixth."""
    write_sound(workspace / "scene.wav", 6, [(3.5, 4.5, "high")], np.random.default_rng(3))
    for row in ranked(rows):
        found = bench.load(row["run_ids"][0], workspace, plugin=TINY).predict(workspace / "scene.wav")
        inside = (found["offset"].clip(3.5, 4.5) - found["onset"].clip(3.5, 4.5)) * (
            found["event_label"] == "high"
        )
        overlap = inside.sum() / (1 + (found["offset"] - found["onset"]).sum() - inside.sum())
        assert overlap > 0.5, (row["model"], row["labels"], found)


def test_every_model_returns_a_burst_at_its_time(tmp_path):
    table = event_set(tmp_path / "data", labels=["mid"])
    rows = bench.run(dataset=table, weights="none", quick=True, set=SMALL, groups="none", workspace=tmp_path)
    assert len(ranked(rows)) == 7
    # Many windows long, so that a wrong stride or a slip in the stitching would add up.
    onsets = np.arange(1.3, 40, 3.17)
    write_sound(
        tmp_path / "long.wav", 42, [(onset, onset + 1, "mid") for onset in onsets], np.random.default_rng(5)
    )
    for row in ranked(rows):
        found = bench.load(row["model"], tmp_path).predict(tmp_path / "long.wav")
        found = found[found["offset"] - found["onset"] > 0.4]
        assert len(found) == len(onsets), row["model"]
        errors = (found["onset"] + found["offset"]).to_numpy() / 2 - (onsets + 0.5)
        # PANNs decides once in 320 ms, and may learn to lean by up to half of that.
        lean = 0.16 if row["model"].startswith("panns") else 0.08
        assert abs(errors.mean()) < lean and np.abs(errors).max() < 0.25, (row["model"], errors)


@pytest.mark.xdist_group("regimes")
class TestRegimes:
    @pytest.fixture(scope="class")
    @staticmethod
    def done(tmp_path_factory):
        root = tmp_path_factory.mktemp("regimes")
        settings = {"models": "tiny,twin", "plugin": TINY, "labels": "all", "set": "twin.pooling=attention"}
        return root, bench.run(dataset=event_set(root / "data", 40), workspace=root, **settings)

    def test_every_regime_learns_and_is_on_the_board(self, done):
        root, rows = done
        assert {(row["model"], row["labels"]) for row in ranked(rows)} == {
            (m, r) for m in ("tiny", "twin") for r in REGIMES
        }
        assert_located(root, rows)
        strong = next(row for row in rows if row["labels"] == "strong")["metrics"]
        assert min(strong[name]["mean"] for name in ("event_f1_micro", "psds1", "psds2")) > 0.8
        page = (root / "leaderboards/events.md").read_text()
        assert "simulated" in page and "No groups were given" in page

    def test_predict_and_score_repeat_the_run(self, done, tmp_path):
        root, rows = done
        (run,) = next(row for row in rows if row["labels"] == "point")["run_ids"]
        saved = (root / "runs/events" / run / "detections.tsv").read_text()
        names = list(dict.fromkeys(line.split("\t")[0] for line in saved.splitlines()[1:]))
        predict = ["predict", run, "--workspace", root, "--plugin", TINY]
        printed = cli(*predict, *names, "--plot", tmp_path / "a.png", cwd=root / "data").stdout
        assert printed == saved and (tmp_path / "a.png").stat().st_size > 5000

        truth = pd.read_csv(root / "data/events.tsv", sep="\t")
        truth[truth["filename"].isin(names)].to_csv(tmp_path / "truth.tsv", sep="\t", index=False)
        (tmp_path / "found.tsv").write_text(printed)
        scored = json.loads(cli("score", tmp_path / "truth.tsv", tmp_path / "found.tsv", "--json").stdout)
        assert scored == pytest.approx(
            {name: records(root)[run]["outcome"]["metrics"][name] for name in scored}
        )

        name, onset, offset, label = next(line for line in saved.splitlines()[1:] if line[-1] != "\t").split(
            "\t"
        )
        labels = cli(*predict, root / "data" / name, "--format", "audacity").stdout
        assert labels.splitlines()[0] == f"{float(onset):.6f}\t{float(offset):.6f}\t{label}"


@pytest.mark.parametrize(
    ("kind", "regimes"), [("weak", {"weak"}), ("clicks", {"point", "point-masked", "segmented"})]
)
def test_cheap_labels_train_and_a_strong_table_tests(tmp_path, kind, regimes):
    events = pd.read_csv(event_set(tmp_path, 30, name="cheap"), sep="\t")
    if kind == "weak":
        cheap = events[["filename", "event_label"]].rename(columns={"event_label": "event_labels"})
    else:
        cheap = events[["filename", "event_label"]].assign(time=(events["onset"] + events["offset"]) / 2)
    cheap.to_csv(tmp_path / "cheap.tsv", sep="\t", index=False)
    strong = event_set(tmp_path, 12, seconds=7, name="strong")
    rows = bench.run(
        dataset=tmp_path / "cheap.tsv",
        eval_table=strong,
        labels="all",
        models="tiny",
        plugin=TINY,
        workspace=tmp_path,
    )
    assert {row["labels"] for row in ranked(rows)} == regimes
    assert_located(tmp_path, rows)
    for record in records(tmp_path).values():
        assert record["data"]["sizes"] == {"train": 30, "validation": 4, "test": 8}
        assert "simulated" not in " ".join(record["data"]["notes"])


def test_desed_under_both_protocols(shared, tmp_path):
    desed_stand_in(shared, tmp_path / "data", seconds=2, clips=60)
    common = {
        "dataset": "desed",
        "data_dir": tmp_path / "data",
        "epochs": 1,
        "workspace": tmp_path,
        "set": "crnn.filters=4",
    }
    bench.run(models="crnn", **common)
    rows = bench.run(protocol="paper", **common)
    ours = {(row["protocol"], row["split"], row["labels"]) for row in ranked(rows)}
    assert ours == {
        ("strict", "official", "strong"),
        *(("paper", "8:2", r) for r in ("strong", "point", "segmented")),
    }
    assert [row["rank"] for row in rows if row["published"]] == [None] * 3
    for record in records(tmp_path).values():
        outcome, notes = record["outcome"], " ".join(record["data"]["notes"])
        assert "past their clip's end" in notes
        if record["spec"]["protocol"] == "paper":
            assert (set(outcome["thresholds"]), set(outcome["median_cells"])) == ({0.5}, {1})
            assert outcome["validation"]["segment_f1_micro"] == outcome["metrics"]["segment_f1_micro"]
            assert "87%" in notes
