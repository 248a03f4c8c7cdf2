"""Reading another system's predictions for a known list of clips and classes."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.console import note
from bench.data.labels.beside import paired, read_beside
from bench.data.labels.class_scores import read_class_scores
from bench.data.labels.event_tables import to_events
from bench.data.labels.formats.reader import EXTENSIONS, read_labels
from bench.data.labels.frame_scores import FrameTable, as_frame_scores, read_frame_scores
from bench.data.labels.headers import key
from bench.data.labels.names import match_names
from bench.data.labels.sheets import is_blank
from bench.data.labels.spelling import spelt_as
from bench.data.labels.tables import a_row_a_label, read_table
from bench.data.settings import Lists
from bench.errors import InputError, listed, unknown
from bench.files import files_under
from bench.metrics import Events, FrameScores


class Predictions:
    """Against a whole data set, `others` names its other clips, whose rows are passed over, and the
    classes are fixed. Against a bare reference, `classes` gains those that only the predictions have.
    """

    def __init__(
        self,
        filenames: Sequence[str],
        classes: Sequence[str],
        others: Sequence[str] = (),
        columns: Mapping[str, str] | None = None,
        other_classes: Sequence[str] = (),
    ) -> None:
        """Predictions of `other_classes`, which `--classes` left out, are passed over."""
        self._columns, self._other_classes = dict(columns or {}), other_classes
        self.filenames, self.classes, self._is_open = list(filenames), list(classes), not others
        self.named_any = False  # whether a row so far was about one of `filenames`
        self._every_name = sorted({*filenames, *others})

    def clip_scores(self, path: Path) -> NDArray[np.float32]:
        """[clips, classes], from a score column for each class or else from one label a clip."""
        if (scores := self._class_columns(path)) is not None:
            return scores
        named = self._named(path, "never")
        if several := [self.filenames[at] for at in np.flatnonzero(named.sum(1) > 1)]:
            raise InputError(f"{path} has several predictions for {listed(several)}.")
        self._require([self.filenames[at] for at in np.flatnonzero(named.any(1))], path)
        note(f"{path} has one label a clip. A score column for each class would give a fairer mAP.")
        return named.astype(np.float32)

    def tag_scores(self, path: Path) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """Scores and decisions, [clips, classes]. Where a table lacks one, the other stands in."""
        scores = self._class_columns(path)
        if scores is None:
            note(f"{path} has tags alone. A score column for each class would give a fairer mAP.")
            named = self._named(path, "always")
            return named.astype(np.float32), named
        # Beside scores, other headers for a label, such as `target`, may well hold the truth.
        headers = set(map(key, read_labels(path, self._columns).header)) - set(map(key, self.classes))
        if not (self._columns.get("label") or headers & {"label", "labels", "tags"}):
            if scores.min(initial=0) < 0 or scores.max(initial=0) > 1:
                raise InputError(
                    f"{path} has scores outside 0 to 1, so F1 needs a 'labels' column with the tags."
                )
            return scores, scores >= 0.5
        self._is_open = False  # every class has its column
        return scores, self._named(path, "always")

    def _class_columns(self, path: Path) -> NDArray[np.float32] | None:
        table = read_class_scores(path, self.classes, self._columns, further=self._is_open)
        if table is None:
            return None
        self.classes, names = list(table.columns[1:]), self._names(table.iloc[:, 0], path)
        index = pd.Index(names[names != ""])
        if index.has_duplicates:
            raise InputError(
                f"{path} has several predictions for {listed(sorted(set(index[index.duplicated()])))}."
            )
        self._require(index.tolist(), path)
        return table.iloc[:, 1:].to_numpy(np.float32)[(names != "").to_numpy()][
            index.get_indexer(pd.Index(self.filenames))
        ]

    def _named(self, path: Path, lists: Lists) -> NDArray[np.bool_]:
        """[clips, classes]: the classes that the table names for each clip. An event table does too."""
        # Where a known class has a comma in its name, a cell with just that class is no list.
        has_commas = any("," in name for name in self.classes)
        table = read_table(path, self._columns, lists="names" if has_commas and lists == "always" else lists)
        if "labels" in table:
            table = a_row_a_label(table)
        table = self._known(table, path)
        if "onset" not in table:  # a detector may leave out a clip in which it found nothing
            self._require(table["filename"].tolist(), path)
        events = to_events(table.assign(onset=0.0, offset=0.0), self.filenames, self.classes)
        return events.presence(len(self.filenames), len(self.classes))

    def _require(self, found: list[str], path: Path) -> None:
        if absent := sorted(set(self.filenames) - set(found)):
            raise InputError(f"{path} has no prediction for {len(absent):,} clips: {listed(absent)}.")

    def frame_scores(self, path: Path) -> FrameScores | None:
        """From a folder with a table a clip, or from one table. None if `path` holds events."""
        files = files_under(path) if path.is_dir() else [path]
        pairs = paired(files, path, self._every_name) if path.is_dir() else {path: ""}
        tables: list[FrameTable] = []
        for file, recording in pairs.items():
            if (table := read_frame_scores(file, self.classes, self._columns, recording)) is None:
                if tables:
                    raise InputError(f"{file} has no frame scores, unlike the other files of {path}.")
                return None
            tables.append(table._replace(names=self._names(table.names, file)))
        if not tables:
            return None
        names = pd.concat([table.names for table in tables])
        self._require(names.tolist(), path)
        return as_frame_scores(tables, pd.Index(self.filenames).get_indexer(pd.Index(names)), path)

    def detections(self, path: Path) -> tuple[Events, list[Events] | None]:
        """The events of a table, or of a folder with a file for each recording.

        For a folder with a table for each threshold: those nearest to 0.5, and every table's.
        """
        if not path.is_dir():
            return self._events(path), None
        if pairs := paired(files_under(path), path, self._every_name):
            return to_events(
                self._known(read_beside(pairs, self._columns), path), self.filenames, self.classes
            ), None
        tables = sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in EXTENSIONS)
        if not tables:
            raise InputError(f"There are no tables in {path}.")
        points = [self._events(table) for table in tables]
        named = [re.findall(r"(?<![\d.])[01]\.\d+", table.stem) for table in tables]
        if all(named):
            middle = int(np.argmin([round(abs(float(found[-1]) - 0.5), 9) for found in named]))
        else:
            middle = (len(tables) - 1) // 2
        note(f"PSDS uses all {len(tables)} tables; the other metrics use {tables[middle].name}.")
        return points[middle], points

    def _events(self, path: Path) -> Events:
        if is_blank(path):
            return Events.join([])
        # Two label tracks of one recording need not have one name.
        is_track = len(self._every_name) == 1 and read_labels(path, self._columns).is_of_one_recording
        needs = ("filename", "label", "onset", "offset")
        table = read_table(path, self._columns, needs, recording=self.filenames[0] if is_track else "")
        return to_events(self._known(table, path), self.filenames, self.classes)

    def _known(self, table: pd.DataFrame, path: Path) -> pd.DataFrame:
        """The rows about our clips, with our spelling of names and classes."""
        table = table.assign(filename=self._names(table["filename"], path))
        table = table[table["filename"] != ""]
        labels = spelt_as(table["label"], [*self.classes, *self._other_classes], keep_known=True)
        labels = labels.mask(labels.isin(set(self._other_classes) - set(self.classes)), "")
        new = sorted(set(labels.tolist()) - {"", *self.classes})
        # With no class in common the two tables spell them differently, and a score of 0 would mislead.
        if new and not (self._is_open and labels.isin(self.classes).any()):
            row = table["row"][labels == new[0]].iloc[0]
            raise InputError(f"{path}, row {row}: {unknown('class', new[0], self.classes)}")
        self.classes += new
        return table.assign(label=labels)

    def _names(self, names: "pd.Series[str]", path: Path) -> "pd.Series[str]":
        matched = match_names(names, self._every_name)
        if strangers := sorted(set(names[matched == ""])):
            raise InputError(
                f"{path} names {len(strangers):,} clips that are not in the reference: {listed(strangers)}. "
                "In a reference, a clip with no event needs a row with its name alone."
            )
        ours = matched.isin(self.filenames)
        self.named_any |= bool(ours.any())
        return matched.where(ours, "")
