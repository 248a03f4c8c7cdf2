"""A worker process: jobs come in as lines on standard input, and messages go out on standard output.

Runs have a process of their own so that one which is killed for memory takes no other with it, and so
that their seeds, threads and allocator settings never touch the caller's.
"""

import gc
import os
import pickle
import signal
import threading
import time
import traceback
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import BinaryIO

REPORT_SECONDS = 0.25


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver decides what Ctrl-C means
    pipe = os.fdopen(os.dup(1), "w", encoding="utf-8", buffering=1)
    os.dup2(2, 1)  # what a plugin prints must not pass for a message
    # On Windows, loading numpy or scipy looks at standard input, and would wait behind a read of that pipe.
    jobs = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    lines: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(jobs, lines), daemon=True).start()

    gc.disable()  # imports make millions of objects that live for ever
    try:
        import torch

        import bench.runs.stages  # noqa: F401
    except (ImportError, OSError, MemoryError):
        lines.get()  # a command that refuses its input never needs this worker, and shows no traceback
        raise
    from bench.devices.choice import available_devices
    from bench.runs.job import Message
    from bench.runs.pipeline import execute

    gc.freeze()
    gc.set_threshold(200_000)  # so do a model's own imports
    gc.enable()
    reported = 0.0

    def send(message: Message) -> None:
        nonlocal reported
        if message.is_last or message.curves or time.monotonic() > reported + REPORT_SECONDS:
            with suppress(BrokenPipeError):
                print(message.model_dump_json(exclude_defaults=True), file=pipe)
            reported = time.monotonic()

    while True:
        request = pickle.loads(b64decode(lines.get()))
        if callable(request[0]):
            send(Message(answer=_answer(*request)))
            continue
        job, folder, device, threads = request
        try:
            torch.set_num_threads(threads)
            send(execute(job, folder, available_devices(device)[0], send))
        except (Exception, SystemExit) as error:
            send(Message(error=_explain(error, folder if job.timing is None else None)))
        gc.collect()


def _answer(function: Callable[..., object], arguments: Sequence[object]) -> str:
    try:
        found = pickle.dumps((function(*arguments), None))
    except Exception as error:
        found = pickle.dumps((None, error))
    return b64encode(found).decode()


def _listen(jobs: BinaryIO, lines: SimpleQueue[bytes]) -> None:
    for line in jobs:
        lines.put(line)
    os._exit(0)  # the driver has gone, however it died: no orphan may go on writing


def _explain(error: BaseException, folder: Path | None) -> str:
    from bench.errors import InputError, RunError

    if isinstance(error, InputError | RunError):
        return str(error)
    if folder:
        with suppress(OSError):
            (folder / "traceback.txt").write_text(traceback.format_exc(), encoding="utf-8")
    cause = f"{type(error).__name__}: {str(error)[:400]}"
    if isinstance(error, MemoryError) or "out of memory" in cause or "allocate memory" in cause:
        return f"Out of memory. Try a smaller --batch-size or crop_seconds. ({cause})"
    return cause


if __name__ == "__main__":
    main()
