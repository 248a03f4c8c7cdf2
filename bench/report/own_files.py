"""Telling a board's files from a user's files of the same name, which are never written over."""

import re
from pathlib import Path

from bench.console import note
from bench.report.plots.canvas import SOFTWARE

# Every page and table that soundbench has written has one of these.
_PAGE = re.compile(
    rb"cannot be told apart share a rank|a range of ranks means that rows"
    rb"|No runs yet\.|No run has finished\.|\A\[\]\s*\Z"
    rb"|\Adataset,model,weights,labels,split,protocol,runs,rank,reference"
    rb'|\A\[\s*{\s*"dataset": .*"synthetic": ',
    re.DOTALL,
)


def is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    content = path.read_bytes()
    return (
        f"Software\0{SOFTWARE}".encode() in content if path.suffix == ".png" else bool(_PAGE.search(content))
    )


def place_for(path: Path) -> Path:
    """`path`, or a name beside it where someone else's file has that one."""
    place = path
    while place.exists() and not is_ours(place) and (place.is_dir() or place.stat().st_size):
        place = place.with_suffix(f".soundbench{place.suffix}")
    if place != path and not place.exists():
        note(f"{path} was not written by soundbench, and is left alone. The board's own is {place.name}.")
    return place
