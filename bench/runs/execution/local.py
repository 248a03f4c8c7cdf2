"""Worker processes on this machine."""

import pickle
import signal
from base64 import b64decode, b64encode
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from bench.cores import usable_cores
from bench.errors import RunError
from bench.runs.execution.process import start_worker
from bench.runs.job import Job, Message, Pool, Stopped


class Worker:
    """A process that runs one job after another. It starts at once, and again after a failure."""

    def __init__(self, device: str, cores: int) -> None:
        self.device, self.threads, self._cores, self._closed = device, cores, cores, False
        self._process = start_worker(cores)

    def run(self, job: Job, folder: Path) -> Generator[Message, None, None]:
        return self._request((job, folder, self.device, self.threads), lambda: None)

    def ask(
        self, function: Callable[..., Any], arguments: Sequence[Any], meanwhile: Callable[[], None]
    ) -> Any:
        *_, last = self._request((function, arguments), meanwhile)
        if last.error:
            raise RunError(last.error)
        answer, error = pickle.loads(b64decode(last.answer))
        if error:
            raise error
        return answer

    def _request(self, request: object, meanwhile: Callable[[], None]) -> Generator[Message, None, None]:
        if self._process.poll() is not None and not self._closed:
            self._process = start_worker(self._cores)
        process = self._process
        assert process.stdin and process.stdout
        ended = False
        try:
            with suppress(BrokenPipeError):
                process.stdin.write(b64encode(pickle.dumps(request)) + b"\n")
                process.stdin.flush()
            meanwhile()
            for line in process.stdout:
                if not line.endswith(b"\n"):
                    break
                message = Message.model_validate_json(line)
                # A fault on a GPU can leave its context unusable, so the process is not kept.
                ended = message.is_last and not (message.error and self.device != "cpu")
                yield message
                if message.is_last:
                    return
            status = process.wait()
            if self._closed or status == -signal.SIGINT:
                raise Stopped
            hint = " The system does that when it runs out of memory: try a smaller --batch-size."
            how = (
                f"was killed by signal {-status}.{hint * (status == -9)}"
                if status < 0
                else f"exited with status {status}."
            )
            yield Message(error=f"The worker process {how}", died=True)
        finally:
            if not ended:
                self._stop()

    def _stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self._closed = True
        self._stop()


class LocalPool(Pool):
    """Workers, dealt over the devices in turn. They start as they are needed."""

    def __init__(self) -> None:
        self._workers: list[Worker] = []
        self._idle: SimpleQueue[Worker] = SimpleQueue()

    def start(self) -> None:
        self._workers.append(Worker("cpu", usable_cores()))

    def ask(
        self, function: Callable[..., Any], arguments: Sequence[Any], meanwhile: Callable[[], None]
    ) -> Any:
        """Call a function in the first worker, while no run is under way."""
        return self._workers[0].ask(function, arguments, meanwhile)

    def share(self, devices: list[str], jobs: int, runs: int) -> None:
        """Get ready for `jobs` runs at once, or for all `runs` if they are fewer."""
        self.slots = min(jobs, runs)
        self.per_gpu, self._idle = -(-self.slots // len(devices)), SimpleQueue()
        while len(self._workers) < self.slots:
            self.start()
        for slot, worker in enumerate(self._workers[: self.slots]):
            worker.device, worker.threads = devices[slot % len(devices)], max(1, usable_cores() // jobs)
            self._idle.put(worker)

    def run(self, job: Job, folder: Path) -> Generator[Message, None, None]:
        worker = self._idle.get()
        try:
            yield from worker.run(replace(job, cores=usable_cores()), folder)
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
