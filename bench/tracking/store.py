"""The workspace's own MLflow store: a SQLite file and a folder of artifacts under `runs/`."""

import os
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from bench.console import note
from bench.files import atomic, lock, remove, write_text
from bench.records.record import RECORD_FILE
from bench.records.workspace import Workspace
from bench.tracking.schema import migrate_database

CONFUSION_FILE, BY_CLASS_FILE = SUMMARY_FILES = ("confusion_matrix.png", "by_class.json")
_LOCATIONS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
}


def prepare_environment() -> None:
    """MLflow reads these as it is imported. Its own retries would stall for minutes."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "10")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    # A pooled connection would go on using a database that has been deleted and rebuilt.
    os.environ.setdefault("MLFLOW_SQLALCHEMYSTORE_POOLCLASS", "NullPool")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")


@dataclass(frozen=True)
class LocalStore:
    workspace: Workspace

    @property
    def database(self) -> Path:
        return self.workspace.runs.absolute() / "mlflow.db"

    @property
    def artifacts(self) -> Path:
        return self.database.with_name("mlflow.artifacts")

    @property
    def uri(self) -> str:
        return "sqlite:///" + self.database.as_posix().replace("%", "%25").replace("?", "%3F")

    @property
    def _root_file(self) -> Path:
        return self.database.with_name("mlflow.root")

    def prepare_database(self) -> None:
        """Repair, migrate and relocate an existing database.

        Raises:
            SchemaError: The installed MLflow cannot use the database.
        """
        self.set_aside_if_damaged()
        if self.database.exists():
            prepare_environment()
            with lock(self.database):
                migrate_database(self.database)
        self.follow_move()

    def create(self) -> None:
        """Aside and then moved in, since MLflow cannot open a schema whose creation was cut short."""
        with lock(self.database):
            if self.database.exists():
                return
            prepare_environment()
            from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

            self._clear_artifacts()
            write_text(self._root_file, self.artifacts.as_uri())
            with tempfile.TemporaryDirectory() as scratch, atomic(self.database) as partial:
                SqlAlchemyStore(f"sqlite:///{scratch}/new.db", self.artifacts.as_uri()).engine.dispose()
                shutil.copyfile(Path(scratch, "new.db"), partial)

    def set_aside_if_damaged(self) -> None:
        """The records rebuild it. The file is kept, as it may hold what someone else logged."""
        if not self.database.exists():
            return
        with lock(self.database):
            try:
                with closing(sqlite3.connect(self.database, timeout=60)) as connection:
                    has_runs = connection.execute(
                        "SELECT 1 FROM sqlite_master WHERE name = 'runs'"
                    ).fetchone()
                    if has_runs and connection.execute("PRAGMA quick_check(1)").fetchone() == ("ok",):
                        return
            except sqlite3.OperationalError:  # busy or forbidden, which is no damage
                return
            except sqlite3.DatabaseError:
                pass
            aside = self.database.replace(self.database.with_name(f"mlflow.damaged-{time.time_ns()}.db"))
        note(f"{self.database} was damaged. It is now {aside.name}, and the run records make a new one.")

    def _clear_artifacts(self) -> None:
        """Those of an earlier database are orphans. Files that someone else logged stay."""
        models = [path.parent for path in self.artifacts.rglob(RECORD_FILE)]
        for path in [*models, *(path for name in SUMMARY_FILES for path in self.artifacts.rglob(name))]:
            remove(path)
            with suppress(OSError):
                os.removedirs(path.parent)

    def follow_move(self) -> None:
        """MLflow stores absolute artifact paths: point them at where the workspace is now."""
        if not (self.database.exists() and self._root_file.exists()):
            return
        roots = {"here": self.artifacts.as_uri(), "before": self._root_file.read_text(encoding="utf-8")}
        if roots["here"] == roots["before"]:
            return
        with lock(self.database):
            with closing(sqlite3.connect(self.database, timeout=60)) as connection, connection:
                for table, column in _LOCATIONS.items():
                    connection.execute(
                        f"UPDATE {table} SET {column} = :here || substr({column}, length(:before) + 1) "
                        f"WHERE substr({column}, 1, length(:before)) = :before",
                        roots,
                    )
            write_text(self._root_file, roots["here"])
