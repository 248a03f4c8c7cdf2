"""The starting weights that a spec names: telling them by their content, and finding them again."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from bench.errors import RunError
from bench.files import digest, file_digest
from bench.memo import by_file
from bench.plugins.legacy_checkpoints import convert_pinned_checkpoint
from bench.plugins.weights import Weights, has_checksum
from bench.records.migration import FORMAT_1_WEIGHTS
from bench.records.record import RECORD_FILE, WEIGHTS_FILE
from bench.records.spec import RunSpec, WeightsSpec

if TYPE_CHECKING:
    from bench.plugins.model import Model

LOCAL = "local"
FROZEN = "frozen."  # starts the names of a probe's own copy of local weights
WEIGHTS_FROM = "soundbench.weights_from"  # in the weights' header: where the user had the public ones


def published(kind: str, weights: Weights, path: Path | None) -> WeightsSpec:
    """`path` is what `weights.fetch` gave. A checksum names them without it."""
    spec = WeightsSpec(kind=kind, source=weights.source, content=weights.checksum or "")
    if spec.content or path is None:
        return spec
    revision = path.name if path.is_dir() else ""
    return spec.model_copy(update={"content": _digest(weights.files_at(path)), "revision": revision})


def as_published(kind: str, weights: Weights, path: Path) -> tuple[WeightsSpec, Path] | None:
    """Local weights that are a copy of public ones, and the path to load them from."""
    files = weights.files_at(path)
    if not all(file.is_file() for file in files):
        return None
    if checksum := weights.checksum:
        check = nullcontext(lambda file: (b"y" * has_checksum(file, checksum), True))
        is_same = by_file(f"checksum {checksum}", files, check, "Reading weights")[0]
        return (published(kind, weights, None), files[0]) if is_same else None
    spec = WeightsSpec(kind=kind, source=weights.source, content=_digest(files))
    with suppress(Exception):  # they are not in the hub's cache
        if (cached := published(kind, weights, weights.fetch(offline=True))).content == spec.content:
            return cached, path
    return (spec, path) if spec.content == FORMAT_1_WEIGHTS.get(weights.source) else None


def resolve_weights_path(path: Path) -> Path:
    """Return the weights file if `path` is a run directory, and else `path`."""
    return path / WEIGHTS_FILE if (path / RECORD_FILE).is_file() else path


def local(path: Path) -> WeightsSpec:
    files = [file for file in sorted(path.glob("[!.]*")) if file.is_file()] if path.is_dir() else [path]
    return WeightsSpec(kind=LOCAL, source=_digest(files))


def fetch_weights(spec: RunSpec, model: "Model", given: Path | None) -> Path | None:
    """From `given` if it holds them, or else from where they are published."""
    chosen = spec.weights
    if chosen.kind == "none":
        return None
    if chosen.kind == LOCAL:
        for candidate in (resolve_weights_path(given), given) if given else ():
            if candidate.exists() and local(candidate).source == chosen.source:
                return candidate
        raise RunError(f"The local weights of {spec.model.name} are missing here, or have changed.")
    weights = model.public_weights()[chosen.kind]
    if given and (copy := as_published(chosen.kind, weights, given)) and copy[0].content == chosen.content:
        convert_pinned_checkpoint(copy[1], weights.checksum)
        return copy[1]
    try:
        path = weights.model_copy(update={"revision": chosen.revision or weights.revision}).fetch()
    except Exception as cause:
        raise RunError(not_fetched(spec.model.name, chosen, cause, spec.method)) from cause
    if published(chosen.kind, weights, path).content != chosen.content:
        raise RunError(f"The weights {weights.source} are no longer those that the run names.")
    return path


def not_fetched(model: str, weights: WeightsSpec, error: Exception, method: str) -> str:
    cause = (str(error).splitlines() or [repr(error)])[0]
    scratch = f", or train from scratch with --set {model}.weights=none" * (method == "train")
    return (
        f"Could not fetch the {weights.kind} weights {weights.source} ({cause}). Download them elsewhere "
        f"and pass --set {model}.weights=PATH{scratch}."
    )


def _digest(files: Sequence[Path]) -> str:
    read = nullcontext(lambda file: (file_digest(file).encode(), True))
    return digest([each.decode() for each in by_file("digest", files, read, "Reading weights")])
