"""The settings of `bench run`, from flags, keywords or an experiment file."""

import os
import shlex
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, field_validator, model_validator

from bench.data.settings import DataSettings
from bench.errors import InputError
from bench.records.spec import Method, Protocol
from bench.values import Duration, Flag, Several, duration_as_typed

Names = Annotated[tuple[str, ...], Several]
Text = Annotated[str, BeforeValidator(str)]
Some = Field(min_length=1)
Overrides = dict[str, dict[str, Any]]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Share = Annotated[float, Field(gt=0, le=1)]
SCORING = ("segment", "collar", "collar_share")
# These say where and how runs execute. They change no result, so no record or board holds them.
EXECUTION = {"workspace", "device", "jobs", "ray", "tracking_uri", "mlflow_experiment"}
EXECUTION |= {"dry_run", "forecast", "rank_by"}
PATHS = ("data_dir", "eval_table", "workspace")


class Settings(DataSettings):
    models: Annotated[
        Names, Flag("all (the default), or names such as crnn,timm/resnet18.", "LIST"), Some
    ] = ("all",)
    method: Annotated[
        tuple[Method, ...],
        Several,
        Flag("train (the default), or probe: a head on the frozen model.", "LIST"),
        Some,
    ] = ("train",)
    splits: Annotated[Names, Flag("Ratios such as 8:2,7:3, or folds, fold1, official.", "LIST")] = ()
    split_seed: Annotated[Seed, Flag("Fixes the split.", "N")] = 0
    labels: Annotated[Names, Flag("all, or strong,weak,point,point-masked,segmented.", "LIST")] = ()
    train_share: Annotated[
        tuple[Share, ...], Several, Flag("Shares of the training clips, such as 0.1,0.3,1.", "LIST"), Some
    ] = (1.0,)
    label_time: Annotated[
        tuple[Duration, ...], Several, Flag("Train on what a person could label in 5m,15m,45m.", "LIST")
    ] = ()
    segment: Annotated[PositiveFloat | None, Flag("Seconds, for segment scores. Default 1.", "S")] = None
    collar: Annotated[
        PositiveFloat | None,
        Flag("Seconds within which events match. Default 0.2, less for short ones.", "S"),
    ] = None
    collar_share: Annotated[
        float | None, Flag("Of an event's length, at its offset. Default 0.2.", "X"), Field(ge=0, le=10)
    ] = None
    lr: Annotated[
        tuple[PositiveFloat, ...], Several, Flag("Learning rates; validation chooses.", "LIST")
    ] = ()
    seeds: Annotated[tuple[Seed, ...], Several, Flag("Training seeds, such as 0,1,2.", "LIST"), Some] = (0,)
    epochs: Annotated[PositiveInt | None, Flag("Instead of each model's own.", "N")] = None
    batch_size: Annotated[PositiveInt | None, Flag("Instead of each model's own.", "N")] = None
    weights: Annotated[Text, Flag("default, audioset, imagenet, none, or a path.", "KIND|PATH")] = "default"
    quick: Annotated[bool, Flag("Small models and few epochs, for a trial.")] = False
    budget: Annotated[Duration | None, Flag("Fit the whole command into this time, such as 20m.", "TIME")] = (
        None
    )
    protocol: Annotated[Protocol, Flag("strict (the default), or the data set's paper.", "NAME")] = "strict"
    plugin: Annotated[tuple[Path, ...], Flag("A model, data set or regime.", "FILE.py", repeatable=True)] = ()
    set: Annotated[Overrides, Flag("A model's or regime's setting.", "NAME.KEY=VALUE", repeatable=True)] = {}

    workspace: Annotated[Path, Flag("Holds runs/ and leaderboards/. Default: here.", "DIR")] = Path()
    device: Annotated[str, Flag("auto (the default), cpu, cuda, cuda:N or mps.", "NAME")] = "auto"
    jobs: Annotated[
        int | None, Flag("Runs at once. Default: what should be fastest.", "N"), Field(ge=1, le=256)
    ] = None
    ray: Annotated[str | None, Flag("Run on this Ray cluster.", "ADDRESS")] = None
    tracking_uri: Annotated[str | None, Flag("An MLflow server to use.", "URI"), Field(repr=False)] = None
    mlflow_experiment: Annotated[str | None, Flag("The experiment on that server.", "NAME")] = None
    dry_run: Annotated[bool, Flag("Show the grid, and train nothing.")] = False
    forecast: Annotated[bool, Flag("As --dry-run, with each run's time from a few updates.")] = False
    rank_by: Annotated[str | None, Flag("The metric to rank by.", "METRIC")] = None

    @field_validator("plugin", mode="before")
    @classmethod
    def _files(cls, value: object) -> object:
        return [value] if isinstance(value, str | Path) else value

    @field_validator("ray")
    @classmethod
    def _not_ray_client(cls, address: str | None) -> str | None:
        meant = os.environ.get("RAY_ADDRESS", "") if address == "auto" else address or ""
        if "://" in meant:
            raise InputError(
                "--ray cannot use a ray:// address, since Ray Client does not stream results back. Run bench "
                "on a node of the cluster, with --ray HEAD:6379 or --ray auto."
            )
        return address

    @model_validator(mode="after")
    def _go_together(self) -> Self:
        if self.label_time and self.train_share != (1.0,):
            raise InputError(
                "--label-time and --train-share both choose the training clips. Give one of them."
            )
        clashes = {"--ray": self.ray, "--protocol paper": self.protocol == "paper"}
        if self.budget and (clash := next((name for name, given in clashes.items() if given), "")):
            raise InputError(
                f"--budget times this machine and shortens training, so it does not go with {clash}."
            )
        return self

    @property
    def scoring(self) -> dict[str, float]:
        return self.model_dump(include=set(SCORING), exclude_none=True)

    @classmethod
    def gather(cls, experiment: Path | None, given: Mapping[str, Any]) -> Self:
        """An experiment file's settings, under those that were given directly."""
        stored = _read_experiment(experiment) if experiment else {}
        given = {key: value for key, value in given.items() if value is not None}
        overrides = parse_overrides(stored.get("set", {}))
        for owner, values in parse_overrides(given.get("set", {})).items():
            overrides[owner] = overrides.get(owner, {}) | values
        merged = stored | given | {"set": overrides}
        if "dataset" not in merged and merged.keys() <= cls.model_fields.keys():
            raise InputError("Name a data set with --dataset, or give an experiment file that has one.")
        return cls.parse(merged)

    @classmethod
    def from_command(cls, command: str) -> Self:
        """What `command` wrote."""
        given: dict[str, Any] = {"plugin": [], "set": []}
        words = iter(shlex.split(command)[2:])
        for key in (word[2:].replace("-", "_") for word in words if word.startswith("--")):
            value = (
                True if key in cls.model_fields and cls.model_fields[key].annotation is bool else next(words)
            )
            if key in cls.model_fields:
                given[key] = [*given[key], value] if key in ("plugin", "set") else value
        return cls.gather(None, given)

    def overrides_for(self, model: str) -> dict[str, Any]:
        """What `--set` says of every model, then of this one's family (`timm`), then of this one."""
        owners = ("all", model.partition("/")[0], model)
        return {key: value for owner in owners for key, value in self.set.get(owner, {}).items()}

    def command(self, start: Sequence[str] = ()) -> str:
        """The command line that runs this grid, or another that takes its settings."""
        words = ["bench", *(start or ["run", "--models", ",".join(self.models)])]
        given = self.model_dump(exclude={*EXECUTION, "models", "set"}, exclude_defaults=True)
        for key, value in given.items():
            flag = "--" + key.replace("_", "-")
            if key in ("budget", "label_time"):
                times = value if isinstance(value, tuple) else [value]
                words += [flag, ",".join(map(duration_as_typed, times))]
            elif key == "plugin":
                words += [word for path in value for word in (flag, str(path))]
            elif value is True:
                words.append(flag)
            else:
                words += [flag, ",".join(map(str, value)) if isinstance(value, tuple) else str(value)]
        for owner, values in self.set.items():
            words += [word for key, value in values.items() for word in ("--set", f"{owner}.{key}={value}")]
        return shlex.join(words)


