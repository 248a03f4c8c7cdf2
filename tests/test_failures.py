import os
import shlex
import subprocess

import pytest
from support import BENCH, FAULTY, TINY, can_unshare, cli, clip_set, mlflow_runs, records

import bench


def test_a_failing_run_takes_no_other_with_it(tmp_path):
    tones = clip_set(tmp_path / "tones")
    (tmp_path / "broken.py").write_text("import no_such_package\n")
    causes = {
        "faulty/nan": "NaN",
        "faulty/raises": "ValueError: a bug of its own",
        "faulty/memory": "Out of memory",
        "faulty/killed": "killed by signal 9",
        "broken": "no_such_package",
        "mobilenetv2": "--set mobilenetv2.weights=PATH",
    }
    no_hub = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")}
    plugins = ["--plugin", FAULTY, "--plugin", TINY, "--plugin", tmp_path / "broken.py"]
    done = cli(
        "run",
        "--dataset",
        tones,
        "--models",
        ",".join([*causes, "tiny"]),
        *plugins,
        status=1,
        cwd=tmp_path,
        env=no_hub,
    )
    found = {record["spec"]["model"]["name"]: record for record in records(tmp_path).values()}
    assert found.pop("tiny")["status"] == "finished"
    for name, cause in causes.items():
        assert found[name]["status"] == "failed" and cause in found[name]["error"] and cause in done.stderr
    assert "a bug of its own" in (tmp_path / "leaderboards/tones.md").read_text()
    assert "what a plugin prints" not in done.stdout
    assert sorted(run.info.status for run in mlflow_runs(tmp_path, "tones")[1]) == ["FAILED"] * 6 + [
        "FINISHED"
    ]

    with pytest.raises(bench.RunsFailed, match="no_such_package") as failure:
        bench.run(dataset=tones, models="tiny", plugin=[TINY, tmp_path / "broken.py"], workspace=tmp_path)
    assert [row["model"] for row in failure.value.rows if row["rank"]] == ["tiny"]


def test_two_commands_share_a_workspace_and_a_cache(tmp_path):
    tones = clip_set(tmp_path / "tones")
    command = [*BENCH, "run", "--dataset", tones, "--models", "tiny", "--plugin", TINY, "--seeds", "0,1,2,3"]
    environment = os.environ | {"BENCH_CACHE": str(tmp_path / "cache")}
    pipe = subprocess.PIPE
    both = [
        subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=pipe, stderr=pipe, text=True)
        for _ in "ab"
    ]
    logs = "".join(process.communicate()[1] for process in both)
    assert [process.returncode for process in both] == [0, 0], logs
    assert all(logs.count(f"({run})") == 1 for run in records(tmp_path))
    assert [run.info.status for run in mlflow_runs(tmp_path, "tones")[1]] == ["FINISHED"] * 4
    assert bench.leaderboard(workspace=tmp_path)[0]["runs"] == 4


@pytest.mark.skipif(not can_unshare("--mount"), reason="needs a mount namespace")
def test_a_full_disk_fails_plainly_and_loses_nothing(tmp_path):
    tones, disk = clip_set(tmp_path / "tones"), tmp_path / "disk"
    disk.mkdir()
    run = shlex.join(
        map(
            str,
            [
                *BENCH,
                "run",
                "--dataset",
                tones,
                "--models",
                "tiny",
                "--plugin",
                TINY,
                "--set",
                "tiny.width=2000",
                "--epochs",
                2,
                "--workspace",
                disk,
            ],
        )
    )
    script = f"""
        mount -t tmpfs -o size=200k none disk
        {run} 2> full.log; echo $? > full.status
        mount -o remount,size=50m disk
        {run} && cp -r disk after
    """
    subprocess.run(["unshare", "--map-root-user", "--mount", "sh", "-c", script], cwd=tmp_path, check=True)
    log = (tmp_path / "full.log").read_text()
    assert (tmp_path / "full.status").read_text() == "1\n"
    assert "No space left" in log and "Traceback" not in log
    assert [record["status"] for record in records(tmp_path / "after").values()] == ["finished"]
    assert [run.info.status for run in mlflow_runs(tmp_path / "after", "tones")[1]] == ["FINISHED"]
    assert not list((tmp_path / "after").rglob(".partial-*"))
