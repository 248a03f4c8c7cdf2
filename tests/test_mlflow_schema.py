"""MLflow databases whose schema differs from the installed MLflow's."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from support import ROOT, TINY, cli, clip_set, mlflow_runs, records
from test_mlflow_server import free_port
from test_mlflow_store import sync

import bench
from bench import api
from bench.records.workspace import Workspace
from bench.tracking import schema, ui
from bench.tracking.store import LocalStore

MLFLOW_2_17_REVISION = "f5a4f2784254"  # has no logged_models table
MLFLOW_3_10_REVISION = "1b5f0d9ad7c1"
USER_ROWS = """
INSERT INTO experiments (experiment_id, name, artifact_location, lifecycle_stage)
    VALUES (7, 'notebook', 'file:///previous/mlflow.artifacts/notebook', 'active');
INSERT INTO runs (run_uuid, name, experiment_id, status, lifecycle_stage, source_type, user_id, start_time,
                  artifact_uri)
    VALUES ('abc', 'manual', 7, 'FINISHED', 'active', 'LOCAL', 'user', 1, 'file:///previous/mlflow.artifacts/a');
INSERT INTO params (run_uuid, key, value) VALUES ('abc', 'gain', '3');
INSERT INTO tags (run_uuid, key, value) VALUES ('abc', 'mlflow.note.content', 'my note');
INSERT INTO metrics (run_uuid, key, value, timestamp, step, is_nan) VALUES ('abc', 'loss', 0.5, 1, 0, 0);
INSERT INTO registered_models (name, creation_time, last_updated_time) VALUES ('doorbell', 1, 1);
"""


def execute_sql(database, script):
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(script)


def dump_database(database):
    with closing(sqlite3.connect(database)) as connection:
        return list(connection.iterdump())


@pytest.fixture(scope="module")
def databases(tmp_path_factory):
    """A database with a user's rows for each kind of schema, built by MLflow's own migration scripts."""
    from alembic import command
    from alembic.script import ScriptDirectory
    from mlflow.store.db.utils import _get_alembic_config
    from mlflow.store.tracking.dbmodels.initial_models import Base
    from sqlalchemy import NullPool, create_engine

    directory = tmp_path_factory.mktemp("databases")
    uri = f"sqlite:///{directory}/template.db"
    config = _get_alembic_config(uri)
    scripts = ScriptDirectory.from_config(config)
    revisions = {
        "2.17": MLFLOW_2_17_REVISION,
        "3.10": MLFLOW_3_10_REVISION,
        "previous": scripts.get_revision("head").down_revision,
        "newer": "head",
    }
    Base.metadata.create_all(create_engine(uri, poolclass=NullPool))
    paths = {}
    for name, revision in revisions.items():
        command.upgrade(config, revision)
        paths[name] = shutil.copy(directory / "template.db", directory / f"{name}.db")
        execute_sql(paths[name], USER_ROWS)
    execute_sql(paths["newer"], "UPDATE alembic_version SET version_num = 'ffffffffffff'")
    return paths


@pytest.fixture
def workspace(tmp_path):
    return shutil.copytree(ROOT / "tests/stored/format1", tmp_path / "100% workspace")


def install_database(source, workspace):
    return shutil.copy(source, workspace / "runs/mlflow.db")


def get_runs(workspace, experiment):
    return mlflow_runs(LocalStore(Workspace(workspace)).uri, experiment)


def assert_migrated(workspace, source):
    client, (run,) = get_runs(workspace, "notebook")
    assert (run.data.params, run.data.tags["mlflow.note.content"]) == ({"gain": "3"}, "my note")
    assert [metric.value for metric in client.get_metric_history("abc", "loss")] == [0.5]
    assert [model.name for model in client.search_registered_models()] == ["doorbell"]
    (backup,) = workspace.glob("runs/mlflow.backup-*.db")
    assert dump_database(backup) == dump_database(source)


@pytest.mark.parametrize("name", ["2.17", "3.10", "previous"])
def test_ui_migrates_an_earlier_schema_once(databases, workspace, name, monkeypatch):
    install_database(databases[name], workspace)
    (workspace / "runs/mlflow.root").write_text("file:///previous/mlflow.artifacts")
    monkeypatch.setattr("mlflow.cli.server", (server_calls := []).append)
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    for _ in range(2):
        ui.serve(Workspace(workspace), "127.0.0.1", free_port())
    assert len(server_calls) == 2
    assert_migrated(workspace, databases[name])
    assert get_runs(workspace, "notebook")[1][0].info.artifact_uri.startswith(workspace.as_uri())
    assert [run.info.status for run in get_runs(workspace, "tones")[1]] == ["FINISHED"]


def test_run_migrates_an_earlier_schema(databases, tmp_path):
    (tmp_path / "runs").mkdir()
    install_database(databases["previous"], tmp_path)
    bench.run(dataset=clip_set(tmp_path / "tones"), models="tiny", plugin=TINY, epochs=1, workspace=tmp_path)
    assert_migrated(tmp_path, databases["previous"])
    assert [run.info.status for run in get_runs(tmp_path, "tones")[1]] == ["FINISHED"]


def test_forget_migrates_an_earlier_schema(databases, workspace):
    install_database(databases["previous"], workspace)
    api.forget([min(records(workspace))], workspace)
    assert_migrated(workspace, databases["previous"])


def test_migration_includes_rows_in_the_write_ahead_log(databases, workspace, tmp_path):
    source = shutil.copy(databases["previous"], tmp_path / "source.db")
    with closing(sqlite3.connect(source)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; UPDATE runs SET name = 'renamed';")
        install_database(source, workspace)
        shutil.copy(f"{source}-wal", workspace / "runs/mlflow.db-wal")
    sync(workspace)
    assert_migrated(workspace, source)
    assert get_runs(workspace, "notebook")[1][0].info.run_name == "renamed"


def test_migration_excludes_other_writers(databases, workspace, monkeypatch):
    database, upgrade_schema = install_database(databases["previous"], workspace), schema._upgrade_schema

    def upgrade_during_write(path):
        with closing(sqlite3.connect(database, timeout=0)) as writer, pytest.raises(sqlite3.OperationalError):
            writer.execute("UPDATE runs SET name = 'lost'")
        upgrade_schema(path)

    monkeypatch.setattr(schema, "_upgrade_schema", upgrade_during_write)
    schema.migrate_database(database)
    assert_migrated(workspace, databases["previous"])


def test_failed_migration_leaves_the_database_unchanged(databases, workspace):
    database = install_database(databases["3.10"], workspace)
    execute_sql(database, "CREATE TABLE issues (id)")  # conflicts with the second pending migration
    content, run_ids = database.read_bytes(), list(records(workspace))
    with pytest.raises(bench.InputError, match=r"migrate the schema .*issues already exists.*unchanged"):
        api.forget(run_ids, workspace)
    assert database.read_bytes() == content and list(records(workspace)) == run_ids
    assert not list(workspace.glob("runs/*backup*"))


@pytest.mark.parametrize("command", ["ui", "forget"])
def test_newer_schema_is_an_input_error(databases, workspace, command):
    database, run_ids = install_database(databases["newer"], workspace), list(records(workspace))
    arguments = ["--port", free_port()] if command == "ui" else run_ids
    (message,) = cli(command, *arguments, "--workspace", workspace, status=2).stderr.splitlines()
    assert "ffffffffffff, which is newer" in message and "Upgrade MLflow" in message
    assert database.read_bytes() == databases["newer"].read_bytes() and list(records(workspace)) == run_ids


def test_newer_schema_leaves_runs_pending(databases, workspace, capsys):
    database = install_database(databases["newer"], workspace)
    sync(workspace)
    assert capsys.readouterr().err.count("Upgrade MLflow") == 1
    assert database.read_bytes() == databases["newer"].read_bytes()
    install_database(databases["previous"], workspace)
    sync(workspace)
    assert len(get_runs(workspace, "tones")[1]) == 1


@pytest.mark.parametrize(("name", "advice"), [("3.10", "mlflow db upgrade"), ("newer", "Upgrade MLflow")])
def test_external_database_is_never_migrated(databases, workspace, tmp_path, capsys, name, advice):
    database = shutil.copy(databases[name], tmp_path / "team.db")
    sync(workspace, f"sqlite:///{database}")
    assert capsys.readouterr().err.count(advice) == 1
    assert database.read_bytes() == databases[name].read_bytes()


def test_external_database_is_created_and_reopened(workspace, tmp_path):
    uri = f"sqlite:///{tmp_path}/new/team.db"
    for experiment in ("first", "second"):
        sync(workspace, uri, experiment)
        assert len(mlflow_runs(uri, experiment)[1]) == len(records(workspace))
