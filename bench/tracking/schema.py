"""Checks and migrates the schema of an MLflow database.

MLflow itself either refuses an earlier schema or migrates it in place, without a backup and outside a
transaction. These functions therefore run before MLflow opens a database.
"""

import logging
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from bench.console import note
from bench.errors import InputError
from bench.files import atomic
from bench.memo import remembered

LOCK_TIMEOUT_SECONDS = 60


class SchemaError(InputError):
    """The installed MLflow cannot use a database's schema. The database is unchanged."""


def check_external_database(uri: str) -> None:
    """Raise `SchemaError` unless the database at `uri` has the current schema or no MLflow tables."""
    from alembic.migration import MigrationContext
    from mlflow.store.db.utils import create_sqlalchemy_engine
    from sqlalchemy import inspect, make_url

    url = make_url(uri)
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
        return
    engine = create_sqlalchemy_engine(uri)
    try:
        with engine.connect() as connection:
            if not inspect(connection).has_table("experiments"):
                return
            revision = MigrationContext.configure(connection).get_current_revision()
    finally:
        engine.dispose()
    if _needs_migration(revision, "The tracking database"):
        raise SchemaError(
            f"The tracking database has schema revision {revision}, and MLflow {version('mlflow')} requires "
            f"{_get_known_revisions()[0]}. soundbench migrates only the workspace's own database. Back this "
            "one up and run `mlflow db upgrade URI`, or pass the URI of an MLflow server that uses it."
        )


def migrate_database(path: Path) -> None:
    """Migrate the SQLite database at `path` to the current schema, and keep a backup beside it.

    The migration runs on a copy, which replaces the content of `path` in one transaction.

    Raises:
        SchemaError: The schema is newer than the installed MLflow's, or the migration failed.
    """
    try:
        with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS)) as connection:
            revision = _read_revision(connection)
            if not _needs_migration(revision, str(path)):
                return
            # Holds the lock until the connection closes, so that no write between copy and swap is lost.
            connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
            backup_path = path.with_name(f"{path.stem}.backup-{time.time_ns()}.db")
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
                copy_path = Path(temporary_directory, "migrated.db")
                with atomic(backup_path) as partial_path:
                    with closing(sqlite3.connect(partial_path)) as backup:
                        connection.backup(backup)
                    shutil.copymode(path, partial_path)
                    shutil.copyfile(partial_path, copy_path)
                    _upgrade_schema(copy_path)
                with closing(sqlite3.connect(copy_path)) as migrated:
                    migrated.backup(connection)
    except SchemaError:
        raise
    except Exception as error:  # a migration script can raise any type
        cause = (str(error).splitlines() or [repr(error)])[0]
        raise SchemaError(
            f"Could not check or migrate the schema of {path} for MLflow {version('mlflow')} ({cause}). "
            "The file is unchanged. Close other programs that use it and retry, or move it elsewhere, and "
            "the run records rebuild it."
        ) from error
    note(f"Migrated {path} to the schema of MLflow {version('mlflow')}. The backup is {backup_path.name}.")


def _read_revision(connection: sqlite3.Connection) -> str | None:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchone():
        return None
    row = connection.execute("SELECT version_num FROM alembic_version").fetchone()
    return str(row[0]) if row else None


def _needs_migration(revision: str | None, database_name: str) -> bool:
    """Return whether `revision` precedes the current one. Raise `SchemaError` if it is unknown."""
    known_revisions = _get_known_revisions()
    if revision is not None and revision not in known_revisions:
        raise SchemaError(
            f"{database_name} has schema revision {revision}, which is newer than the installed MLflow "
            f"{version('mlflow')} supports. It is unchanged. Upgrade MLflow to open it."
        )
    return revision != known_revisions[0]


@cache
def _get_known_revisions() -> list[str]:
    """Return the installed MLflow's revisions, latest first. Memoized on disk, as importing it is slow."""

    def read_migration_scripts() -> str:
        from alembic.script import ScriptDirectory

        scripts = ScriptDirectory(str(files("mlflow.store.db_migrations")))
        return " ".join(script.revision for script in scripts.walk_revisions())

    return remembered("mlflow-revisions", version("mlflow"), read_migration_scripts).split()


def _upgrade_schema(path: Path) -> None:
    from mlflow.db import upgrade

    logging.getLogger("alembic").setLevel(logging.ERROR)
    upgrade.main([f"sqlite:///{path.as_posix()}"], standalone_mode=False)
