"""What sets each row apart from the others of its table."""

from collections.abc import Sequence
from typing import Any

from bench.board.grouping import grouped
from bench.board.row import Row, pairs, with_settings
from bench.files import digest
from bench.plugins.recipe import Recipe
from bench.plugins.regime import EFFORT_SETTINGS
from bench.records.spec import RunSpec
from bench.tasks import TASKS

OUTSIDE = " (outside system)"
OUTDATED_MARK = " (outdated)"
_MOST_IN_A_NAME = 3


def name_rows(rows: Sequence[Row]) -> None:
    """Fill in each row's settings and names. Outdated rows do not affect the names of current rows."""
    for same_status in grouped(rows, lambda row: row.version.is_outdated).values():
        _assign_names(same_status)


def _assign_names(rows: Sequence[Row]) -> None:
    for row in rows:
        row.settings, row.regime_settings = {}, {}
        for key, value in sorted(row.first.changed.items()):
            (row.regime_settings if _of_regime(row, key) else row.settings)[key] = shown(value)
    for alike in grouped(rows, lambda row: (row.trained, row.first.pretraining)).values():
        _add_differences([row.settings for row in alike], [_model_facts(row) for row in alike])
        for same in grouped(alike, lambda row: row.spec.labels).values():
            _add_differences([row.regime_settings for row in same], [_regime_facts(row) for row in same])
    for alike in grouped(
        rows, lambda row: (row.trained, row.first.pretraining, pairs(row.settings))
    ).values():
        _add_differences([row.settings for row in alike], [_front_end_facts(row.spec) for row in alike])
        for same in grouped(alike, lambda row: (row.regime, row.spec.portion)).values():
            floors = [{"least_steps": row.spec.recipe.get("least_steps", 0)} for row in same]
            _add_differences([row.settings for row in same], floors)
    for alike in grouped(rows, lambda row: row.trained).values():
        several = len({row.first.pretraining for row in alike}) > 1
        for row in alike:
            apart = {
                key: value
                for key, value in row.settings.items()
                if any(other.settings.get(key) != value for other in alike)
            }
            row.named_settings = (
                apart if row.is_quick or len(row.settings) > _MOST_IN_A_NAME else row.settings
            )
            pretraining = {"pretraining": row.first.pretraining} if several else {}
            row.system = with_settings(
                row.trained + " quick" * row.is_quick, row.named_settings | pretraining
            )
            if (unnamed := len(row.settings) - len(row.named_settings)) and not row.is_quick:
                row.system += f" +{unnamed} setting{'s' * (unnamed > 1)}"
            row.system += OUTSIDE * row.first.outside + OUTDATED_MARK * row.version.is_outdated
            own = ", ".join(filter(None, [row.regime if row.spec.regime else "", row.spec.portion]))
            row.name = f"{row.system}: {own}" if own else row.system


def shown(value: object) -> str:
    if isinstance(value, bool) or value is None:
        return str(value).lower()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, list | tuple):
        return "/".join(map(shown, value))
    return str(value)


def _of_regime(row: Row, key: str) -> bool:
    spec = row.spec
    if spec.regime is None or key in spec.recipe or key in spec.model.options:
        return False
    return key.rpartition(".")[2] in spec.regime.options


def _model_facts(row: Row) -> dict[str, Any]:
    spec = row.spec
    return {
        **(_recipe_facts(spec) if spec.recipe else {}),
        **spec.model.options,
        "version": spec.model.version,
        "weights": spec.weights.source or spec.weights.kind,
        "weights content": spec.identity()["weights"].get("content", "usual")[-8:],
        "data": spec.split.data[:8],
        "dataset": spec.dataset,
        "harness": spec.harness,
    }


def _front_end_facts(spec: RunSpec) -> dict[str, Any]:
    """They mostly follow from the options, so they are shown only where nothing else tells rows apart."""
    return {"features": digest(spec.front_ends)[:6] if spec.front_ends else "not recorded"}


def _recipe_facts(spec: RunSpec) -> dict[str, Any]:
    """Every setting but the rate, with those that the spec leaves out or unset as they took effect."""
    facts = Recipe().model_dump() | spec.recipe
    del facts["lr"], facts["least_steps"]
    return facts | {"select_by": facts["select_by"] or TASKS[spec.task].selector}


def _regime_facts(row: Row) -> dict[str, Any]:
    regime = row.spec.regime
    effort = dict(zip(EFFORT_SETTINGS, row.spec.effort, strict=False))
    return {**regime.options, **effort, "version": regime.version} if regime else {}


def _add_differences(settings: list[dict[str, str]], facts: list[dict[str, Any]]) -> None:
    """Show each fact on which the rows differ. An outside system has no recipe to differ in."""
    for key in sorted({key for known in facts for key in known}):
        if len({shown(known[key]) for known in facts if key in known}) > 1:
            for listed, known in zip(settings, facts, strict=True):
                if key in known and not any(name.rpartition(".")[2] == key for name in listed):
                    listed[key] = shown(known[key])
