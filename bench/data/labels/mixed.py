"""One table with times for some clips, and tags or clicks for others."""

import numpy as np
import pandas as pd

from bench.data.labels.lists import tags_in
from bench.data.labels.spelling import KnownNames
from bench.data.labels.times import FEW_POINTS, Numbers
from bench.metrics.arrays import Bools


def mixed_kinds(
    names: list[str], labels: list[str], onset: Numbers, offset: Numbers, clicks: Numbers | None
) -> dict[str, list[str]]:
    """Each row's kind under `marks`, or nothing if the clips are all of one kind.

    It fills in the times of tags and clicks. A clip with rows of two kinds is left as it is, to be refused.
    """
    is_labelled, is_blank = (
        np.array([bool(label) for label in labels], bool),
        np.isnan(onset) & np.isnan(offset),
    )
    at = np.where(is_blank, np.nan if clicks is None else clicks, np.where(onset == offset, onset, np.nan))
    is_click = is_labelled & (at >= 0)
    if not is_blank[is_click].any() and is_click.sum() <= FEW_POINTS * is_labelled.sum():
        is_click[:] = False  # slips of the mouse, among timed events
    file = pd.factorize(np.array(names, object))[0]

    def whole_clips(rows: Bools) -> Bools:
        return np.isin(file, file[rows]) & ~np.isin(file, file[is_labelled & ~rows])

    tagged, clicked = whole_clips(is_labelled & is_blank & ~is_click), whole_clips(is_click)
    if not (tagged | clicked).any() or not (offset > onset).any():
        return {}
    for rows, time in ((tagged & is_labelled, np.zeros(len(at))), (clicked & is_labelled, at)):
        onset[rows] = offset[rows] = time[rows]
    return {"marks": np.select([tagged, clicked], ["weak", "clicks"], "strong").tolist()}


def with_tags_apart(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each class of a tagged clip's cell, such as `cat,dog`."""
    if "marks" not in table:
        return table
    is_tag = table["marks"] == "weak"
    timed = KnownNames(table["label"][~is_tag].tolist())
    tags = {cell: tags_in(cell, timed) or [""] for cell in set(table["label"][is_tag].tolist())}
    names = [tags[cell] if tag else [cell] for cell, tag in zip(table["label"].tolist(), is_tag, strict=True)]
    return table.assign(label=pd.Series(names, table.index, object)).explode("label", ignore_index=True)
