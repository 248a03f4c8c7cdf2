import hashlib
import os
import random
import stat
import subprocess
import sys
import tarfile
import zipfile
from email.utils import formatdate
from time import time

import pytest
import requests
from local_server import Handler, serve_drive, serving, tar_of, zip_of

import bench
from bench import limits
from bench.downloads import http

URL = "https://host.test/file"
BODY = random.Random(0).randbytes(2**22)
SHA256 = hashlib.sha256(BODY).hexdigest()
MD5 = hashlib.md5(BODY).hexdigest()


@pytest.fixture
def server(monkeypatch):
    with serving(monkeypatch) as server:
        server.files[URL] = BODY
        yield server


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix not in (".lock", ".count"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.mark.parametrize("checksum", [None, SHA256, f"md5:{MD5.upper()}"])
def test_a_file_is_downloaded_once(server, tmp_path, capsys, checksum):
    for _ in range(2):
        assert bench.download(URL, tmp_path / "a/b", checksum) == tmp_path / "a/b"
    assert files_in(tmp_path) == {"a/b": BODY}
    assert server.asked == [URL]
    assert capsys.readouterr().out == ""


def test_the_product_names_itself_to_a_host_that_refuses_the_default_agent(server, tmp_path):
    assert requests.get(URL).status_code == 403
    assert bench.Weights(source=URL, checksum=f"md5:{MD5}").fetch().read_bytes() == BODY


def test_a_damaged_copy_is_fetched_again(server, tmp_path):
    (tmp_path / "b").write_bytes(BODY[:9])
    assert bench.download(URL, tmp_path / "b", SHA256).read_bytes() == BODY


@pytest.mark.parametrize("checksum", [None, SHA256])
def test_a_cut_transfer_goes_on_where_it_stopped(server, tmp_path, checksum):
    server.faults[URL] = ["cut", 503, *["cut"] * 5]
    assert bench.download(URL, tmp_path / "b", checksum).read_bytes() == BODY
    assert server.sent == len(BODY)


def test_a_later_command_goes_on_too(server, tmp_path):
    server.faults[URL] = ["cut", 404]
    with pytest.raises(bench.InputError, match="404"):
        bench.download(URL, tmp_path / "b", SHA256)
    assert not (tmp_path / "b").exists()
    assert bench.download(URL, tmp_path / "b", SHA256).read_bytes() == BODY
    assert server.sent == len(BODY) and files_in(tmp_path).keys() == {"b"}


@pytest.mark.parametrize("stale", [b"other bytes", BODY + b"more"], ids=["short", "long"])
def test_a_stale_part_is_not_kept(server, tmp_path, stale):
    (tmp_path / ".b.part").write_bytes(stale)
    assert bench.download(URL, tmp_path / "b", SHA256).read_bytes() == BODY


def test_a_file_that_changes_midway_is_not_spliced(server, tmp_path):
    server.faults[URL] = [lambda: server.files.update({URL: BODY[::-1]})]
    assert bench.download(URL, tmp_path / "b").read_bytes() == BODY[::-1]


def test_a_server_without_ranges_starts_again_and_is_given_up(server, tmp_path):
    server.ranges, server.faults[URL] = False, ["cut"]
    assert bench.download(URL, tmp_path / "b").read_bytes() == BODY
    server.faults[URL] = ["cut"] * 50
    with pytest.raises(bench.InputError, match="cut short"):
        bench.download(URL, tmp_path / "c")
    assert len(server.faults[URL]) > 40


@pytest.mark.parametrize("range_fault", [400, 403, 416, 500, 501, "sign-in", "disconnect"])
def test_download_restarts_if_host_rejects_range_requests(server, tmp_path, range_fault):
    (tmp_path / ".b.part").write_bytes(BODY[:1000])
    server.range_fault = range_fault
    bench.download(URL, tmp_path / "b", SHA256)
    assert files_in(tmp_path) == {"b": BODY}


@pytest.mark.parametrize("range_fault", ["capped", "status-200"])
def test_content_range_determines_offset_and_completeness(server, tmp_path, range_fault):
    server.range_fault, server.faults[URL] = range_fault, ["cut"]
    assert bench.download(URL, tmp_path / "b").read_bytes() == BODY
    assert server.sent == len(BODY)


@pytest.mark.parametrize("fault", [403, 503, "sign-in"])
def test_partial_file_survives_failure_of_all_requests(server, tmp_path, fault):
    (tmp_path / ".b.part").write_bytes(BODY[:1000])
    server.faults[URL] = [fault] * 9
    with pytest.raises(bench.InputError):
        bench.download(URL, tmp_path / "b", SHA256)
    assert files_in(tmp_path) == {".b.part": BODY[:1000]}


def test_retry_after_is_honoured(server, tmp_path, monkeypatch):
    monkeypatch.setattr(http.time, "sleep", (waits := []).append)
    server.faults[URL] = [{"Retry-After": "7"}, {"Retry-After": formatdate(time() + 61, usegmt=True)}, {}]
    assert bench.download(URL, tmp_path / "b").read_bytes() == BODY
    assert waits == [7, pytest.approx(50, abs=11), 0]


@pytest.mark.parametrize(
    ("fault", "checksum", "cause"),
    [
        (None, "0" * 64, f"checksum is {SHA256}"),
        (404, None, "404 Not Found.$"),
        (403, None, r'403 Forbidden \("403 Forbidden Access has been restricted."\).$'),
        ("page", None, "a web page in place of the file .*Too many users"),
        ({"Retry-After": "7200"}, None, "429 .* wait 7,200 s"),
    ],
)
def test_a_refusal_is_final_and_explained_in_one_line(server, tmp_path, fault, checksum, cause):
    server.faults[URL] = [fault] * 5
    with pytest.raises(bench.InputError, match=f"^Could not download {URL}: .*{cause}"):
        bench.download(URL, tmp_path / "b", checksum)
    assert files_in(tmp_path) == {}
    assert len(server.asked) == 1


def test_a_silent_server_times_out(server, tmp_path, monkeypatch):
    monkeypatch.setattr(http, "TIMEOUT_SECONDS", 0.05)
    server.faults[URL] = ["stall"] * 5
    with pytest.raises(bench.InputError, match="no answer"):
        bench.download(URL, tmp_path / "b", None)


def test_two_processes_share_one_download(server, tmp_path):
    server.files[URL] = zip_of({"a": BODY})
    code = "import bench, pathlib, sys; bench.download_archive(sys.argv[1], pathlib.Path(sys.argv[2]), None)"
    command = [sys.executable, "-c", code, server.url + URL, tmp_path / "set"]
    workers = [subprocess.Popen(command, env=os.environ | {"no_proxy": "*"}) for _ in range(2)]
    assert [worker.wait(60) for worker in workers] == [0, 0]
    assert files_in(tmp_path) == {"set/a": BODY}
    assert len(server.asked) == 1


@pytest.mark.parametrize("pack", [zip_of, tar_of])
class TestArchives:
    def test_one_is_unpacked_once(self, server, tmp_path, pack):
        server.files[URL] = pack({"a/b.wav": BODY, "c": b"c"})
        (tmp_path / "set").mkdir()
        for _ in range(2):
            bench.download_archive(URL, tmp_path / "set", None)
        assert files_in(tmp_path) == {"set/a/b.wav": BODY, "set/c": b"c"}
        assert len(server.asked) == 1
        (tmp_path / "set/c").unlink()
        assert (bench.download_archive(URL, tmp_path / "set", None) / "c").read_bytes() == b"c"

    @pytest.mark.parametrize("name", ["../out", "a/../../out", "{tmp}/out", "..\\out", "C:out"])
    def test_one_that_escapes_is_refused(self, server, tmp_path, pack, name):
        server.files[URL] = pack({"fine": b"1", name.format(tmp=tmp_path): b"2"})
        with pytest.raises(bench.InputError, match="outside its folder"):
            bench.download_archive(URL, tmp_path / "set", None)
        assert files_in(tmp_path) == {}

    def test_a_link_is_refused(self, server, tmp_path, pack):
        if pack is zip_of:
            link = zipfile.ZipInfo("link")
            link.external_attr = stat.S_IFLNK << 16
        else:
            link = tarfile.TarInfo("link")
            link.type, link.linkname = tarfile.SYMTYPE, ".."
        server.files[URL] = pack({link: b""})
        with pytest.raises(bench.InputError, match="is a link"):
            bench.download_archive(URL, tmp_path / "set", None)

    @pytest.mark.parametrize("limit", ["ARCHIVE_BYTES", "ARCHIVE_FILES"])
    def test_one_past_a_limit_is_refused(self, server, tmp_path, monkeypatch, pack, limit):
        monkeypatch.setattr(limits, limit, 1)
        server.files[URL] = pack({"a": b"1", "b": b"2"})
        with pytest.raises(bench.InputError, match=r"refused: .* over"):
            bench.download_archive(URL, tmp_path / "set", None)
        assert files_in(tmp_path) == {}

    def test_a_damaged_one_is_not_kept(self, server, tmp_path, pack):
        whole = pack({"a": b"1", "b": BODY})
        server.files[URL] = whole[: len(whole) * 3 // 4]
        with pytest.raises(bench.InputError, match="not a readable"):
            bench.download_archive(URL, tmp_path / "set", None)
        assert not (tmp_path / "set").exists()
        server.files[URL] = whole
        assert (bench.download_archive(URL, tmp_path / "set", None) / "b").read_bytes() == BODY


CLIPS = {f"{number}.wav": b"%d" % number for number in range(6)}


def from_drive(folder):
    bench.download_drive_folder("id", folder, CLIPS)
    return {name: path.read_bytes() for name, path in bench.find_files(folder, CLIPS).items()}


def test_drive_is_asked_for_one_copy_of_what_is_needed(server, tmp_path):
    trees = {f"{tree}/audio/{name.upper()}": body for tree in "ab" for name, body in CLIPS.items()}
    urls = serve_drive(server, "id", trees | dict.fromkeys(["a/labels.xlsx", "videos.zip", "a/9.wav"], b""))
    assert from_drive(tmp_path / "set") == CLIPS
    assert [url for url in server.asked if "folderview" not in url] == list(urls.values())[:6]


def test_files_that_drive_refuses_block_no_others(server, tmp_path):
    urls = serve_drive(server, "id", {f"{tree}/{name}": CLIPS[name] for tree in "ab" for name in CLIPS})
    server.faults = {urls[path]: [403] * 9 for path in ("a/0.wav", "a/2.wav", "a/3.wav")}
    with pytest.raises(bench.InputError, match="1 of 6 files"):
        from_drive(tmp_path / "set")
    assert from_drive(tmp_path / "set") == CLIPS


@pytest.mark.parametrize("also_loose", [False, True])
def test_an_archive_on_drive_does_for_its_files(server, tmp_path, also_loose):
    loose = {f"audio/{name}": body for name, body in CLIPS.items() if also_loose}
    urls = serve_drive(server, "id", {"audio.zip": zip_of(CLIPS), "videos.zip": b"", **loose})
    assert from_drive(tmp_path / "set") == CLIPS
    assert [url for url in server.asked if "folderview" not in url] == [urls["audio.zip"]]


def test_a_drive_folder_that_is_not_there(server, tmp_path):
    with pytest.raises(bench.InputError, match="404"):
        from_drive(tmp_path / "set")


def get_listing_urls(server):
    return [url for url in server.files if "folderview" in url]


def test_drive_sign_in_page_is_an_error(server, tmp_path):
    serve_drive(server, "id", CLIPS)
    server.faults[get_listing_urls(server)[0]] = ["sign-in"]
    with pytest.raises(bench.InputError, match=r"listing of Drive folder 'id'.*Sign in.*0 of 6 files"):
        from_drive(tmp_path / "set")
    assert from_drive(tmp_path / "set") == CLIPS


def test_drive_page_that_links_to_its_own_folder_is_not_a_listing(server, tmp_path):
    serve_drive(server, "id", {})
    page = b'<a href="https://drive.google.com/drive/folders/id">Request access</a>'
    server.files[get_listing_urls(server)[0]] = page
    with pytest.raises(bench.InputError, match="Request access"):
        from_drive(tmp_path / "set")


def test_empty_drive_folder_is_not_an_error(server, tmp_path):
    serve_drive(server, "id", {})
    assert from_drive(tmp_path / "set") == {}


def test_private_drive_subfolder_is_an_error_only_if_files_are_missing(server, tmp_path):
    serve_drive(server, "id", {"private/0.wav": b"0", "public/1.wav": b"1"})
    server.faults[get_listing_urls(server)[1]] = ["sign-in"] * 2
    with pytest.raises(bench.InputError, match=r"folder 'private'.*1 of 6 files"):
        from_drive(tmp_path / "set")
    bench.download_drive_folder("id", tmp_path / "subset", ["1.wav"])
    assert files_in(tmp_path / "subset") == {"1.wav": b"1"}


def test_sign_in_page_is_not_saved_as_a_drive_file(server, tmp_path):
    server.faults[serve_drive(server, "id", CLIPS)["0.wav"]] = ["sign-in"]
    with pytest.raises(bench.InputError, match=r"Drive refused.*5 of 6 files"):
        from_drive(tmp_path / "set")
    assert from_drive(tmp_path / "set") == CLIPS


@pytest.mark.parametrize("name", ["0.wav", "audio.zip"])
class TestDriveResume:
    @pytest.fixture
    def file_url(self, server, name, monkeypatch):
        monkeypatch.setattr(random, "uniform", lambda *_: 0)  # gdown's retry delay
        return serve_drive(server, "id", {name: BODY if name == "0.wav" else zip_of({"0.wav": BODY})})[name]

    @pytest.fixture
    def partial_path(self, server, file_url, tmp_path):
        """Interrupt one command, and return the partial file that it leaves."""
        server.faults[file_url] = ["cut", "page", "page"]
        with pytest.raises(bench.InputError, match="Too many users"):
            from_drive(tmp_path)
        (path,) = tmp_path.glob("*.part")
        assert path.stat().st_size == len(BODY) // 2
        return path

    def assert_download_completes(self, directory):
        assert from_drive(directory) == {"0.wav": BODY}
        assert not list(directory.glob("*.part"))

    def test_partial_file_is_resumed(self, server, partial_path, tmp_path, monkeypatch):
        statuses, send_response = [], Handler.send_response
        monkeypatch.setattr(
            Handler, "send_response", lambda self, code: (statuses.append(code), send_response(self, code))
        )
        self.assert_download_completes(tmp_path)
        assert statuses[-1] == 206

    @pytest.mark.parametrize("range_fault", [None, 400, "sign-in"])
    def test_next_command_restarts_without_range_support(self, server, partial_path, tmp_path, range_fault):
        server.ranges, server.range_fault = False, range_fault
        self.assert_download_completes(tmp_path)

    def test_same_command_restarts_without_range_support(self, server, file_url, tmp_path):
        server.ranges, server.faults[file_url] = False, ["cut"]
        self.assert_download_completes(tmp_path)

    def test_restart_count_is_bounded(self, server, file_url, tmp_path):
        server.ranges, server.faults[file_url] = False, ["cut"] * 50
        with pytest.raises(bench.InputError, match="byte range"):
            from_drive(tmp_path)
        assert len(server.faults.pop(file_url)) > 40
        self.assert_download_completes(tmp_path)

    def test_oversized_partial_file_is_replaced(self, partial_path, tmp_path):
        partial_path.write_bytes(BODY * 2)
        self.assert_download_completes(tmp_path)


def test_partial_file_of_an_earlier_release_is_removed(server, tmp_path):
    serve_drive(server, "id", CLIPS)
    (tmp_path / "0.wavabcdefgh.gdown.part").write_bytes(b"stale")
    from_drive(tmp_path)
    assert files_in(tmp_path) == CLIPS


def test_files_are_found_in_archives_and_the_folder_is_left_alone(tmp_path, capsys):
    held = {
        "1.zip": zip_of({"b/0.wav": b"second copy", "1.wav": b"1"}),
        "2.ZIP": zip_of({"a/0.wav": b"0", "a/inner.tgz": tar_of({"2.wav": b"2"})}),
        "cut.zip": zip_of({"4.wav": BODY})[:999],
        "3.wav": b"3",
    }
    for name, body in held.items():
        (tmp_path / name).write_bytes(body)
    found = bench.find_files(tmp_path, CLIPS)
    assert {name: path.read_bytes() for name, path in found.items()} == dict(list(CLIPS.items())[:4])
    assert files_in(tmp_path) == held and "cut.zip is not a readable" in capsys.readouterr().err
