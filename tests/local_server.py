"""A server on loopback that stands in for every host: no request made through `requests` leaves it.

As Zenodo does, it refuses the default agent and serves ranges. As Google Drive does, it can stop a client.
"""

import io
import re
import tarfile
import threading
import time
import zipfile
from contextlib import contextmanager
from hashlib import md5
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from requests.adapters import HTTPAdapter

DRIVE_FILE = "https://drive.google.com/uc?id="
REFUSED = b"<html><style>p{}</style><h1>403 Forbidden</h1>\n<p>Access has been\nrestricted.</p></html>"
STOPPED = b'<html>\n<p class="uc-error-subcaption">Too many users have downloaded this file.</p>\n</html>'
SIGN_IN_PAGE = b"<html><title>Sign in</title><form><input name=identifier></form></html>"
PAGE = {"Content-Type": "text/html"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, self.path[1:]
        server.asked.append(url)
        faults = server.faults.get(url)
        fault = faults.pop(0) if faults else None
        if self.headers["User-Agent"].startswith("python-requests") or fault == 403:
            return self.answer(403, REFUSED, PAGE)
        if fault == "stall":
            return time.sleep(0.5)
        if isinstance(fault, dict):
            return self.answer(429, b"", fault)
        if isinstance(fault, int) or url not in server.files:
            return self.answer(fault or 404, b"", {})
        if url.startswith(DRIVE_FILE):
            server.drive_allowance -= 1
        if fault == "page" or (url.startswith(DRIVE_FILE) and server.drive_allowance < 0):
            return self.answer(200, STOPPED, PAGE)
        range_fault = server.range_fault if self.headers["Range"] else None
        if "sign-in" in (fault, range_fault):
            return self.answer(200, SIGN_IN_PAGE, PAGE)
        if range_fault == "disconnect":
            return None
        if isinstance(range_fault, int):
            return self.answer(range_fault, b"", {})
        body = server.files[url]
        headers = {"Content-Disposition": 'attachment; filename="file"', "ETag": f'"{md5(body).hexdigest()}"'}
        ranged = re.fullmatch(r"bytes=(\d+)-", self.headers["Range"] or "")
        if not (ranged and server.ranges and self.headers["If-Range"] in (None, headers["ETag"])):
            return self.answer(200, body, headers, fault)
        if int(ranged[1]) >= len(body):
            return self.answer(416, b"", {})
        start = int(ranged[1])
        stop = min(len(body), start + 2**19) if range_fault == "capped" else len(body)
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(body)}"
        self.answer(200 if range_fault == "status-200" else 206, body[start:stop], headers, fault)

    def answer(self, status, body, headers, fault=None):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        body = body[: len(body) // 2] if fault else body
        self.server.sent += len(body)
        if callable(fault):
            fault()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def sending_to(address):
    """A replacement for `HTTPAdapter.send` that takes every request to the server at `address`."""
    send = HTTPAdapter.send

    def send_here(adapter, request, **options):
        local = request.copy()
        local.url = address + request.url
        response = send(adapter, local, **options | {"proxies": {}})
        response.url, response.request = request.url, request
        return response

    return send_here


@contextmanager
def serving(monkeypatch):
    """Yield a server whose `files` maps a URL to its bytes.

    `faults` maps a URL to what its next requests meet: a status, the headers of a 429, "page", "stall",
    "sign-in", "cut", or a function that is called as the transfer is cut.

    `range_fault` applies to every request with a Range header: a status, "sign-in", "disconnect", "capped"
    (at most 512 KiB per response) or "status-200" (the requested range, with status 200).
    """
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.faults, server.asked = {}, {}, []
    server.sent, server.ranges, server.drive_allowance = 0, True, float("inf")
    server.range_fault = None
    server.url = f"http://127.0.0.1:{server.server_port}/"
    monkeypatch.setattr(HTTPAdapter, "send", sending_to(server.url))
    monkeypatch.setattr("bench.downloads.http.PAUSE_SECONDS", 0)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def serve_drive(server, folder_id, files):
    """Answer for a folder with these paths in it, and return each file's URL."""
    urls, pages = {}, {folder_id: {}}
    for path, body in files.items():
        *folders, name = path.split("/")
        parent = folder_id
        for folder in folders:
            child = md5(f"{parent}/{folder}".encode()).hexdigest()
            pages[parent][f"https://drive.google.com/drive/folders/{child}"] = folder
            pages.setdefault(parent := child, {})
        file_id = md5(path.encode()).hexdigest()
        is_sheet = name.endswith(".xlsx")
        host = "https://docs.google.com/spreadsheets" if is_sheet else "https://drive.google.com/file"
        pages[parent][f"{host}/d/{file_id}/view"] = name
        urls[path] = DRIVE_FILE + file_id
        server.files[urls[path]] = body
    for page, entries in pages.items():
        links = "".join(f'<a href="{link}"><div>{name}</div></a>' for link, name in entries.items())
        listing = f'<html><title>folder</title><div class="flip-entries">{links}</div></html>'.encode()
        server.files[f"https://drive.google.com/embeddedfolderview?id={page}"] = listing
    return urls


def zip_of(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, body in files.items():
            archive.writestr(name, body)
    return buffer.getvalue()


def tar_of(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, body in files.items():
            entry = tarfile.TarInfo(name) if isinstance(name, str) else name
            entry.size = len(body)
            archive.addfile(entry, io.BytesIO(body))
    return buffer.getvalue()
