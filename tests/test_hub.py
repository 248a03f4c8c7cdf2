"""Downloads from a loopback server that implements the Hugging Face hub's file API."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

import bench

REVISION = "a" * 40


class HubHandler(BaseHTTPRequestHandler):
    """Closes the connection after each response, so that every request connects with its own timeout."""

    def do_HEAD(self):
        content = self.server.files.get(self.path.rpartition("/")[2])
        self.send_response(self.server.status if content is not None else 404)
        if content is None:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", REVISION)
        self.send_header("ETag", hashlib.sha256(content or b"").hexdigest())
        self.send_header("Content-Length", str(len(content or b"")))
        self.end_headers()

    def do_GET(self):
        name = self.path.rpartition("/")[2]
        if not self.server.drops_downloads:
            self.do_HEAD()
            self.wfile.write(self.server.files.get(name, b""))

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), HubHandler)
    server.files = {"config.json": b"{}", "model.safetensors": b"weights"}
    server.status, server.drops_downloads = 200, False
    endpoint = f"http://127.0.0.1:{server.server_port}"
    url_template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr("time.sleep", lambda _: None)  # the hub's retry backoff
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("setting", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_timeout_beyond_the_range_of_poll_still_downloads(hub, monkeypatch, setting):
    monkeypatch.setattr(constants, setting, 10**9)
    assert (bench.Weights(source="some/model").fetch() / "model.safetensors").read_bytes() == b"weights"


@pytest.mark.parametrize("failure", ["closed port", "dropped connection", 401, 403, 500])
def test_hub_failure_raises_os_error(hub, failure):
    if failure == "closed port":
        hub.shutdown()
        hub.server_close()
    elif failure == "dropped connection":
        hub.drops_downloads = True
    else:
        hub.status = failure
    with pytest.raises(OSError):
        bench.Weights(source="some/model").fetch()


def test_index_file_brings_its_shards(hub):
    index = json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}).encode()
    hub.files = {"model.safetensors.index.json": index, "1.safetensors": b"1", "2.safetensors": b"2"}
    weights = bench.Weights(source="some/model", files=("model.safetensors|model.safetensors.index.json",))
    directory = weights.fetch()
    (directory / "2.safetensors").unlink()
    with pytest.raises(OSError):
        weights.fetch(offline=True)
    assert {file.name: file.read_bytes() for file in weights.files_at(weights.fetch())} == hub.files
