"""The models and methods of a grid. All here needs torch, so the driver may have a worker do it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from bench.data.audio.scan import Listener
from bench.data.sources import find_dataset
from bench.errors import InputError, listed
from bench.plugins.dataset import Dataset, TaskName
from bench.plugins.recipe import Recipe
from bench.plugins.registry import BrokenPlugin, Registry
from bench.records.spec import PluginSpec
from bench.runs.planning.resolve import (
    Given,
    NothingToProbe,
    ResolvedModel,
    front_end_recipe,
    model_for,
    resolve_model,
)
from bench.runs.settings import Settings
from bench.runs.weights import Start
from bench.tasks import TASKS

PaperModels = Mapping[str, Given] | None


def resolve_models(
    settings: Settings, task: TaskName, paper: PaperModels, fitted: Given
) -> tuple[list[ResolvedModel], list[str]]:
    """Each model under each method that it allows, and notes on what is left out."""
    registry, models, bare = Registry(settings.plugin), {}, []
    if paper and "probe" in settings.method:
        raise InputError("The paper protocol repeats a paper's own training, so it has no probes.")
    for name in _names(settings, registry, paper):
        for method in settings.method:
            try:
                recipe = paper[name] if paper else None
                model = resolve_model(name, method, settings, registry, TASKS[task], recipe, fitted)
            except NothingToProbe:
                bare.append(name)
                continue
            except Exception as error:  # a plugin's own fault fails its runs alone
                if isinstance(error, InputError) and not isinstance(error, BrokenPlugin):
                    raise
                cause = (
                    str(error) if isinstance(error, BrokenPlugin) else f"The plugin {name} raised {error!r}"
                )
                model = ResolvedModel(PluginSpec(name=name), Start(error=cause), Recipe(), method)
            models[name, model.method] = model
    refused = [name for name in bare if name in settings.models and "train" not in settings.method]
    if refused or not models:
        raise InputError(
            f"A probe needs pretrained weights, and there are none for {listed(refused or bare, 10)} here. "
            "Try --models yamnet, or give weights with --weights PATH."
        )
    notes = [f"No probe for {listed(bare, 10)}: there are no pretrained weights."] * bool(bare)
    unused = {key for model in models.values() for key in model.unused} | ({"lr"} if settings.lr else set())
    if unused and any(model.is_solved for model in models.values()):
        notes.append(
            f"A linear probe is solved for, not trained, so it ignores {listed(sorted(unused), 10)}."
        )
    return list(models.values()), notes


def _names(settings: Settings, registry: Registry, paper: PaperModels) -> list[str]:
    def is_in_all(name: str) -> bool:
        try:
            return bool(registry.get("model", name).value.in_all)
        except BrokenPlugin:
            return True

    everything = (
        [] if "all" not in settings.models else list(paper or filter(is_in_all, registry.names("model")))
    )
    names = [name for asked in settings.models for name in (everything if asked == "all" else [asked])]
    for name in names if paper else ():
        if name not in (paper or ()):
            raise InputError(f"The paper has no recipe for {name}. It ran {listed(list(paper or ()), 10)}.")
    if not paper and set(names) <= set(registry.names("model")):
        names += registry.broken  # no model was asked of these files, yet their failure must show
    return list(dict.fromkeys(names))


def get_recipe_defaults(dataset: Dataset) -> dict[str, Any]:
    """Return the recipe settings that `dataset` sets for every model."""
    return {"lowpass_frequency": dataset.lowpass_frequency} if dataset.lowpass_frequency else {}


@contextmanager
def hearing(settings: Settings, registry: Registry) -> Iterator[Callable[[str, int], Listener]]:
    """Computes the grid's features while its files are checked. What it cannot foresee is computed later."""
    from bench.features.extraction import Extraction
    from bench.features.identity import front_ends_of

    front_ends: list[Any] = []
    defaults = get_recipe_defaults(find_dataset(settings, registry))
    for name in _names(settings, registry, None) if settings.protocol == "strict" else ():
        for method in settings.method:
            with suppress(Exception):  # planning meets the same fault, and reports it
                model, _, asked = model_for(name, method, settings, registry)
                is_run = method == "train" or model.public_weights() or "weights" in asked
                if (is_run or not model.trainable) and not model.from_checkpoint:
                    front_ends += front_ends_of(model, front_end_recipe(defaults | asked))
    with Extraction(front_ends).listening() as listener_for:
        yield listener_for
