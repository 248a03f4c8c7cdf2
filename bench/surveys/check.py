"""`bench data check`: what a data set holds, and what is wrong with it."""

from dataclasses import replace
from typing import Any

import numpy as np

from bench.data.corpus import AUDIO_ELSEWHERE, assemble, scan_clips
from bench.data.rows import read_rows, task_of
from bench.data.sources import find_dataset
from bench.data.splitting.groups import with_recordings
from bench.data.splitting.splits import default_split, make_splits, wants_official
from bench.errors import InputError
from bench.plugins.registry import Registry
from bench.report.document import plain
from bench.runs.facts import data_facts
from bench.runs.settings import Settings
from bench.runs.split_history import open_board

USUAL_TOP_FREQUENCY = 14_000


def check_data(settings: Settings) -> dict[str, Any]:
    registry = Registry(settings.plugin)
    dataset = find_dataset(settings, registry)
    settings = settings.model_copy(update={"skip_bad_files": True})  # listing them is the point
    rows, marks, reading = read_rows(dataset, settings, wants_official(dataset, settings.splits))
    clips = scan_clips(rows)
    good, bad = clips[clips["problem"] == ""], clips[clips["problem"] != ""]
    copies = good[good.duplicated("sound", keep=False)].groupby("sound")["filename"]
    labelled = rows[rows["label"] != ""].drop_duplicates(["path", "label"])
    found: dict[str, Any] = {
        "dataset": dataset.name,
        "task": task_of(marks),
        "labels": marks,
        "read": reading.lines(task_of(marks), rows, settings.group_regex),
        "columns": reading.columns,
        "clips": len(clips),
        "events": int((rows["label"] != "").sum()) if marks in ("strong", "clicks") else 0,
        "groups": clips["group"][clips["group"] != ""].nunique(),
        "grouping": "given" if (clips["group"] != "").all() else "none",
        "classes": labelled["label"].value_counts().sort_index().to_dict(),
        "seconds": good["seconds"].agg(["min", "median", "max", "sum"]).dropna().round(3).to_dict(),
        "rates": good["rate"].value_counts().to_dict(),
        "channels": good["channels"].value_counts().to_dict(),
        "silent": sorted(good["filename"][good["peak"] == 0]),
        "bad_files": dict(sorted(zip(bad["path"], bad["problem"], strict=True))),
        "duplicates": sorted(sorted(names) for _, names in copies),
        "leaks": {},
        "notes": [],
    }
    if (clips["problem"] == "missing").all():
        found["notes"].append(AUDIO_ELSEWHERE)
        return found
    try:
        corpus = assemble(dataset, rows, marks, good, list(reading.notes))
        corpus = replace(corpus, group_conflict=reading.group_conflict)
        corpus, _, history = open_board(settings, registry, corpus)
        corpus = with_recordings(corpus, settings.groups == "auto", history)
        found["notes"], found["grouping"] = list(corpus.notes), corpus.grouping
        if corpus.grouping not in ("given", "none"):
            found["groups"] = corpus.clips["recording"].nunique()
        if (band := corpus.band)[0] > USUAL_TOP_FREQUENCY:
            found["notes"].append(
                f"The sound lies from {band[0] / 1000:.0f} to {band[1] / 1000:.0f} kHz, above what the "
                "models hear by default. Their setting top_frequency raises that."
            )
        official = ["official"] if np.any(good["part"] == "test") else []
        for name in settings.splits or dict.fromkeys([default_split(dataset, corpus), *official]):
            for split in make_splits(dataset, corpus, (name,), settings.split_seed, history=history):
                facts = data_facts(dataset.card, corpus, split)
                found["leaks"][split.name] = {"leaked": facts.leaked, "test": len(split.test)}
                found["notes"] += [text for text in facts.notes if text not in found["notes"]]
    except InputError as error:
        found["notes"] += [str(error)] * (str(error) not in found["notes"])
    return found


def check_text(found: dict[str, Any]) -> str:
    def counts(values: dict[Any, Any], form: str) -> str:
        return ", ".join(form.format(*pair) for pair in values.items()) or "none"

    grouping = f"in {found['groups']:,} groups" if found["groups"] else "ungrouped (see --group-regex)"
    is_guess = found["grouping"] not in ("given", "none")
    grouping += f", guessed from the {found['grouping']}" * is_guess
    share = "seem to share" if is_guess else "share"
    lines = [
        f"{found['dataset']}: {found['clips']:,} clips, {grouping}",
        *found["read"],
        f"Classes ({len(found['classes'])}), with their clips: {counts(found['classes'], '{} {:,}')}",
        f"Durations in seconds: {counts(found['seconds'], '{} {:,}')}",
        f"Sample rates: {counts(found['rates'], '{} Hz ({:,})')}",
        f"Channels: {counts(found['channels'], '{} ({:,})')}",
    ]
    sections = {
        "Missing or unreadable files": [f"{path}: {problem}" for path, problem in found["bad_files"].items()],
        "Silent files": found["silent"],
        "Duplicates (the same audio)": [" = ".join(names) for names in found["duplicates"]],
        "Leaks": [
            f"{name}: {leak['leaked']:,} of {leak['test']:,} test clips {share} a recording with training"
            for name, leak in found["leaks"].items()
            if leak["leaked"]
        ],
    }
    for title, items in sections.items():
        is_unknown = title == "Leaks" and {leak["leaked"] for leak in found["leaks"].values()} != {0}
        nothing = "unknown" if is_unknown else "none"
        lines += [f"{title}: {len(items) or nothing}", *(f"  {item}" for item in items)]
    return "\n".join("  " * line.startswith("  ") + plain(line).strip() for line in [*lines, *found["notes"]])
