"""From `--dataset` to a data set and its table: a plugin, fetched if need be, or the user's own."""

from contextlib import suppress
from pathlib import Path

import pandas as pd
from pydantic import ValidationError

from bench.cache import FETCHED
from bench.console import note
from bench.data.labels.own import read_labelled, shared_columns
from bench.data.settings import DataSettings
from bench.downloads import archives
from bench.errors import InputError, listed
from bench.files import cache_folder, lock, slug, writable_cache
from bench.plugins.dataset import Card, Dataset, Source
from bench.plugins.registry import Registry


def find_dataset(settings: DataSettings, registry: Registry) -> Dataset:
    """A registered name wins over a path: `./esc10` is the folder."""
    known = registry.names("dataset")
    path, *further = settings.dataset_paths
    is_path = path.exists() or path.suffix or path.name != settings.dataset
    columns = settings.columns
    if settings.eval_table:
        columns = shared_columns(columns, path, settings.eval_table)[0]
    if settings.dataset in known or not is_path:
        dataset: Dataset = registry.get("dataset", settings.dataset).value
        if columns:
            raise InputError(
                f"The column options are for your own label table, and {dataset.name} has its own."
            )
        return dataset
    for absent in (one for one in (path, *further) if not one.exists()):
        raise InputError(f"There is no folder or label table at {absent}.")
    name = slug("-".join(own_name(one, registry) for one in (path, *further)))
    whole = path.resolve()
    card_file = whole / f"{whole.name}.card.json" if path.is_dir() else whole.with_suffix(".card.json")
    try:
        card = Card.model_validate_json(card_file.read_bytes()) if card_file.is_file() else Card(title=name)
    except ValidationError as error:
        raise InputError(f"{card_file} is not a data set's card: {error.errors()[0]['msg']}.") from None

    def read(folder: Path) -> pd.DataFrame:
        return read_labelled(path, columns, folder if settings.data_dir else None, settings.lists, further)

    return Dataset(name, card, Source(read))


def own_name(path: Path, registry: Registry) -> str:
    """The board name of a user's set. It is never a named set's, whose published figures it would take."""
    whole = path.resolve()
    name = slug(whole.name if whole.is_dir() else whole.stem)
    return f"{name}-own" if name.lower() in [*registry.names("dataset"), "readme", "index"] else name


def read_source(dataset: Dataset, source: Source, settings: DataSettings) -> pd.DataFrame:
    given = settings.data_dir
    if given is None:
        return fetch(dataset, source, settings.skip_bad_files)
    if archives.is_archive(given):
        return _read(dataset, source, archives.unpacked(given))
    if not given.is_dir():
        raise InputError(f"--data-dir {given} is not a folder, nor a zip or tar archive.")
    return _read(dataset, source, given)


def source_folder(dataset: Dataset, source: Source) -> Path:
    return cache_folder("datasets", source.cache_name or dataset.name)


def fetch(dataset: Dataset, source: Source, may_lack_files: bool = False) -> pd.DataFrame:
    """The source's table, read from the cache once that has every file which the table names."""
    folder = source_folder(dataset, source)
    if source.fetch is None:
        return _read(dataset, source, folder)
    writable_cache("datasets")
    with lock(folder):
        if (folder / FETCHED).exists():
            with suppress(InputError, FileNotFoundError):
                if not _lacking(table := _read(dataset, source, folder)):
                    return table
        note(f"Fetching {dataset.name} into {folder}")
        try:
            source.fetch(folder)
        except (InputError, OSError) as error:
            raise InputError(f"Could not fetch {dataset.name}. {error}{_by_hand(source)}") from error
        folder.mkdir(exist_ok=True)
        (folder / FETCHED).touch()
        table = _read(dataset, source, folder)
    if (lacking := _lacking(table)) and not may_lack_files:
        named = table["path"].nunique()
        raise InputError(
            f"The download of {dataset.name} gave {named - len(lacking):,} of {named:,} clips that its "
            f"tables name. It lacks {listed(lacking)}. The same command tries again, and --skip-bad-files "
            f"goes on without them.{_by_hand(source)}"
        )
    return table


def _read(dataset: Dataset, source: Source, folder: Path) -> pd.DataFrame:
    table = source.read(folder)
    if missing := {"path", "label"} - set(table.columns):
        raise InputError(f"The data set {dataset.name} gave a table without {' and '.join(sorted(missing))}.")
    return table


def _lacking(table: pd.DataFrame) -> list[str]:
    return sorted(Path(path).name for path in set(table["path"]) if not Path(path).exists())


def _by_hand(source: Source) -> str:
    return f"\nOr get it by hand, and give its folder as --data-dir. {source.by_hand}".rstrip()
