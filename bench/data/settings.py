"""The settings that say which data to read."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator

from bench.plugins.dataset import TaskName
from bench.values import Flag, Several, Value

# Whether label cells are lists: as the table shows; also wherever its header is plural; always;
# always, though some names have commas; or never.
Lists = Literal["auto", "by header", "always", "names", "never"]
Column = Annotated[str | None, Flag("The header of that column in your table.", "HEADER")]


class DataSettings(Value):
    dataset: Annotated[
        str,
        Flag(
            "A named set, a folder with a subfolder a class, or label tables.", "NAME|PATH", repeatable=True
        ),
    ] = Field(min_length=1)
    data_dir: Annotated[
        Path | None, Flag("A folder or archive with a named set, or a table's audio.", "DIR")
    ] = None
    eval_table: Annotated[Path | None, Flag("Labels to validate and test on.", "TABLE")] = None
    task: Annotated[
        TaskName | None, Flag("clips, tags or events, where the labels allow several.", "NAME")
    ] = None
    groups: Annotated[
        Literal["auto", "none"], Flag("auto finds the source recordings where none are given.", "auto|none")
    ] = "auto"
    group_regex: Annotated[str | None, Flag("Finds the source recording in a file name.", "REGEX")] = None
    file_column: Column = None
    label_column: Column = None
    group_column: Column = None
    fold_column: Column = None
    split_column: Column = None
    onset_column: Column = None
    offset_column: Column = None
    duration_column: Column = None
    time_column: Column = None
    classes: Annotated[
        tuple[str, ...], Several, Flag("Keep these classes alone, or top:N, those in the most clips.", "LIST")
    ] = ()
    skip_bad_files: Annotated[bool, Flag("Leave out unusable audio; the board says so.")] = False

    @field_validator("dataset", mode="before")
    @classmethod
    def _path_as_text(cls, value: object) -> object:
        if isinstance(value, list | tuple):
            return ",".join(str(cls._path_as_text(one)) for one in value)
        return (
            str(value.absolute() if value.name == str(value) else value) if isinstance(value, Path) else value
        )

    @field_validator("group_regex")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression ({error})") from None
        return pattern

    @property
    def dataset_paths(self) -> list[Path]:
        """Several tables have commas between them, which one path may hold too."""
        whole, parts = (
            Path(self.dataset).expanduser(),
            [Path(one).expanduser() for one in self.dataset.split(",")],
        )
        return parts if not whole.exists() and parts[0].is_file() else [whole]

    @property
    def columns(self) -> dict[str, str]:
        """The headers that the user named, by role."""
        roles = {"file_column": "filename", "split_column": "part"}
        named = {
            roles.get(name, name.removesuffix("_column")): getattr(self, name) for name in COLUMN_SETTINGS
        }
        return {role: header for role, header in named.items() if header}

    @property
    def lists(self) -> Lists:
        return "by header" if self.eval_table and not self.task else lists_for(self.task)


COLUMN_SETTINGS = tuple(name for name in DataSettings.model_fields if name.endswith("_column"))


def lists_for(task: TaskName | None) -> Lists:
    return "auto" if task is None else "never" if task == "clips" else "always"
