"""The grid: models x methods x label regimes x splits x portions x rates x seeds, as records ready to run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from math import prod
from typing import Any

import numpy as np

from bench import limits
from bench.data.corpus import Corpus
from bench.data.splitting.splits import Split
from bench.errors import InputError, listed, unknown
from bench.metrics.arrays import Bools
from bench.plugins.recipe import MOVABLE
from bench.plugins.registry import Registry
from bench.records.record import DataFacts, Record
from bench.records.spec import RunSpec, SplitSpec
from bench.runs.board_names import Origin
from bench.runs.exposure import find_trained_clips, seen_test_clips
from bench.runs.facts import data_facts, split_spec
from bench.runs.job import Job
from bench.runs.pipeline import Prepared, prepare
from bench.runs.planning.models import get_recipe_defaults, hearing, resolve_models
from bench.runs.planning.portions import Portion, least_steps, portions
from bench.runs.planning.resolve import ResolvedModel, ResolvedRegime, resolve_regime
from bench.runs.settings import Settings
from bench.tasks import TASKS

Ask = Callable[..., Any]  # calls a function that needs torch, here or in a worker
SIMULATED = "Labels other than strong are simulated from the strong ones."
TOO_LONG = (
    "A clip whose labels do not say when a sound is heard is trained on whole. Cut such training "
    f"clips to {limits.WHOLE_CLIP_SECONDS} s or less, and label the pieces."
)


@dataclass(frozen=True)
class Planned:
    record: Record  # its `error` is set where the run cannot even start
    job: Job
    model: ResolvedModel
    follows: str = ""  # the first seed's run at its rate, where it is run only if that rate wins


@dataclass(frozen=True)
class Grid:
    prepared: Prepared
    runs: list[Planned]
    notes: tuple[str, ...] = ()

    @property
    def corpus(self) -> Corpus:
        return self.prepared.corpus

    @property
    def origin(self) -> Origin | None:
        return self.prepared.origin


def plan(
    settings: Settings, registry: Registry, ask: Ask | None = None, prepared: Prepared | None = None
) -> Grid:
    _check_names(settings, registry)
    parts = len(settings.train_share), len(settings.label_time), len(settings.seeds)
    _check_size(len(settings.splits), len(settings.lr), len(settings.models), *parts)
    will_run = not (settings.dry_run or settings.ray)
    prepared = prepared or prepare(
        settings, registry, partial(hearing, settings, registry) if will_run else None
    )
    task = TASKS[prepared.corpus.task]
    if settings.rank_by and settings.rank_by not in task.metrics:
        raise unknown("metric", settings.rank_by, task.metrics)
    planner = _Planner(settings, registry, prepared, ask or (lambda function, *given: function(*given)))
    runs: dict[str, Planned] = {}
    for split in prepared.splits:
        for run in planner.runs_on(split):
            runs.setdefault(run.record.id, run)
    return Grid(prepared, list(runs.values()), tuple(dict.fromkeys(planner.notes)))


class _Planner:
    def __init__(self, settings: Settings, registry: Registry, prepared: Prepared, ask: Ask) -> None:
        self.settings, self.registry, self.prepared, self.ask = settings, registry, prepared, ask
        self.corpus, self.task = prepared.corpus, TASKS[prepared.corpus.task]
        self.paper = prepared.dataset.paper if settings.protocol == "paper" else None
        self.rates = settings.lr or (self.paper.lr if self.paper else ())
        self.scoring = self.task.scoring(self.corpus.events_of(self.corpus.timed_clips), settings.scoring)
        self.regimes, self.command = self._regime_names(), settings.command()
        self.notes: list[str] = []
        self.models, self.learnt = cache(self._models), cache(partial(find_trained_clips, corpus=self.corpus))

    def runs_on(self, split: Split) -> Iterator[Planned]:
        settings, corpus = self.settings, self.corpus
        event_seconds = None if self.paper else self.task.event_seconds(corpus, split)
        self.task.check_size(corpus, split, event_seconds)
        models = self.models(event_seconds)
        counts = (
            len(models),
            len(self.regimes),
            len(self.prepared.splits),
            len(self.rates),
            len(settings.seeds),
        )
        _check_size(*counts, len(settings.train_share), len(settings.label_time))
        described, facts = split_spec(corpus, split), data_facts(self.prepared.dataset.card, corpus, split)
        leaders: dict[Any, str] = {}
        for name, seed in product(self.regimes, settings.seeds):
            regime = name and resolve_regime(
                name, settings.set, self.registry, bool(self.paper), event_seconds
            )
            self.notes += _unreached(corpus, regime, settings) if regime else []
            whole = self.task.whole_clips(corpus, regime.regime if regime else None)
            is_simulated = name not in (None, "strong") and corpus.marks == "strong"
            notes = (*facts.notes, *[SIMULATED] * is_simulated)
            for portion, model in product(
                portions(settings, corpus, split, regime.regime if regime else None, seed, event_seconds),
                models,
            ):
                own = facts.model_copy(
                    update={"notes": notes, "sizes": facts.sizes | {"train": len(portion.split.train)}}
                )
                rates = self._rates(model)
                for rate in rates:
                    run = self._run(model, regime or None, split, portion, rate, seed, described, own, whole)
                    # The paper protocol repeats a whole grid, and picks on the test clips.
                    key = name, model.spec.name, model.method, repr(portion.in_spec), rate
                    leader = leaders.setdefault(key, run.record.id)
                    is_follower = len(rates) > 1 and not self.paper and leader != run.record.id
                    yield replace(run, follows=leader) if is_follower else run

    def _run(
        self,
        model: ResolvedModel,
        regime: ResolvedRegime | None,
        split: Split,
        portion: Portion,
        rate: float | None,
        seed: int,
        described: SplitSpec,
        facts: DataFacts,
        whole: Bools,
    ) -> Planned:
        corpus, settings = self.corpus, self.settings
        whole = whole & (not model.is_solved)
        longest = corpus.durations[portion.split.train].max(where=whole[portion.split.train], initial=0)
        # Harness 1 cut these clips, and kept their labels. All the runs of a row must agree on that.
        side = split.train if split.folds is None else np.arange(len(whole))
        seconds = corpus.durations[side]
        were_cut = whole[side].any() and seconds.max() > min(seconds.min(), model.recipe.crop_seconds)
        is_all = portion.in_spec == {"train_share": 1}
        spec = RunSpec(
            dataset=corpus.name,
            task=corpus.task,
            protocol=settings.protocol,
            split=described,
            model=model.spec,
            method=model.method,
            weights=model.start.spec,
            front_ends=model.front_ends,
            regime=regime.spec if regime else None,
            recipe=model.recipe_in_spec()
            | ({"lr": rate} if rate else {})
            | least_steps(model, corpus, split, is_all),
            seed=seed,
            scoring=self.scoring,
            harness=max(self.task.harness, 2 if were_cut else 1),
            **portion.in_spec,
        )
        local = model.start.local
        record = Record(
            id=spec.run_id(),
            status="running",
            spec=spec,
            data=facts,
            command=self.command,
            changed={**model.changed, **(regime.changed if regime else {})},
            pretraining=model.start.pretraining,
            origins=model.start.origins,
            model_citation=model.citation,
            effort=portion.effort,
            seen=seen_test_clips(self.learnt(local), corpus, split) if local else 0,
            error=model.start.error or (TOO_LONG if longest > limits.WHOLE_CLIP_SECONDS else ""),
        )
        return Planned(record, Job(spec, corpus, portion.split, settings.plugin, local), model)

    def _rates(self, model: ResolvedModel) -> tuple[float | None, ...]:
        if model.is_solved:
            return (None,)
        has_own = "lr" in self.settings.overrides_for(model.spec.name)
        return (model.recipe.lr,) if has_own or not self.rates else tuple(dict.fromkeys(self.rates))

    def _models(self, event_seconds: float | None) -> list[ResolvedModel]:
        fitted = {**self.task.recipe_for_events(event_seconds), **get_recipe_defaults(self.prepared.dataset)}
        recipes = {name: dict(own) for name, own in self.paper.models.items()} if self.paper else None
        models, notes = self.ask(resolve_models, self.settings, self.corpus.task, recipes, fitted)
        self.notes += notes
        _check_hearing(self.corpus, models)
        return list(models)

    def _regime_names(self) -> list[str | None]:
        settings, corpus, registry = self.settings, self.corpus, self.registry
        if (usual := self.task.default_regime(corpus.marks)) is None:
            if set(settings.labels) - {"strong", "all"}:
                raise InputError(
                    f"Label regimes are for timed events, and {corpus.name} has labels for whole clips. "
                    "To train a detector from them, give timed events to test on with --eval-table."
                )
            return [None]

        def fits(regime: str) -> bool:
            return corpus.marks in ("strong", registry.get("regime", regime).value.takes)

        def possible() -> list[str]:
            return [regime for regime in registry.names("regime") if fits(regime)]

        default = self.paper.labels if self.paper else ("all",) if settings.label_time else (usual,)
        names = [
            name
            for asked in settings.labels or default
            for name in (possible() if asked == "all" else [asked])
        ]
        if unfit := [regime for regime in names if not fits(regime)]:
            raise InputError(
                f"The labels of {corpus.name} cannot train under {listed(unfit)}. Choose from: "
                f"{listed(possible())}."
            )
        return list(dict.fromkeys(names))


def _unreached(corpus: Corpus, regime: ResolvedRegime, settings: Settings) -> list[str]:
    """In a mixed set, a regime's options reach just the clips whose kind of marks it takes."""
    name = regime.spec.name
    return [
        f"Under {name}, the clips that have {what} alone keep the defaults of {owner}, whatever --set says."
        for kind, what, owner in (("weak", "tags", "weak"), ("clicks", "clicks", "point"))
        if owner in settings.set and kind not in (corpus.marks, regime.regime.takes)
        if (corpus.clips["marks"] == kind).any()
    ]


