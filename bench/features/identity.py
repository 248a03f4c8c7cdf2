"""Which front ends a run has, and how they are named in its record and in the cache."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from bench.errors import InputError
from bench.files import digest
from bench.plugins.code import code_digest
from bench.plugins.front_ends import FrontEnd, KaldiFbank, LogMel, Waveform
from bench.plugins.model import Model
from bench.plugins.recipe import FRONT_END_SETTINGS, MOVABLE, Recipe

VERSION = 2  # of the cache; goes up when a built-in front end or the decoder changes


def as_stored(front_ends: Sequence[FrontEnd]) -> tuple[dict[str, Any], ...]:
    return tuple({"kind": type(end).__qualname__, **end.model_dump(mode="json")} for end in front_ends)


def fingerprint(front_end: FrontEnd) -> tuple[float, ...]:
    """A few figures of its features of one fixed sound. They move when its code does."""
    time = np.arange(front_end.rate) / front_end.rate
    sound = 0.3 * np.sin(2000 * np.pi * time**2) + 0.05 * np.random.RandomState(0).standard_normal(len(time))
    values = front_end(torch.from_numpy(sound).float()).double()
    low = values[:, : (values.shape[1] + 1) // 2]
    return tuple(
        round(float(figure), 5) for figure in (*values.shape, values.mean(), values.std(), low.mean())
    )


def restore(
    stored: Sequence[Mapping[str, Any]], prints: Sequence[Sequence[float]], current: Sequence[FrontEnd]
) -> tuple[FrontEnd, ...]:
    """The stored front ends, built from the built-in classes and those of the model's `current` ones."""
    kinds: dict[str, Any] = {
        kind.__qualname__: kind for kind in (LogMel, KaldiFbank, Waveform, *map(type, current))
    }
    if gone := [fields["kind"] for fields in stored if fields["kind"] not in kinds]:
        raise InputError(
            f"The run's front end, {gone[0]}, is no longer its plugin's. Use the plugin as it was."
        )
    restored = tuple(
        kinds[fields["kind"]].parse(
            {key: fields[key] for key in fields.keys() - {"kind"}}, "front end setting"
        )
        for fields in stored
    )
    for end, then in zip(restored, prints, strict=False):
        if not np.allclose(fingerprint(end), then, rtol=1e-3, atol=0.01 * then[3]):
            raise InputError(
                f"{type(end).__name__} now computes other features than this run was trained on. "
                "Use the plugin as it was, or train again."
            )
    return restored or tuple(current)


def front_ends_of(model: Model, recipe: Recipe) -> tuple[FrontEnd, ...]:
    """The model's front ends, under what the recipe says of them."""
    lowpass = {"lowpass_frequency": recipe.lowpass_frequency} if recipe.lowpass_frequency else {}
    usual = tuple(front_end.model_copy(update=lowpass) for front_end in model.front_ends())
    if asked := [name for name in FRONT_END_SETTINGS if getattr(recipe, name) is not None]:
        if not all(isinstance(end, LogMel) for end in usual):
            raise InputError(f"{model.name} cannot take {asked[0]}. {MOVABLE}")
    elif not recipe.event_seconds or not all(type(end) is LogMel for end in usual):
        return usual
    return tuple(end.under(recipe) for end in usual if isinstance(end, LogMel))


def cache_key(front_end: FrontEnd) -> str:
    kind = type(front_end)
    module = inspect.getmodule(kind)
    # A plugin's own front end may be edited at any time, so its code is part of the key.
    source = code_digest(module) if module and kind.__module__ != FrontEnd.__module__ else ""
    return digest([VERSION, kind.__qualname__, source, front_end.model_dump(mode="json")])