def parse_overrides(given: Any) -> dict[str, dict[str, Any]]:
    """`--set` by owner, from `OWNER.KEY=VALUE` texts, `{"OWNER.KEY": VALUE}` or `{OWNER: {KEY: VALUE}}`."""
    if isinstance(given, Mapping):
        pairs = [(name, value) for name, value in given.items() if not isinstance(value, Mapping)]
        tables = {owner: values for owner, values in given.items() if isinstance(values, Mapping)}
        pairs += [(f"{owner}.{key}", value) for owner in tables for key, value in tables[owner].items()]
    else:
        texts = given if isinstance(given, list | tuple) else [given]
        pairs = [str(text).partition("=")[::2] for text in texts]
    overrides: dict[str, dict[str, Any]] = {}
    for name, value in pairs:
        owner, _, key = name.strip().rpartition(".")
        if not owner or value == "":
            raise InputError(f"--set takes MODEL.KEY=VALUE, as in ast.size=tiny, and got '{name}'.")
        value = str(value).strip() if isinstance(value, str | Path) else value
        key = key.replace("-", "_")
        previous = overrides.setdefault(owner, {}).setdefault(key, value)
        if str(previous) != str(value):
            raise InputError(
                f"--set {owner}.{key} is given twice, as {previous} and {value}. Give one value."
            )
    return overrides


def _read_experiment(path: Path) -> dict[str, Any]:
    """Its relative paths start from its own folder."""
    try:
        stored = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the experiment file {path}: {error}") from None
    settings = {key.lower().replace("-", "_"): value for key, value in stored.items()}
    if len(settings) < len(stored):
        raise InputError(f"{path} gives one setting twice, in different spellings.")

    def beside(value: object) -> object:
        if not isinstance(value, str):
            return value
        joined = path.parent / Path(value).expanduser()
        short = Path(os.path.normpath(joined))  # boards print it; past a link, `..` must stay
        return short if short.resolve() == joined.resolve() and len(short.parts) > 1 else joined

    def beside_if_path(value: object) -> object:
        is_path = isinstance(value, str) and ("/" in value or "." in value)
        return str(beside(value)) if is_path and path.parent != Path() else value

    settings |= {key: beside(settings[key]) for key in PATHS if key in settings}
    settings |= {key: beside_if_path(settings[key]) for key in ("dataset", "weights") if key in settings}
    if plugins := settings.get("plugin"):
        settings["plugin"] = [beside(file) for file in (plugins if isinstance(plugins, list) else [plugins])]
    settings["set"] = parse_overrides(settings.get("set", {}))
    for values in settings["set"].values():
        values |= {key: beside_if_path(value) for key, value in values.items() if key == "weights"}
    return settings
