import resource
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import FAULTY, TINY, cli, clip_set, event_set, ranked

import bench
from bench.runs.settings import Settings


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    return clip_set(tmp_path_factory.mktemp("data") / "tones")


def ids(*experiment, **settings):
    return [run["run"] for run in bench.run(*experiment, dry_run=True, **settings)]


def test_all_is_seven_models_with_their_best_weights(tones):
    def weights(**settings):
        return {run["model"]: run["weights"] for run in bench.run(dataset=tones, dry_run=True, **settings)}

    scratch = dict.fromkeys(["crnn", "dainet", "lstm"], "none")
    audioset = dict.fromkeys(["ast", "panns", "panns-attention"], "audioset")
    assert weights() == scratch | audioset | {"mobilenetv2": "imagenet"}
    assert {name for name, kind in weights(weights="imagenet").items() if kind != "none"} == {
        "ast",
        "mobilenetv2",
    }
    assert weights(models="timm/resnet18,cnn14") == {"timm/resnet18": "imagenet", "cnn14": "audioset"}


def test_a_file_flags_and_the_printed_command_give_one_grid(tones, tmp_path):
    experiment = tones.parent / "experiment.toml"
    experiment.write_text(
        '\ufeffdataset = "./tones"\r\nModels = ["crnn", "lstm"]\nsplits = "8:2, 7:3"\nlr = [1e-3, 1e-4]\n'
        "seeds = [0, 1]\nbatch-size = 4\n[set.crnn]\nfilters = 8\n"
    )
    grid = ids(experiment)
    assert len(set(grid)) == 16
    flags = (
        "--models crnn,lstm --splits 8:2,7:3 --lr 1e-3,1e-4 --seeds 0,1 --batch-size 4 --set crnn.filters=8"
    )
    printed = cli("run", "--dataset", tones, *shlex.split(flags), "--dry-run", cwd=tmp_path).stdout
    assert [line.split()[0] for line in printed.splitlines()[2:]] == grid
    assert not list(tmp_path.iterdir())
    assert set(ids(experiment, models="lstm", seeds=1)) < set(grid)


def test_whatever_can_change_a_result_changes_the_run(tmp_path):
    tones, plugin = clip_set(tmp_path / "tones"), tmp_path / "tiny.py"
    plugin.write_text(TINY.read_text())
    base = {"dataset": tones, "models": "tiny", "plugin": plugin}
    (tmp_path / "w.pt").write_bytes(b"one")
    changes = [
        {},
        {"epochs": 1},
        {"lr": 1},
        {"seeds": 1},
        {"split_seed": 1},
        {"splits": "7:3"},
        {"set": "tiny.width=4"},
        {"group_regex": ".*_"},
        {"weights": tmp_path / "w.pt"},
    ]
    seen = [ids(**base, **change)[0] for change in changes]
    assert ids(**base, device="cpu", jobs=2, workspace=tmp_path, set={"tiny.width": 16}) == seen[:1]
    (tmp_path / "w.pt").write_bytes(b"two")
    seen += ids(**base, **changes[-1])
    plugin.write_text(TINY.read_text() + "\n# edited\n")
    seen += ids(**base)
    audio = tones / "low/low0_0.wav"
    audio.write_bytes(audio.read_bytes()[:-2] + b"\x01\x02")
    seen += ids(**base)
    assert len(set(seen)) == len(seen)
    (tmp_path / "moved").mkdir()
    assert ids(**base | {"dataset": tones.rename(tmp_path / "moved/tones")}) == seen[-1:]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": "mobilenet"}, "Did you mean 'mobilenetv2'"),
        ({"models": "timm/resnet1"}, "Unknown timm model"),
        ({"models": "timm"}, "timm/ARCHITECTURE"),
        ({"labels": "segmnted"}, "Did you mean 'segmented'"),
        ({"labels": "weak"}, "timed events"),
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"set": "crnn.filter=3"}, "Did you mean 'filters'"),
        ({"set": "crn.filters=3"}, "Did you mean 'crnn'"),
        ({"set": "filters=3"}, "MODEL.KEY=VALUE"),
        ({"set": "ast.size=huge"}, "base, small, tiny"),
        ({"set": "crnn.select_by=mAP"}, "Did you mean 'map'"),
        ({"weights": "imagnet"}, "Did you mean 'imagenet'"),
        ({"weights": "gone.pth"}, "no weights at"),
        ({"dataset": "esc-10"}, "Did you mean 'esc10'"),
        ({"dataset": ""}, "at least 1 character"),
        ({"dataset": "gone.csv"}, "no folder or label table"),
        ({"dataset": "my-clips/"}, "no folder or label table"),
        ({"splits": "offical"}, "Did you mean 'official'"),
        ({"splits": "10:0"}, "above 0"),
        ({"splits": "fold9"}, "fold5"),
        ({"protocol": "papr"}, "Did you mean 'paper'"),
        ({"protocol": "paper"}, "no paper"),
        ({"rank_by": "acuracy"}, "Did you mean 'accuracy'"),
        ({"lr": "fast"}, "lr"),
        ({"lr": "nan"}, "finite"),
        ({"epochs": 0}, "epochs"),
        ({"group_regex": "("}, "regular expression"),
        ({"seeds": range(10**12)}, "limit is 10,000"),
    ],
)
def test_bad_settings_name_their_cause(tones, settings, message):
    with pytest.raises(bench.InputError, match=message):
        ids(**{"dataset": tones} | settings)


def test_set_reaches_all_models_and_a_family_and_wins_over_flags(tones):
    (run,) = bench.run(
        dataset=tones,
        models="timm/resnet18",
        lr="1,2",
        epochs=9,
        set=["all.lr=0.5", "timm.epochs=3"],
        dry_run=True,
    )
    assert (run["lr"], run["budget"]) == (0.5, "3 epochs")


