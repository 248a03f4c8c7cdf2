"""Building a strongly labelled set of soundscapes, in DESED's format, from a set of clips."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soundfile

from bench.console import note, with_bar
from bench.data.corpus import Corpus
from bench.data.labels.writing import table_text
from bench.data.mixer.pools import Pool, make_pools
from bench.data.mixer.settings import MixSettings
from bench.data.mixer.soundscape import Composer
from bench.data.splitting.groups import with_recordings
from bench.errors import InputError, listed, unknown
from bench.files import atomic, lock, write_text
from bench.plugins.dataset import Card


def mix(clips: pd.DataFrame, out: Path, settings: MixSettings, card: Card | None = None) -> Path:
    """Write mixtures of `clips` (path, label, optional group and fold) to `out`, and return their table.

    Mixtures that share a source recording share a group and a fold.
    """
    out = out.resolve()
    rng = np.random.default_rng(settings.seed)
    folds = make_pools(_usable(clips, settings), settings.folds, rng)
    if (pools := sum(map(len, folds))) < 2 * len(folds):
        note(
            f"There are too few source recordings for two pools in every fold, so only {pools} were made. A "
            "fold with one pool has an interval of 0 to 1 on its own: run with --splits folds, which pools "
            "them."
        )
    try:
        # Not lock(out), which the caller of a data set's `fetch` may hold.
        with lock(out.with_name(f"{out.name}.mixing")):
            if out.exists() and (not out.is_dir() or any(out.iterdir())):
                raise InputError(f"{out} already exists and is not an empty folder. Choose a new one.")
            with atomic(out) as scratch:
                written = _write_audio(folds, scratch / "audio", settings, rng)
                sources = list(with_bar(written, "Mixing", settings.count))
                write_text(scratch / f"{out.name}.tsv", _table(sources))
                record = {"settings": settings.model_dump(), "mixtures": sources}
                _write_json(scratch / f"{out.name}.sources.json", record)
                _write_json(scratch / f"{out.name}.card.json", _card(card, settings).model_dump())
    except (OSError, soundfile.SoundFileError) as error:
        raise InputError(f"Cannot write the mixtures to {out}: {error}") from None
    return out / f"{out.name}.tsv"


def mix_corpus(corpus: Corpus, out: Path, settings: MixSettings, card: Card, may_guess: bool) -> Path:
    if corpus.marks != "clips":
        raise InputError(f"The mixer takes clips with one label each, which {corpus.name} does not have.")
    corpus = with_recordings(corpus, may_guess)
    corpus.require_consistent_groups()
    clips = corpus.clips
    copies = clips.groupby("certain")
    in_one_fold = (clips["fold"] != "") & (
        copies["fold"].transform("nunique") == 1
    )  # and so on one side already
    groups = clips["recording"].where(in_one_fold, copies["recording"].transform("min"))
    return mix(clips.assign(group=groups), out, settings, card)


def _usable(clips: pd.DataFrame, settings: MixSettings) -> pd.DataFrame:
    """The clips of the chosen classes, each with a name that holds no absolute path."""
    if "onset" in clips and clips["onset"].notna().any():
        raise InputError("The mixer takes clips with one label each, and this set has timed events.")
    clips = clips[clips["label"].fillna("") != ""].drop_duplicates(["path", "label"])
    classes = sorted(set(clips["label"]))
    for name in (*settings.backgrounds, *settings.events):
        if name not in classes:
            raise unknown("class", name, classes)
    if (several := clips["path"].duplicated(keep=False)).any():
        note(f"{clips['path'][several].nunique():,} clips have several labels, and are left out.")
        clips = clips[~several]
    if settings.events:
        clips = clips[clips["label"].isin([*settings.events, *settings.backgrounds])]
    if clips["label"].isin(settings.backgrounds).all():
        raise InputError("No clip is left for the events. Leave a class out of the backgrounds.")
    paths = [Path(path).absolute() for path in clips["path"]]
    if missing := [path for path in paths if not path.is_file()]:
        raise InputError(f"These clips are missing: {listed(missing)}.")
    root = os.path.commonpath([path.parent for path in paths])
    names = [path.relative_to(root).as_posix() for path in paths]
    return clips.assign(filename=names).sort_values("filename", ignore_index=True)


def _write_audio(
    folds: list[list[Pool]], folder: Path, settings: MixSettings, rng: np.random.Generator
) -> Iterator[dict[str, Any]]:
    """Write equally many mixtures for each fold, pool by pool, and say what went into each."""
    folder.mkdir(parents=True)
    names = (f"mix{number:0{len(str(settings.count))}d}.wav" for number in range(settings.count))
    for turn, pools in enumerate(folds):
        for half, pool in enumerate(pools):
            composer = Composer(pool, settings, rng)
            for _ in range(turn, settings.count, len(folds))[half :: len(pools)]:
                mixture, name = composer.compose(), next(names)
                soundfile.write(folder / name, mixture.samples, settings.rate, "PCM_16")
                where = {"filename": name, "group": pool.name, "fold": pool.fold}
                yield {**where, "background": mixture.background, "events": mixture.events}


def _table(sources: list[dict[str, Any]]) -> str:
    """A row an event, and as in DESED a row with no times or label for a mixture with no event."""
    rows = [{**mixture, **event} for mixture in sources for event in mixture["events"] or [{}]]
    keys = ["filename", "onset", "offset", "label", "group", "fold"]
    header = [key.replace("label", "event_label") for key in keys]
    return table_text([header, *([row.get(key) for key in keys] for row in rows)], "\t")


def _card(source: Card | None, settings: MixSettings) -> Card:
    source = source or Card(title="labelled clips")
    how = (
        f"{settings.count:,} synthetic mixtures of {settings.seconds:g} s (seed {settings.seed}): "
        f"{settings.min_events} to {settings.max_events} events each, at most {settings.max_overlap} at "
        f"once, {settings.min_snr:g} to {settings.max_snr:g} dB over a background of "
        f"{' or '.join(settings.backgrounds) or 'pink noise'}."
    )
    labels = (
        "Event times come from each source clip's energy, not from a listener. "
        "Mixtures of different groups share no source recording."
    )
    return Card(
        title=f"Soundscapes mixed from {source.title}",
        source=source.source,
        licence=source.licence,
        citation=source.citation,
        synthetic=True,
        origins=source.origins,
        notes=(how, labels),
    )


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
