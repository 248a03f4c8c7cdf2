"""Labels that a folder's layout gives: a subfolder for each class, perhaps within parts or folds."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from bench.console import note
from bench.data.audio.files import EXTENSIONS
from bench.data.labels.parts import PARTS
from bench.data.labels.spelling import one_spelling, tidy
from bench.errors import InputError, listed

_FOLD = re.compile(r"fold[ _-]?(\d+)", re.IGNORECASE)
_LAYOUT = "Put each clip in a folder named for its class, or give a label table."


def read_class_folders(root: Path, paths: Sequence[Path], columns: Mapping[str, str]) -> pd.DataFrame:
    if not paths:
        raise InputError(f"{root} holds no audio files ({', '.join(sorted(EXTENSIONS))}).")
    if columns:
        raise InputError(f"Columns were named, and {root} holds no label table that has them.")
    names = [path.parts[len(root.parts) :] for path in paths]
    outer = _outer_role(root, names)
    level = 1 if outer else 0
    if loose := ["/".join(name) for name in names if len(name) < level + 2]:
        raise InputError(f"{root} has audio outside any class folder: {listed(loose)}. {_LAYOUT}")
    clips = {
        "filename": ["/".join(name) for name in names],
        "label": _classes([("/".join(name[:level]), tidy(name[level])) for name in names]),
    }
    if outer == "part":
        clips["part"] = [PARTS[name[0].lower()] for name in names]
    elif outer == "fold":
        clips["fold"] = [_FOLD.sub(r"\1", name[0]) for name in names]
    elif all(len(name) > 2 and name[1].lower() in PARTS for name in names):  # CLASS/train, CLASS/test
        clips["part"] = [PARTS[name[1].lower()] for name in names]
    if all("_nohash_" in name[-1] for name in names):  # Speech Commands puts the speaker before that
        clips["group"] = [name[-1].partition("_nohash_")[0] for name in names]
    if "part" in clips and len(set(clips["part"])) == 1:  # as when train/ alone was unpacked
        del clips["part"]
    return pd.DataFrame({"path": paths, **clips})


def _classes(folders: Sequence[tuple[str, str]]) -> list[str]:
    """From each clip's outer and class folder. `train/dog` is `test/Dog`; `Cm7` is not `CM7` beside it."""
    labels = pd.Series([label for _, label in folders])
    merged = one_spelling(labels)
    beside = Counter((outer, name) for (outer, _), name in set(zip(folders, merged, strict=True)))
    distinct = {name for (_, name), count in beside.items() if count > 1}
    if distinct:
        alike = sorted(set(labels[merged.isin(distinct)]))
        note(f"These folders are spelt nearly the same, and are a class each: {listed(alike)}.")
    return labels.where(merged.isin(distinct), merged).tolist()


def _outer_role(root: Path, names: Sequence[tuple[str, ...]]) -> str:
    """`part` or `fold`, if that is what the top folders are. Empty if they are classes."""
    tops = sorted({name[0] for name in names if len(name) > 1})
    parts = [top for top in tops if top.lower() in PARTS]
    folds = [top for top in tops if _FOLD.fullmatch(top)]
    if tops and tops in (parts, folds):
        return "part" if parts else "fold"
    # A train is also a sound, so a folder of that name is a class where it is laid out like the rest.
    if [part.lower() for part in parts] == ["train"] and not folds:
        flat = {name[0] for name in names if len(name) == 2}
        if parts[0] in flat or (not flat and len(tops) > 2):
            return ""
    if parts or folds:
        others = [top for top in tops if top not in (parts or folds)]
        raise InputError(
            f"{root} mixes folders of a split ({listed(parts or folds)}) with others ({listed(others)}). "
            "Lay it out as CLASS/clip.wav, or as train/CLASS/clip.wav and test/CLASS/clip.wav."
        )
    return ""
