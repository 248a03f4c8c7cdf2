"""Named files from a public Google Drive folder, over as many commands as Drive's limits take."""

import glob
import re
from collections.abc import Collection
from pathlib import Path
from textwrap import shorten
from typing import NamedTuple

import gdown
import requests
from bs4 import BeautifulSoup

from bench.console import note, with_bar
from bench.downloads import archives, http
from bench.downloads.search import find_files
from bench.errors import InputError
from bench.files import lock, write_text

# One refusal may be about that file. A second in a row is Drive stopping us.
REFUSALS_IN_A_ROW = 2
MAX_RESTARTS = 2  # downloads from byte 0, per file and command, after the host rejects a range request
_LINK = re.compile(r"https://drive\.google\.com/(?:file/d|drive/(?P<folder>folders))/(?P<id>[-\w]+)")


class _Entry(NamedTuple):
    path: tuple[str, ...]
    id: str

    @property
    def key(self) -> str:
        return self.path[-1].casefold()


def download_drive_folder(folder_id: str, folder: Path, names: Collection[str]) -> Path:
    """Put one copy of each named file under `folder`, from any depth of the Drive folder or its archives.

    What has arrived stays when Drive stops answering, and the next call goes on from there. A file that
    Drive does not list is left for the caller to report.
    """
    # Not lock(folder), which the caller of a data set's `fetch` may hold.
    with lock(folder.with_name(f"{folder.name}.filling")):
        copy = _Copy(folder, names)
        if copy.lacking:
            url = f"https://drive.google.com/drive/folders/{folder_id}"
            note(f"Downloading {len(copy.lacking):,} files from {url}")
            try:
                with http.explained(url):
                    listing = _FolderListing(folder_id)
                    copy.fill(sorted(listing.entries))
                    if copy.lacking and listing.errors:
                        raise ValueError(listing.errors[0])
            except InputError as error:
                raise InputError(
                    f"{error} {len(copy.names) - len(copy.lacking):,} of {len(copy.names):,} files are here. "
                    "Google Drive limits how many a client gets in a while: run the same command later, and "
                    "it goes on from there."
                ) from None
    return folder


class _FolderListing:
    """The files at any depth of a Drive folder.

    gdown's own listing also requests each spreadsheet, and fails if Drive refuses one.

    Attributes:
        entries: The files of every folder that could be listed.
        errors: One message for each folder whose response was not a listing, such as a sign-in page.
    """

    def __init__(self, folder_id: str) -> None:
        self.entries: list[_Entry] = []
        self.errors: list[str] = []
        self._visited_ids: set[str] = set()
        self._add_folder(folder_id, ())

    def _add_folder(self, folder_id: str, folder_path: tuple[str, ...]) -> None:
        self._visited_ids.add(folder_id)
        url = f"https://drive.google.com/embeddedfolderview?id={folder_id}"
        html = http.persistently(lambda: http.get(url).content)
        page = BeautifulSoup(html, "html.parser")
        links = [
            (match, link.get_text(strip=True))
            for link in page.find_all("a")
            if (match := _LINK.match(str(link.get("href")))) and match["id"] not in self._visited_ids
        ]
        # The listing of an empty folder has no links, but still has the container element.
        if not links and page.find(class_="flip-entries") is None:
            self.errors.append(
                f"expected the listing of Drive folder '{'/'.join(folder_path) or folder_id}', got another "
                f'page ("{http.summarize_html(html)}"). The folder may not be shared publicly'
            )
        for match, name in links:
            if match["folder"]:
                self._add_folder(match["id"], (*folder_path, name))
            else:
                self.entries.append(_Entry((*folder_path, name), match["id"]))