def _check_size(*counts: int) -> None:
    runs = prod(max(1, count) for count in counts)
    if runs > limits.GRID_RUNS:
        raise InputError(f"This grid has at least {runs:,} runs, and the limit is {limits.GRID_RUNS:,}.")


def _check_hearing(corpus: Corpus, models: list[ResolvedModel]) -> None:
    lowest, highest = corpus.band
    if deaf := [
        f"{m.spec.name} ({m.top_frequency / 1000:g} kHz)" for m in models if m.top_frequency < lowest
    ]:
        raise InputError(
            f"The sound of {corpus.name} lies from {lowest / 1000:.0f} to {highest / 1000:.0f} kHz, above "
            f"the top frequency of {listed(deaf, 8)}. Raise that with "
            f"--set all.top_frequency={min(1.1 * highest, 500_000):.0f}. {MOVABLE}"
        )


def _check_names(settings: Settings, registry: Registry) -> None:
    """Catch a misspelling before any audio is fetched or read."""
    models, regimes = registry.names("model"), registry.names("regime")
    named = [("model", settings.models, models), ("regime", settings.labels, regimes)]
    for kind, names, known in [*named, ("model or regime", tuple(settings.set), models + regimes)]:
        for name in names:
            if name.partition("/")[0] not in [*known, "all"] and not registry.broken:
                raise unknown(kind, name, known)
    for name in settings.set:
        if "/" in name and name not in settings.models:
            raise unknown("model in --set", name, settings.models)
