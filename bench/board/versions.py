"""Determine which runs are outdated.

The current version of a dataset is the one that `bench run` or `bench submit` read last. The board's state
stores the order of those reads, because a reverted change reuses old runs and creates no newer record.
Versions that the state does not list are older, and are ordered by the end times of their runs.
"""

import shlex
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from itertools import pairwise

from bench.board.state import DataVersion, State
from bench.data.settings import DataSettings
from bench.files import digest
from bench.records.record import Record

type Recency = tuple[float, float]  # higher is more recent

# `--dataset` and `--data-dir` only locate the files, and the board already identifies the dataset.
_DATA_FLAGS = {
    f"--{name.replace('_', '-')}"
    for name in DataSettings.model_fields.keys() - {"dataset", "data_dir", "skip_bad_files"}
}


class Staleness(IntEnum):
    CURRENT = 0
    SPLIT_CHANGED = 1  # the same audio and labels, which the same options now split differently
    DATA_CHANGED = 2


@dataclass(frozen=True)
class VersionStatus:
    """How the data of a run relates to the current version of its dataset."""

    staleness: Staleness = Staleness.CURRENT
    content_recency: Recency = (0, 0)  # when its audio and labels were last read
    split_recency: Recency = (0, 0)  # when its split was last read

    @property
    def is_outdated(self) -> bool:
        return self.staleness != Staleness.CURRENT

    @property
    def recency(self) -> tuple[bool, Recency, Recency]:
        """A sort key. The current version is the highest."""
        return not self.is_outdated, self.content_recency, self.split_recency


class VersionHistory:
    """The versions of one board's dataset, from its `records` and its `state`."""

    def __init__(self, records: Sequence[Record], state: State) -> None:
        # A placeholder for each content id of `state.current`, whose runs may have been deleted.
        self._recency = {DataVersion(content=content): (1.0, 0.0) for content in state.current}
        for record in sorted(records, key=lambda record: record.ended or 0):
            version = get_data_version(record)
            self._recency[version] = (float(version.content in state.current), record.ended or 0)
        self._recency |= {version: (2.0, index) for index, version in enumerate(state.versions)}
        # Format 1 records have no content id, and take that of a later run on the same split.
        self._content_by_split = {
            version.split_digest: version.content
            for version in sorted(self._recency, key=self._recency.__getitem__)
            if version.content
        }
        with_content = [version for version in self._recency if version.content]
        latest_by_kind = self._select_latest(with_content, lambda version: version.content.split()[0])
        latest_by_options = self._select_latest(with_content, lambda version: version.options)
        self._current_contents = {version.content for version in latest_by_kind}
        self._current_contents &= {version.content for version in latest_by_options}
        self._current_contents -= _find_relabelled_contents(state)
        latest_by_split = self._select_latest(list(self._recency), lambda v: (v.options, v.split_name))
        self._current_splits = {version.split_digest for version in latest_by_split}

    def get_status(self, record: Record) -> VersionStatus:
        split_digest = record.spec.split.data
        content = self._content_by_split.get(split_digest, record.data.content)
        if content and self._recency and content not in self._current_contents:
            staleness = Staleness.DATA_CHANGED
        elif record.spec.fitted_from or split_digest in self._current_splits:
            staleness = Staleness.CURRENT
        else:
            # A content id omits the clips of --eval-table, so only the split digest shows a change to them.
            staleness = Staleness.DATA_CHANGED if "+eval" in content else Staleness.SPLIT_CHANGED
        of_split = [r for version, r in self._recency.items() if version.split_digest == split_digest]
        of_content = [r for version, r in self._recency.items() if content and version.content == content]
        return VersionStatus(
            staleness, max(of_content + of_split, default=(0, 0)), max(of_split, default=(0, 0))
        )

    def _select_latest(
        self, versions: Sequence[DataVersion], get_key: Callable[[DataVersion], Hashable]
    ) -> list[DataVersion]:
        """Return the most recent of `versions` for each key, and all of them in a tie."""
        ordered = sorted(versions, key=self._recency.__getitem__)
        latest = {get_key(version): self._recency[version] for version in ordered}
        return [version for version in versions if self._recency[version] == latest[get_key(version)]]


def get_data_version(record: Record) -> DataVersion:
    split = record.spec.split
    return DataVersion(
        content=record.data.content,
        options=_digest_data_options(record.command),
        split_name=f"{record.spec.protocol} {'folds' if split.folds else split.name} seed{split.seed}",
        split_digest=split.data,
    )


def get_retraining_key(record: Record) -> Hashable:
    """Return a key that a run shares with its command's run after a change to the code or the weights."""
    spec = record.spec
    return record.command, spec.model.name, spec.method, spec.labels, spec.portion, spec.split.data


def update_history(
    state: State, planned: Sequence[Record], stored: Sequence[Record], label_digest: str = ""
) -> State:
    """Return `state` with the data and the runs of the latest command as the current ones.

    Args:
        state: The board's state before the command.
        planned: The records that the command planned, whether it trained or reused them.
        stored: All the records of the board.
        label_digest: The digest of the labels that the command read, before any selection of classes.
    """
    read_versions = dict.fromkeys(map(get_data_version, planned))
    versions = [version for version in state.versions if version not in read_versions]
    planned_ids = {record.id for record in planned}
    keys = {record.id: get_retraining_key(record) for record in stored}
    planned_keys = {keys[run_id] for run_id in planned_ids & keys.keys()}
    replaced_keys = {key for run_id, key in keys.items() if run_id not in planned_ids} & planned_keys
    preferred_runs = {run_id for run_id in state.preferred_runs if keys.get(run_id) not in planned_keys}
    preferred_runs |= {run_id for run_id in planned_ids if keys.get(run_id) in replaced_keys}
    label_digests = state.label_digests | {
        version.content: label_digest for version in read_versions if label_digest
    }
    return state.model_copy(
        update={
            "versions": (*versions, *read_versions),
            "label_digests": label_digests,
            "preferred_runs": tuple(sorted(preferred_runs)),
        }
    )


def _find_relabelled_contents(state: State) -> set[str]:
    """Return the content ids whose labels have changed since, as a read under any `--classes` shows."""
    known = [version.content for version in state.versions if version.content in state.label_digests]
    kinds = {content: content.split()[0].partition("+")[0] for content in known}
    latest = {kinds[content]: state.label_digests[content] for content in known}
    return {content for content in known if state.label_digests[content] != latest[kinds[content]]}


@cache
def _digest_data_options(command: str) -> str:
    return digest(sorted(pair for pair in pairwise(shlex.split(command)) if pair[0] in _DATA_FLAGS))
