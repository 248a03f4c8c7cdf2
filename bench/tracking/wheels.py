"""Repacks installed distributions as wheels, so that a logged model needs no package index for them."""

import base64
import csv
import hashlib
import io
import json
import re
import zipfile
from dataclasses import dataclass
from functools import cache
from importlib.metadata import Distribution, distribution
from importlib.util import find_spec
from pathlib import Path

from bench.files import files_under
from bench.plugins.importer import OURS


@dataclass(frozen=True)
class Wheel:
    """A wheel file. `filename` holds a digest of the code, since MLflow reuses environments by name."""

    filename: str
    content: bytes


@cache
def build_wheel(name: str) -> Wheel:
    """Pack the code, version and entry points of the installed distribution `name`.

    The wheel declares no dependencies: the model's requirements.txt lists them.
    """
    installed = distribution(name)
    members = {member: path.read_bytes() for member, path in sorted(_find_files(installed).items())}
    stem = f"{re.sub(r'[-_.]+', '_', name).lower()}-{installed.version}"
    metadata_directory = f"{stem}.dist-info"
    tags = re.findall(r"^Tag: (\S+)", installed.read_text("WHEEL") or "", re.MULTILINE)
    tag = tags[-1] if tags else "py3-none-any"
    metadata = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {installed.version}\n",
        "entry_points.txt": installed.read_text("entry_points.txt") or "",
    }
    members |= {f"{metadata_directory}/{member}": text.encode() for member, text in metadata.items()}
    build_tag = "0" + hashlib.sha256(_format_record(members)).hexdigest()[:16]  # must start with a digit
    members[f"{metadata_directory}/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: soundbench\nRoot-Is-Purelib: {str(tag.endswith('-any')).lower()}\n"
        f"Build: {build_tag}\nTag: {tag}\n"
    ).encode()
    record_name = f"{metadata_directory}/RECORD"
    members[record_name] = _format_record(members) + f"{record_name},,\n".encode()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for member, content in members.items():
            archive.writestr(zipfile.ZipInfo(member), content, zipfile.ZIP_DEFLATED)
    return Wheel(f"{stem}-{build_tag}-{tag}.whl", buffer.getvalue())


def _find_files(installed: Distribution) -> dict[str, Path]:
    """Map each member name of the wheel to its source file."""
    if installed.name == "soundbench":
        # In a checkout, users also keep their own data under datasets/ and models/.
        return {
            member: path
            for package in OURS
            for member, path in _find_package_files(package).items()
            if package == "bench" or path.suffix == ".py"
        }
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if installed.files is None or origin.get("dir_info", {}).get("editable"):
        packages = {entry.module.partition(".")[0] for entry in installed.entry_points}
        packages.update((installed.read_text("top_level.txt") or installed.name.replace("-", "_")).split())
        return {member: path for package in packages for member, path in _find_package_files(package).items()}
    return {
        file.as_posix(): Path(file.locate())
        for file in installed.files
        if file.parts[0] != ".." and not file.parts[0].endswith(".dist-info") and file.suffix != ".pyc"
    }


def _find_package_files(package: str) -> dict[str, Path]:
    """Locate a top-level package or module without importing it."""
    spec = find_spec(package)
    if spec is None:
        return {}
    if spec.submodule_search_locations is None:
        return {Path(spec.origin).name: Path(spec.origin)} if spec.origin else {}
    return {
        f"{package}/{path.relative_to(directory).as_posix()}": path
        for directory in map(Path, spec.submodule_search_locations)
        for path in files_under(directory)
        if "__pycache__" not in path.relative_to(directory).parts
    }


def _format_record(members: dict[str, bytes]) -> bytes:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    for member, content in members.items():
        checksum = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
        writer.writerow([member, f"sha256={checksum}", len(content)])
    return text.getvalue().encode()
