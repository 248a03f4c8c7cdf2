"""From a model's defaults and the user's settings to what a run really uses."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import TYPE_CHECKING, Any

from bench.errors import InputError, unknown
from bench.plugins.recipe import FRONT_END_SETTINGS, Recipe
from bench.plugins.regime import EFFORT_SETTINGS, Regime
from bench.plugins.registry import Registry
from bench.records.spec import Method, PluginSpec
from bench.runs.settings import Settings
from bench.runs.weights import Start, choose_weights, run_behind
from bench.tasks import Task
from bench.values import Value

if TYPE_CHECKING:
    from bench.plugins.model import Model

Given = Mapping[str, Any]
# All that a head which is solved for, and not trained, depends on.
CLOSED_FORM_SETTINGS = (
    "loss",
    "trim_db",
    "pad_seconds",
    "precision",
    "lowpass_frequency",
    *FRONT_END_SETTINGS,
)


class NothingToProbe(InputError):
    """A model has no pretrained weights."""


@dataclass(frozen=True)
class ResolvedModel:
    spec: PluginSpec
    start: Start
    recipe: Recipe
    method: Method = "train"
    is_solved: bool = False  # in closed form, so that it has no epochs and no learning rate
    front_ends: tuple[dict[str, Any], ...] = ()
    feature_keys: tuple[str, ...] = ()
    changed: Given = field(default_factory=dict)
    unused: tuple[str, ...] = ()  # settings that were given, and that it has no use for
    citation: str = ""
    top_frequency: float = inf
    least_steps: int = 0
    has_own_length: bool = True  # whether its epochs are its recipe's, and not the user's
    heavy: bool = False

    def recipe_in_spec(self) -> dict[str, Any]:
        if self.is_solved:
            return self.recipe.model_dump(include=set(CLOSED_FORM_SETTINGS), exclude_none=True)
        return self.recipe.in_spec()


def resolve_model(
    name: str,
    method: Method,
    settings: Settings,
    registry: Registry,
    task: Task,
    paper: Given | None,
    fitted: Given,
) -> ResolvedModel:
    """Later layers win: the model, its weights, the task or the paper, `--quick`, flags, `--set`."""
    from bench.features.identity import as_stored, cache_key, front_ends_of  # needs torch, as the model has

    plugin = registry.get("model", name)
    kind: type[Model] = plugin.value
    method = method if kind.trainable else "probe"
    model, base, asked = model_for(name, method, settings, registry, paper)
    may_download = not (settings.dry_run or settings.forecast) or kind.from_checkpoint
    choice = str((base | asked).get("weights", "default")) if kind.trainable else "none"
    model, start = choose_weights(name, model, choice, method, may_download)
    if start.spec.kind == "none" and kind.from_checkpoint:
        raise InputError(
            f"{name} is built from its checkpoint. Give --set {name}.weights=default, or a folder."
        )
    if start.spec.kind == "none" and kind.trainable and method == "probe":
        raise NothingToProbe(name)

    if paper is not None:
        defaults = Recipe().model_dump()
    elif method == "probe":
        defaults = task.probe_recipe(kind).model_dump() | dict(fitted)
    else:
        defaults = kind.recipe.model_dump() | start.recipe | task.recipe_changes(kind) | dict(fitted)
    defaults |= _only(base, Recipe.model_fields)
    is_solved = task.is_solved(method)
    changes = _recipe_changes(asked)
    unused = tuple(key for key in changes if is_solved and key not in CLOSED_FORM_SETTINGS)
    changes = {key: value for key, value in changes.items() if key not in unused}
    if "epochs" in changes:
        changes.setdefault("steps", None)
    recipe = Recipe.parse(defaults | changes, f"{name} setting")
    _check(recipe, registry, task)

    heard, behind = front_ends_of(model, recipe), run_behind(start.local)
    if behind and _omit_lowpass(behind.spec.front_ends) not in ([], _omit_lowpass(as_stored(heard))):
        raise InputError(
            f"The weights of run {behind.id} were trained on other features than {name} has here: "
            f"{behind.spec.front_ends}. Give the model and options that it had."
        )
    options, listed = model.model_dump(mode="json"), asked.keys() - {"lr", "weights", *unused}
    return ResolvedModel(
        PluginSpec(name=name, version=plugin.version, options=options),
        start,
        recipe,
        method,
        is_solved,
        front_ends=as_stored(heard),
        feature_keys=tuple(map(cache_key, heard)),
        changed=_changed(listed, options | recipe.model_dump(), kind, base | defaults),
        unused=unused,
        citation=kind.citation,
        top_frequency=max(end.top_frequency for end in heard),
        least_steps=0
        if is_solved or paper is not None or {"steps", "least_steps"} & asked.keys()
        else kind.least_steps,
        has_own_length="epochs" not in asked,
        heavy=kind.heavy and method == "train",
    )


def model_for(
    name: str, method: Method, settings: Settings, registry: Registry, paper: Given | None = None
) -> "tuple[Model, dict[str, Any], dict[str, Any]]":
    """The model with its options, the settings that come with its name or the paper, and those asked for."""
    kind: type[Model] = registry.get("model", name).value
    family, slash, variant = name.partition("/")
    if bool(slash) != bool(kind.variant):
        wanted = f"Name this model as {family}/{kind.variant.upper()}."
        raise InputError(wanted if kind.variant else f"{family} has no variants.")
    # A probe is quick as it is, and a smaller encoder would have other weights or none.
    asked = dict(kind.quick) if settings.quick and method == "train" else {}
    flags = {"epochs": settings.epochs, "batch_size": settings.batch_size}
    asked |= {key: value for key, value in flags.items() if value}
    asked |= {"weights": settings.weights} if settings.weights != "default" else {}
    asked |= settings.overrides_for(name)
    known = [*kind.model_fields, *Recipe.model_fields, "weights"]
    for key in asked.keys() - known:
        raise unknown(f"{name} setting", key, known)
    base = ({kind.variant: variant} if slash else {}) | dict(paper or {})
    return kind.parse(_only(base | asked, kind.model_fields), f"{name} setting"), base, asked


def front_end_recipe(asked: Given) -> Recipe:
    return Recipe.parse(_only(_recipe_changes(asked), (*FRONT_END_SETTINGS, "lowpass_frequency")))


def _omit_lowpass(front_ends: Iterable[Given]) -> list[Given]:
    """A filter changes the audio and not the meaning of a feature, so weights transfer across it."""
    return [_only(fields, fields.keys() - {"lowpass_frequency"}) for fields in front_ends]


def _recipe_changes(asked: Given) -> dict[str, Any]:
    given = _only(asked, Recipe.model_fields)
    return {key: None if str(value).lower() == "none" else value for key, value in given.items()}


def _check(recipe: Recipe, registry: Registry, task: Task) -> None:
    registry.get("schedule", recipe.schedule)
    if recipe.select_by and recipe.select_by not in task.selectors:
        raise unknown("select_by", recipe.select_by, task.selectors)
    if refusal := task.refusal(recipe.model_dump()):
        raise InputError(refusal)


def _changed(asked: Iterable[str], now: Given, plugin: type[Value], base: Given) -> dict[str, Any]:
    """The asked-for settings that differ from `base`, or else from the plugin's own defaults."""
    usual = {key: field.default for key, field in plugin.model_fields.items()} | dict(base)
    return {key: now[key] for key in sorted(asked) if now[key] != usual[key]}


def _only(values: Given, keys: Iterable[str]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key in keys}


@dataclass(frozen=True)
class ResolvedRegime:
    regime: Regime
    spec: PluginSpec  # without what a mark costs a person, which changes no label
    changed: Given


def resolve_regime(
    name: str, overrides: Mapping[str, Given], registry: Registry, paper: bool, event_seconds: float | None
) -> ResolvedRegime:
    plugin, asked = registry.get("regime", name), overrides.get(name, {})
    base = dict(plugin.value.paper if paper else plugin.value.for_events(event_seconds))
    regime = registry.build("regime", name, base | dict(asked))
    options = regime.model_dump(mode="json", exclude=set(EFFORT_SETTINGS))
    changed = _changed(asked.keys() & options.keys(), options, plugin.value, base)
    return ResolvedRegime(regime, PluginSpec(name=name, version=plugin.version, options=options), changed)
