import importlib.util
import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT, TINY, can_unshare, cli, clip_set, mlflow_runs, records

ISOLATED = ["--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
NAMED_SET = """
import os, shutil, bench

def fetch(folder):
    with open(os.environ["HOST_FOLDER"] + ".asked", "a") as log:
        log.write("x")
    shutil.copytree(os.environ["HOST_FOLDER"], folder, dirs_exist_ok=True)

TONES = bench.Dataset("tones", bench.Card(title="Tones"), bench.Source(bench.read_labelled, fetch))
"""


@pytest.mark.skipif(
    not (importlib.util.find_spec("ray") and shutil.which("ip") and can_unshare(*ISOLATED)),
    reason="needs Ray, iproute2 and namespaces",
)
def test_a_cluster_gives_local_scores_though_a_node_dies(tmp_path):
    clip_set(tmp_path / "host", noise=0.5)
    (tmp_path / "tones.py").write_text(NAMED_SET)
    run = [
        "run",
        "--dataset",
        "tones",
        "--models",
        "tiny",
        "--plugin",
        str(TINY),
        "--plugin",
        "tones.py",
        "--seeds",
        "0,1,2",
        "--device",
        "cpu",
        "--epochs",
        "200",
        "--set",
        "tiny.patience=none",
    ]
    environment = os.environ | {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this makes Ray take loopback as its address
        "RAY_AUTH_TOKEN": "a" * 32,
        "OMP_NUM_THREADS": "1",
        "HOST_FOLDER": str(tmp_path / "host"),
    }
    inside = [
        "sh",
        "-c",
        'ip link set lo up && "$@"',
        "sh",
        sys.executable,
        ROOT / "tests/two_nodes.py",
        tmp_path,
        *run,
    ]
    done = subprocess.run(
        ["unshare", "--map-root-user", *ISOLATED, *inside],
        env=environment,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    assert "lost its worker" in done.stderr
    assert (tmp_path / "host.asked").read_text() == "x"

    cli(*run, "--workspace", "local", cwd=tmp_path, env=environment)
    local = records(tmp_path / "local")
    assert records(tmp_path).keys() == local.keys()
    for name, record in records(tmp_path).items():
        assert (record["curves"], record["outcome"]["metrics"]) == (
            local[name]["curves"],
            local[name]["outcome"]["metrics"],
        )
        weights = f"runs/tones/{name}/weights.safetensors"
        assert (tmp_path / weights).read_bytes() == (tmp_path / "local" / weights).read_bytes()
    assert [run.info.status for run in mlflow_runs(tmp_path, "tones")[1]] == ["FINISHED"] * 3
    assert [
        len(list(tmp_path.glob(f"{cache}/features/*/"))) for cache in ("cache0", "cache1", "driver-cache")
    ] == [1, 1, 0]
