"""How much of a training side each run gets: a share of it, or what a person could label in some time."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np

from bench.data.corpus import Corpus
from bench.data.splitting.splits import Split
from bench.data.splitting.subsets import FEWEST_CLIPS, share_of, within_time
from bench.errors import InputError
from bench.plugins.regime import EFFORT_SETTINGS, Regime
from bench.records.record import Effort
from bench.runs.planning.resolve import ResolvedModel
from bench.runs.settings import Settings
from bench.tasks import TASKS
from bench.values import duration_text


@dataclass(frozen=True)
class Portion:
    split: Split  # with just these training clips
    in_spec: dict[str, Any]
    effort: Effort | None


def portions(
    settings: Settings,
    corpus: Corpus,
    split: Split,
    regime: Regime | None,
    seed: int,
    event_seconds: float | None,
) -> list[Portion]:
    costs = TASKS[corpus.task].labelling_costs(corpus, split, regime, seed, event_seconds)

    def portion(places: Any, **in_spec: Any) -> Portion:
        effort = None
        if regime and costs:
            effort = Effort.of(regime, int(costs.marks[places].sum()), float(costs.seconds[places].sum()))
        return Portion(replace(split, train=split.train[places]), in_spec, effort)

    if not settings.label_time:
        subsets = {
            share: share_of(corpus, split.train, share, seed) for share in settings.train_share if share < 1
        }
        return [
            portion(np.isin(split.train, subsets.get(share, split.train)), train_share=share)
            for share in settings.train_share
        ]
    if not (regime and costs):
        raise InputError(
            f"--label-time compares ways of labelling timed events, which {corpus.name} lacks. Try "
            "--train-share."
        )
    found, prices = [], tuple(getattr(regime, name) for name in EFFORT_SETTINGS)
    for allowed in settings.label_time:
        if len(places := within_time(costs.seconds, allowed, seed)) < FEWEST_CLIPS:
            raise InputError(
                f"In {duration_text(allowed)} a person labels fewer than {FEWEST_CLIPS} recordings under "
                f"{regime.name}, where one takes {costs.seconds.mean():,.0f} s on average. Give a longer "
                "--label-time."
            )
        found.append(portion(places, label_time=allowed, effort=prices))
    return found


def least_steps(model: ResolvedModel, corpus: Corpus, split: Split, is_whole: bool) -> dict[str, int]:
    """The floor on a run's updates, where it has any effect. It is the same in every fold."""
    recipe, clips = model.recipe, len(split.train)
    if split.folds is not None:
        folds = len(set(split.folds[corpus.timed].tolist()) - {""})
        clips = round(len(split.folds) * (max(folds - 2, 0.85) / folds))
    usual = recipe.epochs * ceil(clips / recipe.batch_size)
    if (
        not model.least_steps
        or recipe.steps
        or (is_whole and (usual >= model.least_steps or not model.has_own_length))
    ):
        return {}
    return {"least_steps": model.least_steps if model.has_own_length else min(model.least_steps, usual)}
