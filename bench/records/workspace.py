"""Where a workspace keeps its run records."""

import re
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import Timeout

from bench.console import note, note_once
from bench.errors import InputError, unknown
from bench.files import lock, remove, slug, write_if_changed, write_text
from bench.records.record import RECORD_FILE, TEST_FILE, Damaged, Record, StoredEvidence

LATEST_FIT_FILE = ".latest-fit"  # in runs/DATASET/


@dataclass(frozen=True)
class Stored:
    record: Record
    folder: Path
    backup_directory: Path | None = None  # holds the record and test scores, if those in `folder` are corrupt

    @cached_property
    def tested(self) -> StoredEvidence:
        return StoredEvidence.read(self.backup_directory or self.folder, self.record.spec.task)

    def copy_to(self, folder: Path) -> None:
        """Its small part. The record goes last, as it is what makes a folder a run."""
        for name in (TEST_FILE, RECORD_FILE) if self.record.status == "finished" else (RECORD_FILE,):
            write_if_changed(folder / name, ((self.backup_directory or self.folder) / name).read_bytes())

    @classmethod
    def read(cls, folder: Path) -> "Stored":
        """Raises `Damaged`, unless the record and any test scores are whole."""
        stored = cls(Record.read(folder), folder)
        if stored.record.status == "finished" and not stored.record.spec.fitted_from:
            _ = stored.tested
        return stored


@dataclass(frozen=True)
class Workspace:
    """`runs/DATASET/ID/` holds a whole run; `leaderboards/DATASET/records/ID/` copies its scores."""

    root: Path

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def boards(self) -> Path:
        return self.root / "leaderboards"

    def run_folder(self, dataset: str, run_id: str) -> Path:
        return self.runs / slug(dataset) / slug(run_id)

    def copy_folder(self, dataset: str, run_id: str) -> Path:
        return self.boards / slug(dataset) / "records" / slug(run_id)

    def run_folders(self, dataset: str | None = None) -> list[Path]:
        return _runs_in(self.runs, slug(dataset) if dataset else "*")

    def copy_folders(self, dataset: str | None = None) -> list[Path]:
        return _runs_in(self.boards, f"{slug(dataset) if dataset else '*'}/records")

    def experiments(self, dataset: str) -> list[str]:
        """The experiment files that are kept beside a board, from the workspace's root."""
        files = (self.boards / slug(dataset)).glob("*.toml")
        return sorted(path.relative_to(self.root).as_posix() for path in files)

    def datasets(self) -> list[str]:
        ran = {folder.parent.name for folder in self.run_folders()}
        copied = {folder.parent.parent.name for folder in self.copy_folders()}
        states = [path for path in self.boards.glob("*/board.json") if b'"listing"' in path.read_bytes()]
        return sorted(ran | copied | {path.parent.name for path in states})

    def records(self, dataset: str | None = None, fitted: bool = False) -> list[Stored]:
        """The ended runs, from `runs/` and from beside the boards. `fitted` adds untested ones."""
        ran = [run for folder in self.run_folders(dataset) if (run := self.read_run(folder))]
        ran = [run for run in ran if fitted or not run.record.spec.fitted_from]
        done = {run.folder.parts[-2:] for run in ran if run.record.status == "finished"}
        copies = [folder for folder in self.copy_folders(dataset) if folder.parts[-3::2] not in done]
        return distinct(ran + [run for folder in copies if (run := self.read_run(folder))])

    def read_run(self, folder: Path) -> Stored | None:
        """Read a run without writing. A corrupt run is read from the board's copy, or else skipped."""
        try:
            return Stored.read(folder)
        except FileNotFoundError:
            return None
        except Damaged as damage:
            with suppress(Damaged, OSError):
                copy = Stored.read(self.copy_folder(*folder.parts[-2:]))
                if self.ran(folder) and copy.record.status == "finished":
                    note_once(f"{damage} Reading its copy in {copy.folder}.")
                    return Stored(copy.record, folder, copy.folder)
            note_once(f"{damage} The run is left out until `bench run` does it again.")
            return None

    def forget(self, run_ids: list[str]) -> set[tuple[str, str]]:
        """Delete runs, here and beside the boards. Returns the data set and id of each."""
        folders = self.run_folders() + self.copy_folders()
        known = {folder.name for folder in folders}
        for run_id in set(run_ids) - known:
            raise unknown("run", run_id, known)
        doomed = {f: (f.parts[-2 if self.ran(f) else -3], f.name) for f in folders if f.name in run_ids}
        with ExitStack() as locks:
            for dataset, run_id in set(doomed.values()):
                try:
                    locks.enter_context(lock(self.run_folder(dataset, run_id)).acquire(timeout=1))
                except Timeout:
                    raise InputError(
                        f"Run {run_id} is running, so nothing was deleted. Stop its command first."
                    ) from None
            for folder in doomed:
                remove(folder)
        return set(doomed.values())

    def drop_if_failed(self, dataset: str, run_id: str) -> None:
        for folder in (self.run_folder(dataset, run_id), self.copy_folder(dataset, run_id)):
            with suppress(Damaged, FileNotFoundError):
                if Record.read(folder).status == "failed":
                    remove(folder)

    def ran(self, folder: Path) -> bool:
        """Whether a run's folder is under `runs/`. A name means such a run before a copy beside a board."""
        return self.runs in folder.parents

    def set_latest_fit(self, dataset: str, run_id: str) -> None:
        """Store the result of the latest `bench fit`. A reused fit keeps its earlier end time."""
        write_text(self.runs / slug(dataset) / LATEST_FIT_FILE, run_id)

    def sort_fits(self, fits: list[Stored]) -> list[Stored]:
        """Return `fits` by end time, with the result of the latest `bench fit` last."""

        def get_order(fit: Stored) -> tuple[bool, float]:
            marker = fit.folder.with_name(LATEST_FIT_FILE)
            is_latest = marker.is_file() and marker.read_bytes() == fit.record.id.encode()
            return is_latest, fit.record.ended or 0

        return sorted(fits, key=get_order)


def _runs_in(root: Path, pattern: str) -> list[Path]:
    """Other tools keep a `runs/` too. A folder of ours is named by a run id."""
    found = (path.parent for path in root.glob(f"{pattern}/*/{RECORD_FILE}"))
    return sorted(folder for folder in found if re.search(r"-[0-9a-f]{12}$", folder.name))


def restore_corrupt_runs(runs: list[Stored]) -> None:
    """Overwrite the corrupt files of `runs` with their backups. Skip a locked or read-only run."""
    for run in runs:
        if run.backup_directory:
            with suppress(Timeout, OSError), lock(run.folder).acquire(timeout=0):
                run.copy_to(run.folder)
                note(f"Restored {run.folder} from {run.backup_directory}.")


def distinct(stored: list[Stored]) -> list[Stored]:
    """One copy of each ended run, in order of id: the first that finished, or else the first that failed."""
    chosen: dict[str, Stored] = {}
    for status in ("finished", "failed"):
        for copy in stored:
            if copy.record.status == status:
                chosen.setdefault(copy.record.id, copy)
    return [chosen[run_id] for run_id in sorted(chosen)]
