"""A run spec: all that can change a result, and nothing else."""

from typing import Any, Literal

from bench.files import digest, slug
from bench.plugins.dataset import TaskName
from bench.records.migration import FORMAT_1_WEIGHTS, format_1_front_ends
from bench.values import Value, duration_text

Protocol = Literal["strict", "paper"]
Method = Literal["train", "probe"]
_LATER = {"method", "train_share", "label_time", "effort", "scoring", "fitted_from"}


class PluginSpec(Value):
    name: str
    version: str = ""  # for a plugin file, with the digest of its source
    options: dict[str, Any] = {}


class WeightsSpec(Value):
    kind: str = "none"  # none, imagenet, audioset or local; an outside system names its own
    source: str = ""  # a published checkpoint's name, or the digest of a local one
    content: str = ""  # the checksum or digest of a published one
    revision: str = (
        ""  # the hub's commit that it came from; no part of the id, as a README may be all that changed
    )


class SplitSpec(Value):
    name: str  # "8:2", "official" or "fold3"
    seed: int = 0
    folds: int = 0  # how many folds the set has, where this split is one of them
    data: str  # digest of every clip's audio, labels, group and part; the folds of one set share it
    test: str  # digest of the classes and of the test clips' audio, labels and groups


class RunSpec(Value):
    dataset: str
    task: TaskName
    protocol: Protocol
    split: SplitSpec
    model: PluginSpec
    weights: WeightsSpec
    regime: PluginSpec | None  # None for clip labels
    recipe: dict[str, Any]  # `Recipe.in_spec`; a plain mapping, so that old records open
    seed: int
    front_ends: tuple[dict[str, Any], ...] = ()  # each one's kind and fields; empty where a record never knew
    harness: int = 1  # goes up when the harness would train the same spec to another result
    method: Method = "train"
    train_share: float = 1.0  # of the split's training clips
    label_time: float | None = None  # seconds; it trains on what a person could label in them
    effort: tuple[float, ...] = ()  # then, the regime's listens and seconds a mark
    scoring: dict[str, float] = {}  # the tolerances that differ from `Scoring`'s
    fitted_from: str = ""  # the run whose recipe it trains on all the clips

    @property
    def labels(self) -> str:
        return self.regime.name if self.regime else "strong"

    def identity(self) -> dict[str, Any]:
        """What the id covers. What format 1 took for granted is left out while it holds, so ids last."""
        stated = self.model_dump(mode="json", exclude={"weights": {"revision"}})
        for name in _LATER - self.model_dump(include=_LATER, exclude_defaults=True).keys():
            del stated[name]
        if stated["front_ends"] in ([], format_1_front_ends(stated["model"])):
            del stated["front_ends"]
        if self.weights.content in ("", FORMAT_1_WEIGHTS.get(self.weights.source)):
            del stated["weights"]["content"]
        return stated

    def run_id(self) -> str:
        return f"{slug(self.model.name)}-{digest(self.identity())[:12]}"

    def variant(self) -> str:
        """What is trained, whatever the split, the seed and the learning rate."""
        return digest(self.identity() | {"seed": 0, "split": None, "recipe": self.recipe | {"lr": 0}})

    @property
    def portion(self) -> str:
        """How much of the training side it had, in words. Empty for all of it."""
        if self.label_time:
            return f"{duration_text(self.label_time)} of labelling"
        return f"{100 * self.train_share:g}% of the clips" if self.train_share < 1 else ""

    @property
    def length(self) -> str:
        """How long it may train, in words."""
        steps, epochs, least = (self.recipe.get(name) for name in ("steps", "epochs", "least_steps"))
        count, unit = (steps, "step") if steps else (epochs, "epoch")
        floor = f", at least {least:,} steps" if least and not steps else ""
        return f"{count:,} {unit}{'s' * (count != 1)}{floor}" if count else ""

    def outline(self) -> dict[str, Any]:
        """What tells the runs of a grid apart."""
        trained = {"model": self.model.name, "method": self.method, "weights": self.weights.kind}
        return trained | {
            "labels": self.labels,
            "split": self.split.name,
            "portion": self.portion,
            "lr": self.recipe.get("lr"),
            "seed": self.seed,
            "budget": self.length,
        }

    def title(self) -> str:
        """A name for people, such as `crnn weak fold1 lr0.001 seed0`."""
        rate = f"lr{self.recipe['lr']:g}" if "lr" in self.recipe else ""
        method, paper = "probe" * (self.method == "probe"), "paper" * (self.protocol == "paper")
        labels, portion = (
            self.regime.name if self.regime else "",
            self.portion.partition(" of ")[0].replace(" ", ""),
        )
        words = [self.model.name, method, labels, portion, self.split.name, rate, f"seed{self.seed}", paper]
        return " ".join(filter(None, words))
