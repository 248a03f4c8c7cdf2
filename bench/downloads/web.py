"""Downloads that are checked, resumed after a cut, safe between processes, and never half there."""

import re
from http import HTTPStatus
from pathlib import Path

import requests
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

from bench.console import console, note
from bench.downloads import archives, http
from bench.files import checksum_mismatch, lock, remove, write_text

# Statuses with which a host may reject the Range or If-Range header of a request that it would serve.
RANGE_REJECTION_STATUSES = frozenset({400, 403, 405, 406, 412, 416, 501})


def download(url: str, target: Path, checksum: str | None = None) -> Path:
    """Make `target` a copy of `url`, unless it is one already.

    `checksum` is a SHA-256 in hex, or `ALGORITHM:HEX`.
    """
    with http.explained(url), lock(target):
        if target.is_file():
            if not checksum_mismatch(target, checksum):
                return target
            note(f"{target} is damaged, and will be fetched again.")
        note(f"Downloading {url}")
        part = target.with_name(f".{target.name}.part")
        if checksum is None:  # nothing would show that the file has changed since an earlier command
            remove(part)
        for is_last in (False, True):
            transfer = _Transfer(url, part)
            http.persistently(transfer.go_on, transfer.size)
            if not (problem := checksum_mismatch(part, checksum)):
                break
            part.unlink()
            if is_last or not transfer.was_resumed:
                raise ValueError(problem)
        part.replace(target)
    return target


def download_archive(url: str, folder: Path, checksum: str | None = None) -> Path:
    """Make `folder` from a zip or tar archive, unless it holds files already and has lost none."""
    archive, count = (folder.with_name(f".{folder.name}.{what}") for what in ("archive", "count"))
    # Not lock(folder), which the caller of a data set's `fetch` may hold.
    with http.explained(url), lock(archive.with_suffix(".filling")):
        if _files_in(folder) < (int(count.read_text()) if count.exists() else 1):
            download(url, archive, checksum)
            note(f"Unpacking into {folder}")
            remove(folder)
            archives.unpack_and_delete(archive, folder, url)
            write_text(count, str(_files_in(folder)))
    return folder


class _Transfer:
    """Appends to `part` what it lacks of a file."""

    def __init__(self, url: str, part: Path) -> None:
        self._url, self._part = url, part
        self._edition: dict[str, str] = {}  # makes the server start again if the file has changed
        self._range_failure_count = 0  # consecutive range requests that ended in a retryable error
        self.was_resumed = False

    def size(self) -> int:
        return self._part.stat().st_size if self._part.exists() else 0

    def go_on(self) -> None:
        with self._request() as response:
            start = self._start(response)
            self.was_resumed = start > 0
            tag = response.headers.get("ETag", "W/")
            edition = response.headers.get("Last-Modified") if tag.startswith("W/") else tag
            self._edition = {"If-Range": edition} if edition else {}
            length = response.headers.get("Content-Length", "")
            columns = BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn()
            bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
            task = bar.add_task("", total=start + int(length) if length.isdigit() else None, completed=start)
            with bar, self._part.open("ab") as file:
                file.truncate(start)
                for piece in response.iter_content(2**16):
                    bar.advance(task, file.write(piece))
            total_size = response.headers.get("Content-Range", "").rpartition("/")[2]
            if total_size.isdigit() and self.size() < int(total_size):  # the host caps the length of a range
                raise requests.RequestException(f"expected {int(total_size):,} bytes, got {self.size():,}")

    def _request(self) -> requests.Response:
        """Request the missing bytes, or the whole file if the host does not serve the range request.

        A server error may be transient, so after those only the last attempt omits the range.
        """
        if self.size() and self._range_failure_count < http.TRIES - 1:
            try:
                response = http.get(self._url, {"Range": f"bytes={self.size()}-", **self._edition})
            except requests.RequestException as error:
                status = getattr(error.response, "status_code", None)
                if status not in RANGE_REJECTION_STATUSES:
                    self._range_failure_count += status != HTTPStatus.TOO_MANY_REQUESTS
                    raise
            else:
                self._range_failure_count = 0
                if not self._is_unexpected_page(response):
                    return response
                response.close()
        return http.get(self._url)

    def _is_unexpected_page(self, response: requests.Response) -> bool:
        content_type = response.headers.get("Content-Type", "").lower()
        is_page = content_type.startswith(("text/html", "application/xhtml+xml"))
        return is_page and not self._url.endswith((".html", ".htm", ".xhtml"))

    def _start(self, response: requests.Response) -> int:
        """Where in the file the response begins. A server may ignore the range."""
        if self._is_unexpected_page(response):
            raise ValueError(
                f'the server sent a web page in place of the file ("{http.page_gist(response)}")'
            )
        first = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
        if not first and response.status_code != HTTPStatus.PARTIAL_CONTENT:
            return 0
        if not first or int(first[1]) > self.size():
            remove(self._part)
            raise requests.RequestException("the server sent another part of the file than was asked for")
        return int(first[1])


def _files_in(folder: Path) -> int:
    return sum(path.is_file() for path in folder.rglob("*"))
