"""Keeping MLflow up with the records, from a thread of its own, so that it can never hold up training.

A small file beside each record says, for each store, whether that store has the run's last state.
"""

import os
import re
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import Timeout

from bench.console import note
from bench.errors import InputError
from bench.files import digest, lock
from bench.plugins.registry import Registry
from bench.records.record import Record
from bench.records.workspace import Workspace
from bench.tracking.plugin_sources import save_plugin_sources
from bench.tracking.schema import SchemaError
from bench.tracking.store import LocalStore

if TYPE_CHECKING:
    from bench.tracking.view import MlflowView

State = tuple[Record, bool] | None  # a record, and whether it was interrupted; None: read it, if it is idle
RETRY_SECONDS = 20.0
QUIET_SECONDS = 10.0
LIVE_SECONDS = 2.0  # between rounds of updates


def without_credentials(text: str) -> str:
    """`text` without the user, password and query of any URI in it."""
    return re.sub(r"(://[^\s?]*)\?\S*", r"\1", re.sub(r"://\S*@", "://", text))


def _experiment_name(uri: str | None, given: str | None) -> str | None:
    if not uri:
        if given:
            raise InputError(
                "--mlflow-experiment names an experiment on a server, so it needs --tracking-uri. "
                "The workspace's own store has one for each data set."
            )
        return None
    name = given or os.environ.get("MLFLOW_EXPERIMENT_NAME") or None
    if uri.startswith("databricks") and not (name or "").startswith("/"):
        raise InputError(
            "Databricks names an experiment by its path. Give one: --mlflow-experiment /Shared/soundbench."
        )
    return name


class Tracker:
    def __init__(
        self,
        workspace: Workspace,
        uri: str | None = None,
        experiment: str | None = None,
        registry: Registry | None = None,
    ) -> None:
        """`registry` holds the command's plugin files, which are stored with the models that they define."""
        self._registry = registry or Registry()
        self._workspace, self._uri = workspace, uri or os.environ.get("MLFLOW_TRACKING_URI") or None
        if self._uri and not re.match(r"databricks$|(?!file:)[\w+]+://", self._uri):
            raise InputError("The tracking URI must be a server (http://...) or a database (sqlite:///...).")
        self._experiment = _experiment_name(self._uri, experiment)
        where = " ".join(filter(None, [without_credentials(self._uri or ""), self._experiment]))
        self._mark = f".mlflow-{digest(where) if where else 'workspace'}"
        self._waiting: dict[Path, State] = {}
        self._refused: dict[Path, State] = {}  # by a store that is up; not offered again until the end
        self._local = LocalStore(workspace)
        self._guard = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._view: MlflowView | None = None
        self._failure = ""
        self._schema_error: SchemaError | None = None  # permanent, so the store is not opened again

    def catch_up(self, also: Collection[Path] = ()) -> None:
        """Queue the runs that this store is owed: those once meant for it, and those of `also`.

        Other runs are not sent to a server unasked. The workspace's own store takes them all.
        """
        try:
            self._local.prepare_database()
        except SchemaError as error:
            if not self._uri:
                self._report_schema_error(error)
        wanted = set(also)
        is_new = not self._uri and not self._local.database.exists()
        for folder in self._workspace.run_folders():
            mark = folder / self._mark
            state = mark.read_text() if mark.exists() else None
            if is_new or (state != "sent" and (state is not None or folder in wanted or not self._uri)):
                self._queue(folder, None)

    def show(self, record: Record, folder: Path, interrupted: bool = False) -> None:
        save_plugin_sources(record, folder, self._registry)
        self._queue(folder, (record, interrupted))

    def close(self) -> None:
        """Send what is left. A store that fails is given up at once."""
        self._closing.set()
        if self._thread.ident:
            self._thread.join(QUIET_SECONDS)
            if self._thread.is_alive():
                note(f"Sending {len(self._waiting)} runs to MLflow.")
            self._thread.join()
        if self._waiting:
            where = without_credentials(self._uri or "the workspace")
            note(
                f"MLflow at {where} lacks {len(self._waiting)} runs ({self._failure}). "
                "They are safe on disk, and the next `bench run` or `bench ui` sends them."
            )

    def _report_schema_error(self, error: SchemaError) -> None:
        self._schema_error, self._failure = error, "its database has an unsupported schema"
        note(f"MLflow tracking is off for this command. {error}")

    def _queue(self, folder: Path, state: State) -> None:
        with self._guard:
            with suppress(OSError):
                (folder / self._mark).write_text("owed")
            self._waiting[folder] = state
            if not self._thread.ident:
                self._thread.start()

    def _work(self) -> None:
        while True:
            is_last_round = self._closing.is_set()
            started = time.monotonic()
            is_up = self._send_round(is_last_round)
            if is_last_round or (self._closing.is_set() and not is_up):
                return
            self._closing.wait(max(LIVE_SECONDS, time.monotonic() - started) if is_up else RETRY_SECONDS)

    def _send_round(self, is_last: bool) -> bool:
        """False if the store is down. A run that it refuses holds up no other."""
        if self._schema_error:
            return False
        for folder, state in list(self._waiting.items()):
            if not is_last and folder in self._refused and self._refused[folder] is state:
                continue
            started = time.monotonic()
            try:
                self._send(folder)
            except SchemaError as error:
                self._report_schema_error(error)
                return False
            except Exception as error:  # whatever a store or its network raises, training goes on
                self._failure = self._describe(error)
                if not (self._view and self._view.took_since(started)):
                    return False
                self._refused[folder] = state
        return True

    def _send(self, folder: Path) -> None:
        from bench.tracking.view import MlflowView

        self._view = self._view or MlflowView(self._local, self._uri, self._experiment)
        state = self._waiting[folder]
        record, interrupted = state or (None, False)
        if state is None:
            with suppress(Timeout, InputError, FileNotFoundError), lock(folder).acquire(timeout=0):
                record = Record.read(folder)
                interrupted = record.status == "running"
                save_plugin_sources(record, folder, self._registry)
        if record:
            self._view.show(record, folder, interrupted)
        with self._guard:
            if self._waiting[folder] is state:
                del self._waiting[folder]
                if record and (interrupted or record.status != "running"):
                    (folder / self._mark).write_text("sent")

    def _describe(self, error: Exception) -> str:
        text = (str(error).splitlines() or [repr(error)])[0]
        secret = re.search(r"://[^:]*:(.+)@", self._uri or "")
        return without_credentials(text.replace(secret[1], "***") if secret else text)[:200]
