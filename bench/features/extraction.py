"""Audio files to features: one decoding for all front ends, in pieces of bounded size, on all cores."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from bench.console import with_bar
from bench.data.audio.decoding import open_audio
from bench.data.audio.files import Resampler, Samples
from bench.devices.threads import in_threads, using_threads
from bench.errors import RunError
from bench.features.cache import cached, completed
from bench.features.frames import Features
from bench.features.identity import cache_key
from bench.features.store import Store
from bench.files import file_digest, stamp
from bench.plugins.front_ends import FrontEnd

PIECE_SECONDS = 30


class _Framer:
    """Feeds a front end overlapping pieces, and keeps the frames that the whole signal would give."""

    def __init__(self, front_end: FrontEnd) -> None:
        self.front_end = front_end
        self.margin = -(-front_end.rate // front_end.hop)  # frames in a second
        self.samples: Samples = np.zeros(0, np.float32)
        self.done = 0  # leading frames of `samples` that were already given

    def feed(self, block: Samples, last: bool) -> Iterator[Tensor]:
        self.samples = np.concatenate([self.samples, block])
        hop, piece = self.front_end.hop, PIECE_SECONDS * self.margin
        while len(self.samples) >= (piece + self.margin) * hop:
            samples = torch.from_numpy(self.samples[: (piece + self.margin) * hop])
            yield self.front_end.compute_features(samples)[self.done : piece]
            self.samples, self.done = self.samples[(piece - self.margin) * hop :], self.margin
        if last:
            yield self.front_end.compute_features(torch.from_numpy(self.samples))[self.done :]


class Extraction:
    """Computes the features of some front ends into their stores: the cache's, or those under `scratch`."""

    def __init__(self, front_ends: Sequence[FrontEnd], scratch: Path | None = None) -> None:
        self._front_ends, self._distinct = front_ends, list(dict.fromkeys(front_ends))
        self._stores = [
            Store(scratch / str(number)) if scratch else cached(cache_key(end), repr(end))
            for number, end in enumerate(self._distinct)
        ]

    def features(self, paths: Sequence[Path], names: Sequence[str], progress: bool = False) -> list[Features]:
        """Those of each front end. `names` are the digests that the files had when they were checked."""

        def compute(lacking: dict[int, list[int]]) -> None:
            done = in_threads(lambda at: self._decode(paths[at], names[at], lacking[at]), list(lacking))
            for _ in with_bar(done, "Computing features", len(lacking), progress):
                pass

        kept = dict(zip(self._distinct, completed(self._stores, names, compute), strict=True))
        return [Features(end, [clip.rows for clip in kept[end]]) for end in self._front_ends]

    @contextmanager
    def listening(self) -> Iterator[Callable[[str, int], "_Listener"]]:
        """Lets the check of the files compute their features too, so that they are decoded once."""
        with using_threads(1), ExitStack() as flushes:
            for store in self._stores:
                flushes.callback(_flush_if_possible, store)
            yield lambda name, rate: _Listener(self._adding(name, rate, self._unheard(name)))

    @cached_property
    def _held(self) -> list[set[str]]:
        return [store.names() for store in self._stores]

    def _unheard(self, name: str) -> list[int]:
        numbers = [number for number, names in enumerate(self._held) if name not in names]
        for names in self._held:
            names.add(name)
        return numbers

    def _decode(self, path: Path, name: str, numbers: list[int]) -> None:
        before = stamp(path)
        if not before or file_digest(path) != name:
            raise _changed(path)
        with open_audio(path) as audio, self._adding(name, audio.rate, numbers) as feed:
            for block in audio.mono():
                feed(block)
            if stamp(path) != before:
                raise _changed(path)

    @contextmanager
    def _adding(self, name: str, rate: int, numbers: list[int]) -> Iterator[Callable[[Samples], None]]:
        """Yields what takes the file's blocks."""
        framers = [_Framer(self._distinct[number]) for number in numbers]
        resamplers = {each.front_end.rate: Resampler(rate, each.front_end.rate) for each in framers}
        with ExitStack() as stack:
            adders = [stack.enter_context(self._stores[number].adding(name)) for number in numbers]

            def feed(block: Samples, last: bool = False) -> None:
                at_rate = {to: resample(block, last) for to, resample in resamplers.items()}
                for framer, add in zip(framers, adders, strict=True):
                    for piece in framer.feed(at_rate[framer.front_end.rate], last):
                        add(piece.float().numpy())

            yield feed
            feed(np.zeros(0, np.float32), last=True)


class _Listener:
    """A fault here is no fault of the file. The run that needs these features meets it again, and fails."""

    def __init__(self, adding: AbstractContextManager[Callable[[Samples], None]]) -> None:
        self._stack, self._feed = ExitStack(), None
        with suppress(Exception):
            self._feed = self._stack.enter_context(adding)

    def feed(self, block: Samples) -> None:
        try:
            if self._feed:
                self._feed(block)
        except Exception:
            self.close(keep=False)

    def close(self, keep: bool) -> None:
        self._feed = None
        with suppress(Exception), self._stack:
            if not keep:
                raise RunError


def _flush_if_possible(store: Store) -> None:
    with suppress(OSError):
        store.flush()


def _changed(path: Path) -> RunError:
    return RunError(f"{path} is missing here, or has changed since it was checked. Run the command again.")
