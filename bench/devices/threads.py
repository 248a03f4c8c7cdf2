"""Small pieces of torch's work side by side, which uses cores better than splitting each piece does."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import torch

from bench.cores import MOST_THREADS, usable_cores


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def in_threads[T, R](work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """The results in order. Few are ever ready ahead of the one that is asked for."""
    # torch counts the machine's cores, and threads past a container's quota only stall each other.
    threads = min(torch.get_num_threads(), usable_cores(), MOST_THREADS)
    if threads == 1 or len(items) < 2 * threads:
        yield from map(work, items)
        return
    with using_threads(1), ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[R]] = deque()
        for item in items:
            ahead.append(pool.submit(work, item))
            if len(ahead) > 2 * threads:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)
