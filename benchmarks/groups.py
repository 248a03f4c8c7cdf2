"""Measure group inference on real sets with their groups withheld, and print a Markdown table.

python benchmarks/groups.py esc10=DIR esc50=DIR desed-dcase=DIR noise-of-life=DIR nips4bplus-tags=DIR
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from bench.data.corpus import load_corpus
from bench.data.settings import DataSettings
from bench.data.splitting.groups import with_recordings
from bench.data.splitting.splits import make_splits
from bench.plugins.dataset import Card, Dataset, Source
from bench.plugins.registry import Registry

SPLIT_SEEDS = range(20)
UNIONS = [("esc10", "noise-of-life"), ("esc50", "noise-of-life", "nips4bplus-tags"), ("esc10", "desed-dcase")]


def read_clips(name: str, directory: Path) -> pd.DataFrame:
    """Return a row for each clip, with its first label and its true `source`, which may be empty."""
    rows = Registry().get("dataset", name).value.source.read(directory).drop_duplicates("path")
    sources = rows.get("group", pd.Series("", rows.index)).astype(str)
    sources = sources.mask(sources.str.startswith("synthetic/"), "")
    filenames = [Path(path).relative_to(directory).as_posix() for path in rows["path"]]
    return pd.DataFrame(
        {
            "path": rows["path"].map(str),
            "filename": filenames,
            "label": f"{name} " + rows["label"],
            "source": sources.mask(sources != "", f"{name} " + sources),
        }
    )


def measure_groups(clips: pd.DataFrame, may_infer: bool) -> tuple[str, str, int, int]:
    """Return the leaking test clips, the groups for each true source, the groups, and the largest's size."""
    dataset = Dataset("clips", Card(title="clips"), Source(lambda _: clips.drop(columns="source")))
    corpus = with_recordings(load_corpus(dataset, DataSettings(dataset="clips")), may_infer)
    sources = corpus.clips["path"].map(clips.set_index("path")["source"]).to_numpy(str)
    groups, is_known = corpus.clips["likely"].to_numpy(), sources != ""
    sizes = np.bincount(groups)
    if not is_known.any():
        return "", "", len(sizes), int(sizes.max())
    fractions = []
    for seed in SPLIT_SEEDS:
        (split,) = make_splits(dataset, corpus, ("8:2",), seed)
        test_sources = sources[split.test][is_known[split.test]]
        fractions.append(np.isin(test_sources, np.delete(sources, split.test)).mean())
    ratio = len(set(groups[is_known])) / len(set(sources[is_known]))
    return f"{np.mean(fractions):.1%}", f"{ratio:.2f}", len(sizes), int(sizes.max())


def main() -> None:
    arguments = (argument.split("=", 1) for argument in sys.argv[1:])
    tables = {name: read_clips(name, Path(directory).absolute()) for name, directory in arguments}
    print("| set | clips | leak, ungrouped | names | leak | groups per source | groups | largest |")
    print("| --- " * 8 + "|")
    for names in [*((name,) for name in tables), *(union for union in UNIONS if set(union) <= set(tables))]:
        clips = pd.concat([tables[name] for name in names], ignore_index=True)
        letters = np.random.default_rng(0).choice(list("abcdefghijklmnopqrstuvwxyz"), (len(clips), 12))
        renamed = clips.assign(filename=["".join(row) + ".wav" for row in letters])
        start = f"| {' + '.join(names)} | {len(clips):,} | {measure_groups(clips, False)[0]}"
        for kind, table in (("original", clips), ("random", renamed)):
            print(start, kind, *measure_groups(table, True), sep=" | ", end=" |\n", flush=True)
            start = "| | |"


if __name__ == "__main__":
    main()
