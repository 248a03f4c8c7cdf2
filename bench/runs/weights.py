"""Choosing the weights that a run starts from."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.errors import InputError, unknown
from bench.plugins.checkpoints import check_checkpoint
from bench.plugins.importer import OURS
from bench.plugins.weights import Weights
from bench.records.record import RECORD_FILE, WEIGHTS_FILE, Record
from bench.records.spec import WeightsSpec
from bench.records.weights import as_published, local, not_fetched, published, resolve_weights_path

if TYPE_CHECKING:
    from bench.plugins.model import Model

KINDS = {"audioset": "AudioSet", "imagenet": "ImageNet"}


@dataclass(frozen=True)
class Start:
    spec: WeightsSpec = field(default_factory=WeightsSpec)
    pretraining: str = "none"  # for people
    local: Path | None = None  # where the user gave them
    recipe: dict[str, Any] = field(default_factory=dict)  # what fine-tuning changes
    origins: tuple[str, ...] = ()  # of the audio that they were trained on
    error: str = ""  # why they cannot be had


def choose_weights(
    name: str, model: "Model", choice: str, method: str, may_download: bool
) -> "tuple[Model, Start]":
    """The weights, and the model as they describe it."""
    public = model.public_weights()
    kind = next(iter(public), "none") if choice.lower() == "default" else choice.lower()
    if kind in public:
        weights, path, error = public[kind], None, ""
        try:
            path = None if weights.checksum else weights.fetch(offline=not may_download)
        except Exception as cause:  # each hub and transport has its own errors
            if model.from_checkpoint and isinstance(cause, InputError) and "://" not in weights.source:
                raise  # the model rejects the repository's configuration
            error = not_fetched(name, published(kind, weights, None), cause, method) if may_download else ""
        model = model.with_checkpoint(path) if path else model
        return model, replace(
            _public(published(kind, weights, path), model.public_weights()[kind]), error=error
        )
    if kind == "none" or kind in KINDS:
        return model, Start(pretraining="none" if kind == "none" else f"none (no {KINDS[kind]} weights)")
    path = Path(choice).expanduser()
    if not path.exists():
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"There are no weights at {path}.")
        raise unknown("kind of weights", choice, ["default", "none", *KINDS])
    weights_path = resolve_weights_path(path)
    if not weights_path.exists():
        raise InputError(f"The run directory {path} has no {WEIGHTS_FILE}: expected a finished run.")
    if model.from_checkpoint and weights_path.name == WEIGHTS_FILE and run_behind(weights_path):
        raise InputError(
            f"{name} is built from its checkpoint's configuration, which the run at {path} does not store. "
            "Give the checkpoint's directory as the weights."
        )
    return _given(name, model.with_checkpoint(weights_path), weights_path.absolute())


def _public(spec: WeightsSpec, weights: Weights, path: Path | None = None) -> Start:
    pretraining = weights.trained_on or KINDS.get(spec.kind, spec.kind)
    return Start(spec, pretraining, path, weights.recipe, weights.origins)


def _given(name: str, model: "Model", path: Path) -> "tuple[Model, Start]":
    public = model.public_weights()
    for kind, weights in public.items():
        if copy := as_published(kind, weights, path):
            return model, _public(copy[0], weights, copy[1])
    best, behind = next(iter(public.values()), None), run_behind(path)
    if behind and behind.spec.method == "probe":
        raise InputError(f"Run {behind.id} is a probe, and holds no weights of {name} to start from.")
    if type(model).load.__module__.partition(".")[0] in OURS:  # a plugin's own `load` may read any format
        check_checkpoint(path)
    # Where nothing says what they were trained on, a copy of the model's usual weights may be in them.
    origins = behind.origins if behind else best.origins if best else ()
    return model, Start(
        local(path), f"local ({path.resolve().name})", path, best.recipe if best else {}, origins
    )


def run_behind(path: Path | None) -> Record | None:
    """The run that made these local weights, if they lie in its folder."""
    if path and (path.is_dir() or path.name == WEIGHTS_FILE):
        with suppress(InputError, OSError):
            return Record.read(path if (path / RECORD_FILE).exists() else path.parent)
    return None
