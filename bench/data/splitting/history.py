"""The groups and the sides that a data set's clips had, so that they keep them when the set changes."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from bench.errors import InputError
from bench.files import lock, write_if_changed
from bench.metrics.arrays import Bools, Ints

INDEX = "sound"
HELD, KEPT = "yes", "no"


@dataclass
class SplitHistory:
    """A table with a row for each digest of samples, and a column for each grouping and each drawn part.

    The default instance has no file, and so draws every split afresh.
    """

    path: Path | None = None
    lock_path: Path | None = None
    stored: pd.DataFrame = field(default_factory=pd.DataFrame)
    updates: dict[str, "pd.Series[str]"] = field(default_factory=dict)
    is_read_only: bool = False

    @classmethod
    def read(cls, path: Path, lock_path: Path) -> "SplitHistory":
        return cls(path, lock_path, _read_table(path))

    def restore_groups(self, column: str, sounds: "pd.Series[str]", named: Ints, likely: Ints) -> Ints:
        """Return `likely` with the stored clips in their stored groups.

        A group of `named` that spans several stored groups becomes a group of its own. One that is new goes
        to the stored group that has most of its group in `likely`.
        """
        clips = pd.DataFrame({"named": named, "likely": likely, "stored": self._get_column(column, sounds)})
        known = clips[clips["stored"] != ""]
        votes = known.groupby(["likely", "stored"]).size().sort_values(kind="stable")
        by_likely, by_named = (
            dict(votes.index.tolist()),
            known.groupby("named")["stored"].agg(["first", "nunique"]),
        )
        ids = (
            by_named["first"].where(by_named["nunique"] == 1, "named " + by_named.index.astype(str)).to_dict()
        )
        keys = [
            ids.get(unit) or by_likely.get(cluster) or f"likely {cluster}"
            for unit, cluster in zip(named.tolist(), likely.tolist(), strict=True)
        ]
        groups = np.asarray(pd.factorize(np.array(keys, object))[0], np.int64)
        self._set_column(column, sounds, sounds.groupby(groups).transform("min").to_numpy(str))
        return groups

    def get_sides(self, column: str, sounds: "pd.Series[str]") -> tuple[Bools, Bools]:
        """Return the clips that `column` held out, and those that it kept. A new clip is in neither."""
        stored = self._get_column(column, sounds)
        return stored == HELD, stored == KEPT

    def set_sides(self, column: str, sounds: "pd.Series[str]", is_held: Bools) -> None:
        self._set_column(column, sounds, np.where(is_held, HELD, KEPT))

    def save(self) -> None:
        """Write the updates. Clips that have left the set keep their rows, in case they return."""
        if self.is_read_only or not (self.path and self.lock_path and self.updates):
            return
        with lock(self.lock_path):
            table = pd.DataFrame(self.updates).combine_first(_read_table(self.path))
            text = table.sort_index().sort_index(axis=1).to_csv(index_label=INDEX, lineterminator="\n")
            write_if_changed(self.path, text.encode())

    def _get_column(self, column: str, sounds: "pd.Series[str]") -> np.ndarray:
        if column not in self.stored:
            return np.full(len(sounds), "")
        return self.stored[column].reindex(sounds).fillna("").to_numpy(str)

    def _set_column(self, column: str, sounds: "pd.Series[str]", values: np.ndarray) -> None:
        update = pd.Series(values, sounds.to_numpy(str))
        self.updates[column] = update[~update.index.duplicated()]


def _read_table(path: Path) -> pd.DataFrame:
    try:
        table = pd.read_csv(path, dtype=str).set_index(INDEX)
        if not table.index.str.fullmatch("[0-9a-f]{16}").all() or table.index.has_duplicates:
            raise ValueError(f"the column {INDEX} must hold distinct digests")
    except FileNotFoundError:
        return pd.DataFrame()
    except (ValueError, KeyError) as error:
        raise InputError(
            f"{path} is damaged ({str(error).strip()}). Restore it, or delete it to draw the splits afresh."
        ) from None
    return table