def test_an_evaluation_table_may_reuse_names_and_replace_an_official_test(tmp_path):
    cheap, strong = event_set(tmp_path / "a", 12), event_set(tmp_path / "b", 6, seconds=2)
    printed = cli("data", "split", cheap, "--eval-table", strong).stdout
    assert (printed.count(",train\n"), printed.count("\neval/")) == (12, 6)
    cheap.rename(cheap.with_name("synthetic.tsv"))
    for path in strong.parent.iterdir():
        path.rename(cheap.with_name(f"x{path.name}"))
    table = cheap.with_name("xevents.tsv")
    table.write_text(table.read_text().replace("events", "xevents"))
    printed = cli("data", "split", "desed", "--data-dir", cheap.parent, "--eval-table", table).stdout
    assert (printed.count(",train\n"), printed.count("\nxevents")) == (12, 6)


def test_weak_labels_need_a_table_to_test_on(tmp_path):
    strong = event_set(tmp_path, 10)
    (tmp_path / "weak.tsv").write_text(
        "filename\tevent_labels\nevents0.wav\tlow,high\nevents1.wav\thigh\nevents2.wav\tlow\nevents3.wav\thigh\n"
    )
    with pytest.raises(bench.InputError, match="--eval-table"):
        ids(dataset=tmp_path / "weak.tsv", splits="5:5", task="events")
    with pytest.raises(bench.InputError, match="needs training clips of its own"):
        ids(dataset=tmp_path / "weak.tsv", eval_table=strong)


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_input_past_a_limit_is_refused_under_a_memory_cap(tones, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))

    with (tmp_path / "huge.csv").open("wb") as table:
        table.truncate(5 * 2**30)
    assert "limit" in cli("run", "--dataset", tmp_path / "huge.csv", status=2, preexec_fn=cap).stderr
    many = ",".join(map(str, range(1, 2000)))
    assert (
        "limit"
        in cli("run", "--dataset", tones, "--seeds", many, "--lr", many, status=2, preexec_fn=cap).stderr
    )


def test_light_commands_import_no_torch(tmp_path):
    table = event_set(tmp_path, 4)
    for arguments in (["--help"], ["list"], ["score", table, table], ["leaderboard", "--dataset", "ags"]):
        command = [sys.executable, "-X", "importtime", "-m", "bench", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
        assert not {"torch", "mlflow"} & {
            line.rpartition("|")[2].strip() for line in done.stderr.splitlines()
        }


def test_a_forecast_times_each_run_and_trains_none(tones, tmp_path):
    given = {"dataset": tones, "plugin": [TINY], "models": "tiny", "epochs": 2000, "splits": "8:2,5:5"}
    large, small = bench.run(**given, forecast=True, workspace=tmp_path / "workspace")
    assert large["seconds"] > small["seconds"] > 0 and large["state"] == "to do"
    assert not (tmp_path / "workspace").exists()


def test_a_forecast_names_a_run_that_would_fail(tones, tmp_path):
    broken = ["--plugin", FAULTY, "--models", "faulty/raises"]
    done = cli("run", "--dataset", tones, *broken, "--forecast", cwd=tmp_path, status=1)
    assert "a bug of its own" in done.stdout and "1 of the runs would fail" in done.stderr


def test_paths_in_an_experiment_file_are_printed_short(tones, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tones, "data/tones")
    Path("boards/tones").mkdir(parents=True)
    Path("boards/tones/all.toml").write_text('dataset = "../../data/tones"')
    assert Settings.gather(Path("boards/tones/all.toml"), {}).command().endswith("--dataset data/tones")


@pytest.mark.parametrize(
    "overrides",
    [
        ["crnn.batch_size=4", "crnn.batch_size=8"],
        ["crnn.batch_size=4", "crnn.batch-size=8"],
        {"crnn.batch_size": 4, "crnn": {"batch_size": 8}},
    ],
)
def test_conflicting_values_of_one_set_key_are_rejected(overrides):
    with pytest.raises(bench.InputError, match=r"--set crnn\.batch_size is given twice, as 4 and 8"):
        Settings.gather(None, {"dataset": "esc10", "set": overrides})


def test_set_accepts_an_equal_value_twice_and_overrides_the_experiment_file(tmp_path):
    (tmp_path / "experiment.toml").write_text('dataset = "esc10"\n[set.crnn]\nfilters = 4\n')
    settings = Settings.gather(tmp_path / "experiment.toml", {"set": ["crnn.filters=8"] * 2})
    assert settings.set == {"crnn": {"filters": "8"}}


def test_run_directory_as_weights_means_its_weights_file(tones, tmp_path):
    options = {"dataset": tones, "models": "tiny", "plugin": TINY, "epochs": 1, "workspace": tmp_path}
    (source_id,) = ranked(bench.run(**options))[0]["run_ids"]
    run_directory = tmp_path / "runs/tones" / source_id
    (run_id,) = ids(**options, weights=run_directory / "weights.safetensors")
    assert [run_id] in [row["run_ids"] for row in ranked(bench.run(**options, weights=run_directory))]
    bench.fit(run_id, workspace=tmp_path)
    with pytest.raises(bench.InputError, match="built from its checkpoint's configuration"):
        ids(dataset=tones, models="hf/some/model", weights=run_directory)
    (run_directory / "weights.safetensors").unlink()
    with pytest.raises(bench.InputError, match=r"has no weights\.safetensors"):
        ids(**options, weights=run_directory)
    with pytest.raises(bench.InputError, match="has no weights file"):
        ids(**options, weights=tones)
