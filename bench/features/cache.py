"""The feature cache: a store for each front end and frozen encoder, with clips named by content."""

from collections.abc import Callable, Sequence
from functools import partial

from bench.cache import keep_within_limit
from bench.data.corpus import Corpus
from bench.errors import RunError
from bench.features.store import Kept, Store
from bench.files import cache_folder, lock

ATTEMPTS = 3


def cached(key: str, about: str = "") -> Store:
    return Store(cache_folder("features", key), about, partial(keep_within_limit, spare_recent=True))


def clip_names(corpus: Corpus) -> list[str]:
    """The digest of each file's bytes."""
    return [digest[:16] for digest in corpus.clips["digest"].tolist()]


def completed(
    stores: Sequence[Store], names: Sequence[str], compute: Callable[[dict[int, list[int]]], None]
) -> list[list[Kept]]:
    """Each store's rows of each clip. `compute` adds what is lacking: for a clip's place, the stores'."""
    places = {name: place for place, name in enumerate(names)}

    def lacking() -> dict[int, list[int]]:
        found[:] = [store.read(places) for store in stores]
        gaps = {at: [n for n, kept in enumerate(found) if name not in kept] for name, at in places.items()}
        return {at: numbers for at, numbers in gaps.items() if numbers}

    found: list[dict[str, Kept]] = []
    attempts = 0
    while lacking():
        if (attempts := attempts + 1) > ATTEMPTS:  # another command may clear the cache meanwhile
            folder = stores[0].folder.parent
            raise RunError(f"Features vanish from {folder} as they are written. Is the disk full?")
        with lock(min(store.folder for store in stores)):  # and may be computing the very same
            try:
                compute(lacking())
            finally:
                for store in stores:
                    store.flush()
    return [[kept[name] for name in names] for kept in found]
