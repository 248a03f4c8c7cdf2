"""Requests that name the product, wait when a host asks them to, and fail with one plain line."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from textwrap import shorten

import requests
from bs4 import BeautifulSoup
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from bench.console import note
from bench.errors import InputError

# Zenodo refuses clients that do not name themselves.
AGENT = f"soundbench/{version('soundbench')} (sound recognition benchmark)"
TIMEOUT_SECONDS = 30.0
TRIES = 5  # in a row without getting further
PAUSE_SECONDS = 1.0  # doubles with each of those tries
LONGEST_WAIT_SECONDS = 600


def get(url: str, headers: Mapping[str, str] | None = None) -> requests.Response:
    """A response to stream. It is uncompressed, so that byte ranges count the file's own bytes."""
    own = {"User-Agent": AGENT, "Accept-Encoding": "identity"}
    response = requests.get(url, headers={**own, **(headers or {})}, stream=True, timeout=TIMEOUT_SECONDS)
    response.raise_for_status()
    return response


def persistently[T](attempt: Callable[[], T], reached: Callable[[], int] = lambda: 0) -> T:
    """Try again after a fault that may pass. A try that has `reached` further than any before is free."""
    failures, furthest = 0, reached()
    while True:
        try:
            return attempt()
        except requests.RequestException as error:
            failures = 0 if reached() > furthest else failures + 1
            furthest = max(furthest, reached())
            status = error.response.status_code if error.response is not None else None
            asked = _asked_wait(error.response)
            is_final = status is not None and status < 500 and status not in (408, 429)
            if is_final or failures == TRIES or asked > LONGEST_WAIT_SECONDS:
                raise
            if asked:
                note(f"The server asks for a pause of {asked:.0f} s.")
            time.sleep(max(asked, PAUSE_SECONDS * 2 ** (failures - 1)))


def page_gist(response: requests.Response) -> str:
    """The start of what a page says, on one line."""
    with suppress(requests.RequestException):
        return summarize_html(next(response.iter_content(2**16), b""))
    return ""


def summarize_html(html: bytes) -> str:
    """Return the first 160 characters of the text of `html`, on one line."""
    page = BeautifulSoup(b"<p>" + html, "html.parser")
    words = "".join(filter(str.isprintable, " ".join(page.get_text(" ").split())))
    return shorten(words, 160, placeholder="...")


@contextmanager
def explained(url: str) -> Iterator[None]:
    """Turn the failures of a download into one plain message."""
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(f"Could not download {url}: {cause(error)}.") from None


def cause(error: Exception) -> str:
    if isinstance(error, requests.HTTPError) and (response := error.response) is not None:
        gist, wait = page_gist(response), _asked_wait(response)
        return (
            f"the server answered {response.status_code} {response.reason}"
            + f' ("{gist}")' * bool(gist)
            + f", and asks us to wait {wait:,.0f} s" * bool(wait)
        )
    if isinstance(error, requests.Timeout):
        return f"no answer came in {TIMEOUT_SECONDS:g} s"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the transfer was cut short"
    if isinstance(error, requests.exceptions.SSLError):
        return f"the secure connection failed ({error})"
    if isinstance(error, requests.ConnectionError):
        return "the server could not be reached, or stopped answering"
    return " ".join(str(error).split()).rstrip(".")


def _asked_wait(response: requests.Response | None) -> float:
    if response is not None and "Retry-After" in response.headers:
        with suppress(InvalidHeader):
            return Retry().parse_retry_after(response.headers["Retry-After"])
    return 0.0