class _Copy:
    def __init__(self, folder: Path, names: Collection[str]) -> None:
        self.folder, self.names = folder, {name.casefold(): name for name in names}
        self.lacking = self._lacking()
        self._refusals = folder / ".refused"

    def _lacking(self) -> set[str]:
        return set(self.names) - set(map(str.casefold, find_files(self.folder, self.names.values())))

    def fill(self, entries: list[_Entry]) -> None:
        refused = self._refusals.read_text().split() if self._refusals.exists() else []
        queue = self._useful(entries)
        # Last, in the order of their refusals, so that no file can block the rest for good.
        turn = {file_id: place for place, file_id in enumerate(refused, 1)}
        queue.sort(key=lambda entry: turn.get(entry.id, 0))
        in_a_row, last_cause = 0, ""
        for entry in with_bar(queue, "Downloading", len(queue)):
            if not self._is_needed(entry):
                continue
            try:
                self._fetch(entry)
                in_a_row = 0
            except (gdown.exceptions.DownloadError, requests.RequestException) as error:
                refused = [*(other for other in refused if other != entry.id), entry.id]
                write_text(self._refusals, "\n".join(refused))
                in_a_row, last_cause = in_a_row + 1, _drive_cause(error)
                if in_a_row == REFUSALS_IN_A_ROW:
                    break
        if self.lacking and last_cause:
            raise ValueError(last_cause)

    def _useful(self, entries: list[_Entry]) -> list[_Entry]:
        """Archives that may hold the files, since one request then does for many; then the files."""
        loose = [entry for entry in entries if entry.key in self.names]
        folders = {step.casefold() for entry in loose for step in entry.path[:-1]}
        some_are_packed = not self.lacking <= {entry.key for entry in loose}
        packed = [
            entry
            for entry in entries
            if entry.key.endswith(archives.SUFFIXES)
            and (some_are_packed or entry.key.partition(".")[0] in folders)
        ]
        return packed + [entry for entry in loose if entry.key in self.lacking]

    def _is_needed(self, entry: _Entry) -> bool:
        if entry.key in self.names:
            return entry.key in self.lacking
        return bool(self.lacking) and not (self.folder / entry.id).is_dir()

    def _fetch(self, entry: _Entry) -> None:
        # Named by file id, so that one entry never resumes the partial file of another with its name.
        target = self.folder / f".{entry.id}.{'file' if entry.key in self.names else 'archive'}"
        target.parent.mkdir(parents=True, exist_ok=True)
        _download_file(entry.id, target)
        if entry.key in self.names:
            output_path = target.replace(self.folder / self.names[entry.key])
            _remove_files(_find_partial_files(output_path))  # earlier releases named them by the output file
            self.lacking.remove(entry.key)
        else:
            archives.unpack_and_delete(target, self.folder / entry.id, entry.path[-1])
            self.lacking = self._lacking()


def _download_file(file_id: str, output_path: Path) -> None:
    """Download a Drive file, resuming its partial file if the host honors the range request.

    Otherwise the download restarts in a new partial file. The previous one is kept until the download is
    complete, because Drive also answers a range request with a quota page.
    """
    for restart_count in range(MAX_RESTARTS + 1):
        _remove_files(_find_partial_files(output_path)[1:])  # gdown refuses to choose among several
        try:
            gdown.download(
                id=file_id,
                output=str(output_path),
                resume=restart_count == 0,
                quiet=True,
                use_cookies=False,
                user_agent=http.AGENT,
                timeout=http.TIMEOUT_SECONDS,
                retries=2,
            )
            break
        except gdown.exceptions.DownloadError as error:
            # gdown has no exception type for a rejected range.
            if "byte range" not in str(error) or restart_count == MAX_RESTARTS:
                raise
    _remove_files(_find_partial_files(output_path))


def _find_partial_files(output_path: Path) -> list[Path]:
    """Return gdown's partial files for `output_path`, largest first."""
    paths = output_path.parent.glob(f"{glob.escape(output_path.name)}*.part")
    return sorted(paths, key=lambda path: path.stat().st_size, reverse=True)


def _remove_files(paths: list[Path]) -> None:
    for path in paths:
        path.unlink()


def _drive_cause(error: Exception) -> str:
    """Drive's own words, which gdown sets between paragraphs of its advice."""
    paragraphs = str(error).split("\n\n")
    if len(paragraphs) == 1:
        return http.cause(error)
    return f'Drive refused ("{shorten(paragraphs[1], 160, placeholder="...")}")'
