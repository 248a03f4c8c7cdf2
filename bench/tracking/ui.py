"""MLflow's UI on a workspace's own store."""

import os
import socket
from contextlib import closing
from ipaddress import ip_address

import psutil

from bench.console import note
from bench.errors import InputError
from bench.records.record import RECORD_FILE, Record
from bench.records.workspace import Workspace
from bench.tracking.run_list import run_list_address
from bench.tracking.store import LocalStore
from bench.tracking.tracker import Tracker
from bench.tracking.view import MlflowView


def serve(workspace: Workspace, host: str, port: int) -> None:
    """Bring the store up to date, print where each data set's runs are, and serve until Ctrl-C."""
    if not workspace.run_folders():
        raise InputError(
            f"There are no runs in {workspace.runs.absolute()}. Name the workspace with --workspace."
        )
    names = _names(host, port)
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    local = LocalStore(workspace)
    local.prepare_database()
    with closing(Tracker(workspace)) as tracker:
        tracker.catch_up()
    view = MlflowView(local)
    note("MLflow is starting. Each address opens a data set's runs, the best first:")
    for record in _latest_of_each_kind(workspace):
        address = run_list_address(f"http://{names[0]}", view.experiment_id(record), record.spec.task)
        note(f"  {record.spec.dataset}: {address}")

    from mlflow.cli import server

    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"  # background workers that the UI does not need
    options = {
        "--backend-store-uri": local.uri,
        "--default-artifact-root": local.artifacts.as_uri(),
        "--host": host,
        "--port": str(port),
        "--workers": "1",
        "--uvicorn-opts": "--log-level warning",
        # By default MLflow lets a browser read runs from localhost alone. A container's port may be mapped.
        "--allowed-hosts": ",".join([*names, "localhost:*", "127.0.0.1:*"]),
        "--cors-allowed-origins": ",".join(f"http://{name}" for name in names),
    }
    # In this process: os.execv would split arguments at their spaces on Windows.
    server(["--no-serve-artifacts", *(word for pair in options.items() for word in pair)])


def _names(host: str, port: int) -> list[str]:
    """What a browser may call the server, the one to print first."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port} ({error.strerror}). Choose another --port or --host."
        ) from None
    hosts, listening = [host], ip_address(address[0])
    if not listening.is_loopback:
        note("MLflow has no password: anyone who can reach this port can read and change the runs.")
    if listening.is_unspecified:
        own = [a.address for found in psutil.net_if_addrs().values() for a in found if a.family == family]
        hosts = ["localhost", socket.gethostname().lower(), *own]
    return [f"[{name}]:{port}" if ":" in name else f"{name}:{port}" for name in hosts]


def _latest_of_each_kind(workspace: Workspace) -> list[Record]:
    """A run of each data set and task, the most recent first."""
    folders = sorted(workspace.run_folders(), key=lambda folder: -(folder / RECORD_FILE).stat().st_mtime)
    latest: dict[tuple[str, str], Record] = {}
    for record in (run.record for folder in folders if (run := workspace.read_run(folder))):
        latest.setdefault((record.spec.dataset, record.spec.task), record)
    return list(latest.values())
