"""Workers on a Ray cluster: a task a run, whose messages and files stream back to the driver."""

import logging
import os
import tempfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.console import note
from bench.errors import InputError
from bench.files import atomic, cache_folder
from bench.plugins.bundle import PluginBundle
from bench.runs.execution.local import Worker
from bench.runs.execution.node_cache import DriverCache, pieces
from bench.runs.job import CHECKPOINT_FILE, Job, Message, Pool, Stopped

ATTEMPTS = 4


class RayPool(Pool):
    """`jobs` runs share each GPU, or each node where the cluster has no GPU."""

    def __init__(self, address: str, device: str, jobs: int | None, runs: int) -> None:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        try:
            import ray
        except ImportError:
            raise InputError("--ray needs Ray: install soundbench with its `ray` extra.") from None
        try:
            ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise InputError(f"Could not join the Ray cluster at {address}: {error}") from None
        self._ray, self._closed = ray, False
        self._cache = DriverCache(ray.get_runtime_context().get_node_id(), cache_folder())
        self._tasks: set[Any] = set()
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        gpus = [node for node in nodes if node.get("GPU") and device != "cpu"]
        if not nodes or (device.startswith("cuda") and not gpus):
            self.close()
            raise InputError(
                f"The Ray cluster at {address} has no {'GPU' if nodes else 'node that takes tasks'}."
            )
        jobs = jobs or 1
        cores = min(node["CPU"] / (node["GPU"] if gpus else 1) for node in gpus or nodes) / jobs
        self._threads, self._device = max(1, int(cores)), device.partition(":")[0] if gpus else "cpu"
        # Ray counts in ten-thousandths, and a share that rounds up would not fit `jobs` times.
        self._needs = {
            "num_cpus": min(self._threads, 10_000 * cores // 1 / 10_000),
            "num_gpus": bool(gpus) * (10_000 // jobs) / 10_000,
        }
        room = (
            node["GPU"] * jobs if gpus else node["CPU"] // self._needs["num_cpus"] for node in gpus or nodes
        )
        self.slots, self.per_gpu = min(runs, int(sum(room))), min(runs, jobs)

    def run(self, job: Job, folder: Path) -> Generator[Message, None, None]:
        for attempt in range(1, ATTEMPTS + 1):
            try:
                for message in self._attempt(job, folder):
                    if message.died:
                        raise self._ray.exceptions.RayError(message.error)
                    yield message
                return
            except self._ray.exceptions.RayError as error:
                if self._closed:
                    raise Stopped from None
                cause = str(error).strip().splitlines()[-1]
                if attempt < ATTEMPTS:
                    note(f"{job.spec.title()} lost its worker, and starts again: {cause}")
        yield Message(error=f"Its worker was lost {ATTEMPTS} times. Last: {cause}")

    def _attempt(self, job: Job, folder: Path) -> Iterator[Message]:
        plugins = [PluginBundle.read(path) for path in job.plugins]
        remote = self._ray.remote(max_retries=0, **self._needs)(_task)
        task: Any = remote.remote(job, plugins, self._cache, self._device, self._threads)
        self._tasks.add(task)
        try:
            with ExitStack() as incoming:
                files: dict[str, Any] = {}
                for reference in task:
                    name, content = self._ray.get(reference)
                    if name:
                        if name not in files:
                            files[name] = incoming.enter_context(
                                incoming.enter_context(atomic(folder / Path(name).name)).open("wb")
                            )
                        files[name].write(content)
                        continue
                    message = Message.model_validate_json(content)
                    if message.is_last:
                        incoming.close()
                    yield message
        finally:
            self._tasks.discard(task)

    def close(self) -> None:
        self._closed = True
        for task in list(self._tasks):
            self._ray.cancel(task, force=True)

    def leave(self) -> None:
        self._ray.shutdown()


def _task(
    job: Job, plugins: list[PluginBundle], cache: DriverCache, device: str, threads: int
) -> Iterator[tuple[str, bytes]]:
    """On a node. Yields ("", message) and (file name, piece), with every file before the last message."""
    with (
        tempfile.TemporaryDirectory(prefix="soundbench-") as scratch,
        closing(Worker(device, threads)) as worker,
    ):
        folder = Path(scratch, "run")
        folder.mkdir()
        files = tuple(plugin.write(Path(scratch, f"plugin{index}")) for index, plugin in enumerate(plugins))
        job = replace(job, plugins=files, corpus=cache.copy_here(job.corpus))
        for message in worker.run(job, folder):
            results = sorted(folder.glob("[!.]*")) if message.is_last else []
            for path, piece in pieces(path for path in results if path.name != CHECKPOINT_FILE):
                yield path.name, piece
            yield "", message.model_dump_json().encode()
