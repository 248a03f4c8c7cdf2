"""An account of how a data set's labels were understood, for its owner to check."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pandas as pd

from bench.errors import listed


class LeftOut(NamedTuple):
    """By `--classes`."""

    classes: tuple[str, ...] = ()
    clips: tuple[str, ...] = ()


NOTHING = LeftOut()


@dataclass(frozen=True)
class Reading:
    columns: dict[str, str] = field(default_factory=dict)  # headers, by role
    unused: tuple[str, ...] = ()  # headers
    labels_from: str = ""
    split_from: str = ""
    left_out: LeftOut = NOTHING
    label_digest: str = ""  # of every file name and label, before `--classes` selects among them
    group_conflict: str = ""  # why the user must choose between a group column and a source column
    notes: tuple[str, ...] = ()  # for the board

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Reading":
        """A reader leaves it among its table's `attrs`. A plugin's own table has none."""
        found: Reading = table.attrs.get("reading", cls())
        return replace(found, notes=tuple(table.attrs.get("notes", ())))

    def lines(self, task: str, rows: pd.DataFrame, group_regex: str | None) -> list[str]:
        taken = ", ".join(
            header if header == role else f"{header} as {role}" for role, header in self.columns.items()
        )
        lines = [f"Task: {task}" + f", from {self.labels_from}" * bool(self.labels_from)]
        if taken:
            lines.append(
                f"Columns: {taken}" + f". Passed over: {listed(self.unused, 12)}" * bool(self.unused)
            )
        if task == "events":
            lengths = (rows["offset"] - rows["onset"])[rows["label"] != ""]
            kinds = rows[~rows["held_out"]].drop_duplicates("path")["marks"].value_counts()
            if len(kinds) > 1:
                names = {"strong": "timed events", "weak": "tags alone", "clicks": "clicks"}
                each = ", ".join(
                    f"{kinds[kind]:,} with {name}" for kind, name in names.items() if kind in kinds
                )
                lines.append(f"Clips: {each}. Only the timed ones validate and test")
                lengths = lengths[rows["marks"] == "strong"]
            spread = f", of {lengths.min():.3g} to {lengths.max():.3g} s, median {lengths.median():.3g} s"
            lines.append(f"Events: {len(lengths):,}" + spread * bool(lengths.any()))
        if (rows["group"] != "").any():
            lines.append(f"Groups: from {'--group-regex' if group_regex else self._column('group')}")
        if rows["held_out"].any():
            lines.append("Split: the test clips come from a table of their own")
        elif role := next((role for role in ("part", "fold") if (rows[role] != "").any()), ""):
            lines.append(
                f"{'Split' if role == 'part' else 'Folds'}: from {self.split_from or self._column(role)}"
            )
        else:
            lines.append("Split: the data comes with none, so it is drawn")
        return lines

    def _column(self, role: str) -> str:
        return f"the column {self.columns[role]}" if role in self.columns else "the data set"
