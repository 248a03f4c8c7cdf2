import os
from pathlib import Path

import pytest
from hypothesis import settings

from bench.tracking.store import prepare_environment

# Test processes run side by side, and threads that outnumber the cores spin.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["BENCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    prepare_environment()
    os.environ.pop("MLFLOW_TRACKING_URI", None)


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and reference figures beside the checkout, where there is one."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("no shared data beside the checkout")
    return folder


@pytest.fixture(autouse=True)
def _change_directory(tmp_path_factory, monkeypatch):
    """The default workspace is the working directory, which must not be the checkout."""
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))
