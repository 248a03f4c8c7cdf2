"""Options, made from the fields of the settings that they fill."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from pydantic.fields import FieldInfo
from typer import Argument, Option

from bench.data.settings import DataSettings
from bench.values import Flag, Value

Command = Callable[..., None]
UNSET: tuple[object, ...] = (None, False, [])
DATA = (*DataSettings.model_fields, "plugin")  # the settings that say how to read a data set


def text(help: str, metavar: str = "TEXT") -> Any:
    return Option(help=help, metavar=metavar, show_default=False)


WorkspaceDir = Annotated[Path, Option(help="Holds runs/ and leaderboards/.", metavar="DIR")]
Run = Annotated[str, Argument(help="A run's id or directory, or a row that has a fit or one run.")]
MinScore = Annotated[float | None, text("Answer none unless a score passes this.", "X")]
Precision = Annotated[
    float | None, text("Take each class's threshold for this precision on validation.", "P")
]
FalseAlarms = Annotated[float | None, text("Likewise, for this many false alarms an hour a class.", "N")]
StartingWeights = Annotated[
    Path | None, text("A probe's public weights, if they cannot be downloaded.", "PATH")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def takes(settings: type[Value], *names: str) -> Callable[[Command], Command]:
    """Give a command these fields as options, or all. Those that were typed arrive in its `**given`."""
    fields = {name: settings.model_fields[name] for name in names or settings.model_fields}

    def extend(command: Command) -> Command:
        @wraps(command)
        def typed(**values: Any) -> None:
            command(
                **{name: value for name, value in values.items() if name not in fields or value not in UNSET}
            )

        own = [one for one in signature(command).parameters.values() if one.kind != Parameter.VAR_KEYWORD]
        typed.__signature__ = Signature([*own, *(_option(*item) for item in fields.items())])  # type: ignore[attr-defined]
        return typed

    return extend


def _option(name: str, field: FieldInfo) -> Parameter:
    """Values stay text: the settings parse and check them, for the command line as for Python."""
    flag = next(mark for mark in field.metadata if isinstance(mark, Flag))
    kind = bool if field.annotation is bool else list[str] if flag.repeatable else str
    default = f" Default {field.default:g}." if type(field.default) in (int, float) else ""
    help = flag.help + default + " Repeatable." * flag.repeatable
    option = Option(f"--{name.replace('_', '-')}", help=help, metavar=flag.metavar, show_default=False)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option])
