"""Downloading the files of a Hugging Face repository."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

from bench.plugins.checkpoints import list_shards

# poll() and epoll_wait() take a timeout in milliseconds as a 32-bit integer.
MAX_TIMEOUT_SECONDS = (2**31 - 1) // 1000


def fetch_snapshot(repository: str, files: Sequence[str], revision: str | None, offline: bool) -> Path:
    """Return the directory of one revision of `repository`, with the missing files downloaded.

    Args:
        repository: The repository's id, `ORG/NAME`.
        files: File names, where `a|b` means either. An index file brings its shards.
        revision: A commit or branch. Default: the cached revision, or else the latest.
        offline: Whether to use the hub's cache alone.

    Raises:
        OSError: A file does not exist, or the hub is unreachable or rejects the request.
    """
    _clamp_timeouts()
    directories = [_fetch_first_available(repository, names, revision, offline) for names in files]
    if len(set(directories)) > 1:  # the cache held the first files of an earlier revision
        for names in files:
            _fetch_first_available(repository, names, directories[-1].name, offline)
    return directories[-1]


def _clamp_timeouts() -> None:
    """Limit `HF_HUB_*_TIMEOUT`, which override any argument: httpx2 raises OverflowError on larger values."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, MAX_TIMEOUT_SECONDS)


def _fetch_first_available(repository: str, names: str, revision: str | None, offline: bool) -> Path:
    from huggingface_hub.errors import EntryNotFoundError

    errors = []
    for cache_only, name in product([True, offline], names.split("|")):
        try:
            file = _download_file(repository, name, revision, cache_only)
        except EntryNotFoundError as error:
            errors.append(error)
            continue
        directory = file.parents[name.count("/")]
        for shard in list_shards(file):
            _fetch_first_available(
                repository, shard.relative_to(directory).as_posix(), directory.name, offline
            )
        return directory
    raise errors[len(errors) // 2]  # the first name's, after the pass over the cache


def _download_file(repository: str, name: str, revision: str | None, cache_only: bool) -> Path:
    from huggingface_hub import errors, hf_hub_download

    # The base error of the hub's HTTP client, which is httpx or httpx2 depending on the hub's version.
    client_error: type[Exception] = vars(errors)["HTTPError"]
    try:
        return Path(hf_hub_download(repository, name, revision=revision, local_files_only=cache_only))
    except client_error as error:
        if isinstance(error, OSError):
            raise
        raise ConnectionError(f"{type(error).__name__} while downloading {name}: {error}") from error
