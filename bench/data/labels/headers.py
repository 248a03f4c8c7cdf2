"""Which of a label table's columns plays which role, going by its header."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from bench.data.audio.files import EXTENSIONS
from bench.data.labels.sheets import Sheet, excerpt
from bench.errors import InputError, listed, unknown

# For each role, tiers of headers as `key` spells them. An earlier tier wins; two in a tier are ambiguous.
SYNONYMS = {
    "filename": (
        "filename",
        "slicefilename fname audiofilename wavfilename ytid",
        "filepath path audiopath wavpath relativepath fullpath",
        "beginpath",
        "beginfile",
        "file audiofile wavfile soundfile filenames files",
        "wav audio clip clipname",
        "recording name",
    ),
    "label": (
        "eventlabel",
        "label eventlabels",
        "class classname classlabel labelname category scenelabel eventclass soundclass",
        "commonname",
        "species",
        "labels positivelabels classes event sound prediction predicted predictedlabel",
        "target tag tags choice",
        "annotation calltype",
        "scientificname",
        "speciescode",
        "classid labelid",
    ),
    "group": (
        "group groupid",
        "srcfile sourcefile sourcerecording sourceid fsid",
        "recording recordingid video videoid videoname",
        "source",
    ),
    "fold": ("fold", "foldid cvfold kfold"),
    "part": ("split", "part", "subset", "partition", "set"),
    "onset": ("onset onsettime eventonset", "start starttime begin begintime"),
    "offset": ("offset offsettime eventoffset", "end endtime stop stoptime"),
    "time": ("time", "click clicktime point timestamp"),
    "duration": ("duration", "length"),
}
TIMES = ("onset", "offset", "time", "duration")
UNITS = {"": 1, "s": 1, "sec": 1, "secs": 1, "seconds": 1, "ms": 1000, "milliseconds": 1000}
UNITS |= dict.fromkeys(["hhmmss", "hmmss", "mmss"], 1)
OPTIONS = {
    role: f"--{role}-column" for role in ("label", "group", "fold", "onset", "offset", "time", "duration")
}
OPTIONS |= {"filename": "--file-column", "part": "--split-column"}

_TIERS = {
    role: [
        {name + unit for name in tier.split() for unit in (UNITS if role in TIMES else [""])}
        for tier in tiers
    ]
    for role, tiers in SYNONYMS.items()
}
_KNOWN = {name for tiers in _TIERS.values() for tier in tiers for name in tier}
_PUNCTUATION = re.compile(r"[\W_]+")


SOURCE_HEADER = re.compile(
    "(identifier|speaker|session|site|location|subject|participant|uploader|user|recordist)(id|name)?"
)


def is_source_header(header: str) -> bool:
    """Return whether a column with `header` names where a clip came from, though it is no group column."""
    return bool(SOURCE_HEADER.fullmatch(key(header)))


def key(header: str) -> str:
    """`File Name`, `file_name` and `filename` are one header."""
    return _PUNCTUATION.sub("", header.casefold()) or header.strip()


def recognised(cells: Sequence[str], chosen: Mapping[str, str]) -> int:
    keys = set(map(key, cells))
    return len(keys & _KNOWN | keys & set(map(key, chosen.values())))


def units_a_second(header: str) -> int:
    return 1000 if key(header).endswith(("ms", "milliseconds")) else 1


def find_roles(
    sheet: Sheet, chosen: Mapping[str, str], roles: Sequence[str] = (*SYNONYMS,)
) -> dict[str, int]:
    """The place of each role that the header has. `chosen` holds the columns that the user named."""
    places = {role: _chosen_place(sheet, role, name) for role, name in chosen.items()}
    keys = [key(cell) for cell in sheet.header]
    for role in roles:
        for tier in () if role in places else _TIERS[role]:
            matches = [at for at, name in enumerate(keys) if name in tier and at not in places.values()]
            if matches:
                places[role] = _only(sheet, role, matches)
                break
    if "label" in places and "label" not in chosen:
        places["label"] = _names_for_numbers(sheet, places)
    return places


def _names_for_numbers(sheet: Sheet, places: Mapping[str, int]) -> int:
    """The label column, or where it holds numbers, another that has a name for each of them."""
    label = places["label"]
    if all(row[label].strip().isdigit() for row in sheet.rows):
        numbers = sheet.column(label)
        for at, header in enumerate(sheet.header):
            if at not in places.values() and any(key(header) in tier for tier in _TIERS["label"]):
                names = sheet.column(at)
                is_one_to_one = (
                    len(set(zip(numbers, names, strict=True))) == len(set(numbers)) == len(set(names))
                )
                if is_one_to_one and not any(name.isdigit() or not name for name in names):
                    return at
    return label


def missing(sheet: Sheet, role: str) -> InputError:
    if not sheet.header:
        return InputError(f"{sheet.path} is empty. A table needs a header with a '{role}' column.")
    if sheet.header[0].lower().endswith(tuple(EXTENSIONS)) or re.fullmatch(r"[\d.]+", sheet.header[0]):
        return InputError(
            f"{sheet.path} has no header. Add a first row that names its columns, with '{role}'."
        )
    fix = f"Head one '{role}'" + (f", or name it with {OPTIONS[role]}" if role in OPTIONS else "")
    return InputError(f"{sheet.path} has no {role} column. Its header is: {_header(sheet)}. {fix}.")


def _header(sheet: Sheet) -> str:
    return listed([excerpt(cell) for cell in sheet.header if cell], 12)


def _chosen_place(sheet: Sheet, role: str, name: str) -> int:
    if role not in SYNONYMS:
        raise unknown("column role", role, OPTIONS)
    matches = [at for at, cell in enumerate(sheet.header) if cell == name.strip()]
    matches = matches or [at for at, cell in enumerate(sheet.header) if key(cell) == key(name)]
    if not matches:
        nearest = get_close_matches(name, sheet.header, n=1)
        hint = f" Did you mean {excerpt(nearest[0])}?" if nearest else ""
        asked = OPTIONS.get(role, role)
        raise InputError(
            f"{sheet.path} has no column '{name}' ({asked}).{hint} Its header is: {_header(sheet)}."
        )
    return _only(sheet, role, matches)


def _only(sheet: Sheet, role: str, matches: list[int]) -> int:
    if all(sheet.column(at) == sheet.column(matches[0]) for at in matches[1:]):
        return matches[0]
    names = [sheet.header[at] for at in matches]
    can_choose = role in OPTIONS and len(set(names)) > 1
    fix = f"Choose one with {OPTIONS[role]}" if can_choose else "Rename all but one"
    raise InputError(
        f"{sheet.path}: any of {listed([*map(excerpt, names)])} could be the {role} column. {fix}."
    )
