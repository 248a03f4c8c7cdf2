"""Published weights: their location, and downloading them."""

from pathlib import Path
from typing import Any
from urllib.parse import unquote

from bench.files import OURS, cache_folder, checksum_mismatch, digest, writable_cache
from bench.plugins.checkpoints import list_shards
from bench.plugins.hub import fetch_snapshot
from bench.plugins.legacy_checkpoints import convert_pinned_checkpoint
from bench.values import Value


class Weights(Value):
    """A file at a URL, or a Hugging Face repository."""

    source: str
    checksum: str | None = None  # of a file, such as "md5:..."
    files: tuple[str, ...] = ("config.json", "model.safetensors")  # of a repository; `a|b` is either
    revision: str | None = None  # of a repository; by default the one in the cache, or else the latest
    trained_on: str = ""  # for the board, where the kind of weights does not say it all
    origins: tuple[str, ...] = ()  # the collections that its training audio came from, as in `Card.origins`
    recipe: dict[str, Any] = {}  # what fine-tuning changes in the model's recipe

    @property
    def _file_name(self) -> str:
        return unquote(self.source.rsplit("/", 1)[-1])

    def files_at(self, path: Path) -> list[Path]:
        """Where its files would be, in a folder or as the one file."""
        if not path.is_dir():
            return [path]
        names = [self._file_name] if "://" in self.source else self.files
        choices = [[path / one for one in name.split("|")] for name in names]
        files = [next(filter(Path.exists, either), either[0]) for either in choices]
        return files + [shard for file in files for shard in list_shards(file)]

    def fetch(self, offline: bool = False) -> Path:
        """The file, or the folder of one revision of the repository, downloaded on first use."""
        if "://" in self.source:
            from bench.downloads.web import download

            # Without a checksum, only the URL tells two files of one name apart.
            name = self._file_name if self.checksum else f"{digest(self.source)}-{self._file_name}"
            target = cache_folder("weights", name)
            if offline:
                return target.resolve(strict=True)
            if not target.exists():
                writable_cache("weights", f".{target.name}{OURS}").touch()
            convert_pinned_checkpoint(download(self.source, target, self.checksum), self.checksum)
            return target
        return fetch_snapshot(self.source, self.files, self.revision, offline)


def has_checksum(path: Path, checksum: str | None) -> bool:
    """`checksum` is a SHA-256 in hex, or `ALGORITHM:HEX`."""
    return path.is_file() and not checksum_mismatch(path, checksum)
