"""Starts two Ray nodes, runs `bench` on them, and kills one mid-run. For a network namespace alone."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ray.cluster_utils import Cluster
from support import BENCH, records

root, *arguments = sys.argv[1:]
assert not subprocess.check_output(["ip", "route"]), "this namespace must have no route out"

with tempfile.TemporaryDirectory(prefix="ray") as short_path:
    small = {"object_store_memory": 100 * 2**20}
    quick_to_notice = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    os.environ["RAY_TMPDIR"] = short_path
    Path(short_path, "ray").mkdir()
    cluster = Cluster()
    nodes = []
    for number in range(2):
        os.environ["BENCH_CACHE"] = f"{root}/cache{number}"
        head = {} if number else {"include_dashboard": False, "_system_config": quick_to_notice}
        nodes.append(cluster.add_node(num_cpus=1, **small, **head))
    os.environ["BENCH_CACHE"] = f"{root}/driver-cache"
    command = subprocess.Popen([*BENCH, *arguments, "--ray", cluster.address], cwd=root)

    def both_are_training():
        return (
            sum(
                record["status"] == "running" and bool(record["curves"])
                for record in records(Path(root)).values()
            )
            == 2
        )

    while command.poll() is None and not both_are_training():
        time.sleep(0.02)
    cluster.remove_node(nodes[1], allow_graceful=False)
    status = command.wait()
    cluster.shutdown()
sys.exit(status)
