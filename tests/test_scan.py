import os
import struct
import subprocess
import sys

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from support import TINY

import bench
from bench import files, limits
from bench.data.audio import check
from bench.data.audio import scan as scanning
from bench.data.audio.files import find_audio
from bench.data.audio.scan import scan
from bench.features.extraction import Extraction
from bench.files import file_digest

NOISE = np.random.default_rng(0).integers(-16384, 16384, 48000).astype(np.int16)


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))


def save(path, samples=NOISE, rate=16000, **options):
    soundfile.write(path, samples, rate, **options)
    return path


def test_copies_in_other_formats_are_the_same_sound(tmp_path):
    table = scan(
        [
            save(tmp_path / "a.wav"),
            save(tmp_path / "é b.FLAC"),
            save(tmp_path / "c.wav", np.stack([NOISE, NOISE], axis=1), subtype="PCM_24"),
            save(tmp_path / "d.wav", rate=8000),
            tmp_path / "a.wav",
        ]
    )
    assert (table["sound"] == table["sound"][0]).tolist() == [True, True, True, False, True]
    assert table["digest"].nunique() == 4
    assert table["digest"][0] == files.file_digest(tmp_path / "a.wav")
    assert table["seconds"].tolist() == [3, 3, 3, 6, 3]
    assert table["channels"].tolist() == [1, 1, 2, 1, 1]
    assert table["peak"][0] == pytest.approx(0.5, abs=1e-3)


def test_each_problem_is_named(tmp_path):
    (tmp_path / "zero.wav").touch()
    (tmp_path / "text.wav").write_text("<html>Not found</html>")
    expected = {
        tmp_path / "gone.wav": "missing",
        tmp_path / "zero.wav": "empty",
        save(tmp_path / "header.wav", NOISE[:0]): "empty",
        tmp_path / "text.wav": "unreadable",
        tmp_path: "unreadable",
        save(tmp_path / "nan.wav", np.array([0, np.nan, 1]), subtype="FLOAT"): "holds",
        save(tmp_path / "silence.wav", np.zeros(300)): "",
    }
    assert [problem.split(" ")[0] for problem in scan(list(expected))["problem"]] == list(expected.values())
    assert list(scan([])) == [
        "digest",
        "sound",
        "seconds",
        "rate",
        "channels",
        "peak",
        "lowest",
        "highest",
        "problem",
    ]


@pytest.mark.parametrize("extension", ["wav", "flac", "ogg", "mp3", "aiff", "au"])
@given(kept=st.floats(0.3, 0.97))
def test_a_cut_file_is_never_taken_for_a_short_one(tmp_path_factory, extension, kept):
    whole = tmp_path_factory.getbasetemp() / f"whole.{extension}"
    if not whole.exists():
        assert check.check_file(save(whole)).problem == ""
    cut = whole.with_stem("cut")
    cut.write_bytes(whole.read_bytes()[: int(kept * whole.stat().st_size)])
    assert check.check_file(cut).problem.startswith(("truncated", "unreadable"))


@pytest.mark.parametrize(("riff", "data"), [(8, 0), (2**32 - 1, 2**32 - 1), (0x7FFFF024, 0x7FFFF000)])
def test_a_streamed_wav_is_whole(tmp_path, riff, data):
    content = bytearray(save(tmp_path / "a.wav").read_bytes())
    content[4:8], content[40:44] = struct.pack("<I", riff), struct.pack("<I", data)
    (tmp_path / "a.wav").write_bytes(content)
    assert scan([tmp_path / "a.wav"])[["problem", "seconds"]].to_numpy().tolist() == [["", 3]]


def test_an_mp3_with_tags_or_no_frame_count_is_whole(tmp_path):
    content = save(tmp_path / "a.mp3").read_bytes()
    tag = b"ID3\3\0\0\0\0\2\0" + bytes(256)
    (tmp_path / "tagged.mp3").write_bytes(tag + content + b"TAG" + bytes(125))
    (tmp_path / "uncounted.mp3").write_bytes(content.replace(b"Xing", bytes(4)))
    (tmp_path / "cut.mp3").write_bytes(tag + content[:5000])
    table = scan([tmp_path / f"{name}.mp3" for name in ("tagged", "uncounted", "cut")])
    assert table["problem"].tolist() == ["", "", "truncated"]


def test_long_audio_is_refused_from_its_header(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "AUDIO_SECONDS", 2)
    monkeypatch.delattr(check, "_decode")
    assert scan([save(tmp_path / "a.wav")])["problem"][0].startswith("longer than the limit")


def test_only_a_changed_file_is_read_again(tmp_path, monkeypatch, own_cache):
    paths = [save(tmp_path / "a.wav"), save(tmp_path / "b.wav")]
    before, status = scan(paths), paths[1].stat()
    save(paths[1], NOISE[::-1])
    os.utime(paths[1], ns=(status.st_atime_ns, status.st_mtime_ns))
    read = []
    monkeypatch.setattr(
        scanning, "check_file", lambda path, listen: read.append(path) or check.check_file(path)
    )
    assert (scan(paths)["sound"] == before["sound"]).tolist() == [True, False]
    assert read == [paths[1]]


@pytest.mark.parametrize("damage", [lambda old: old[:999], lambda old: old.replace(b"16000", b"17000")])
def test_a_damaged_cache_is_rebuilt(tmp_path, monkeypatch, own_cache, damage):
    before = scan([save(tmp_path / "a.wav")])
    (entry,) = files.cache_folder("scans").iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert scan([tmp_path / "a.wav"]).equals(before)
    monkeypatch.delattr(scanning, "check_file")
    assert scan([tmp_path / "a.wav"]).equals(before)


def test_two_processes_share_the_cache(tmp_path, monkeypatch, own_cache):
    paths = [save(tmp_path / f"{number}.wav", NOISE[: 300 + number]) for number in range(20)]
    code = "import sys, pathlib, bench.data.audio.scan as s; s.scan([*map(pathlib.Path, sys.argv[1:])])"
    others = [subprocess.Popen([sys.executable, "-c", code, *half]) for half in (paths[:12], paths[8:])]
    assert [other.wait() for other in others] == [0, 0]
    monkeypatch.delattr(scanning, "check_file")
    assert scan(paths)["sound"].nunique() == 20


def test_real_recordings_raise_no_alarm(shared):
    assert set(scan(find_audio(shared / "data" / "esc10")[::8])["problem"]) == {""}


def encode(path, codec, seconds=3, **options):
    samples = np.resize(NOISE, seconds * 48000)[None]
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 48000, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples, "s16", "mono")
        frame.rate, frame.pts = 48000, 0
        for packet in [*stream.encode(frame), *stream.encode(None)]:
            container.mux(packet)
    return path


@pytest.mark.parametrize(
    ("name", "codec"), [("a.m4a", "aac"), ("a.aac", "aac"), ("a.mov", "alac"), ("a.webm", "libopus")]
)
def test_what_phones_record_is_read_whole_or_reported(tmp_path, name, codec):
    whole = encode(tmp_path / name, codec, **({"movflags": "faststart"} if name == "a.m4a" else {}))
    assert find_audio(tmp_path) == [whole]
    found = check.check_file(whole)
    assert (found.problem, found.seconds, found.peak > 0.1) == ("", pytest.approx(3, abs=0.06), True)
    frames = len(Extraction([bench.LogMel()]).features([whole], [file_digest(whole)])[0].clips[0])
    assert frames == pytest.approx(100 * found.seconds, abs=2)
    whole.write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
    assert check.check_file(whole).problem or name == "a.aac"  # which states no length


def test_tags_in_another_encoding_do_not_make_a_file_unreadable(tmp_path):
    path = encode(tmp_path / "a.m4a", "aac")
    path.write_bytes(path.read_bytes().replace(b"SoundHandler", b"Sound\xe9andler"))
    assert b"\xe9andler" in path.read_bytes() and check.check_file(path).problem == ""


def test_a_header_that_says_too_little_is_not_believed(tmp_path):
    mp3, ogg, wav = (save(tmp_path / f"a.{extension}") for extension in ("mp3", "ogg", "wav"))
    mp3.write_bytes(mp3.read_bytes() * 3)
    ogg.write_bytes(ogg.read_bytes() + save(tmp_path / "b.ogg").read_bytes())
    wav.write_bytes(wav.read_bytes() + bytes(range(255, -1, -1)) * 100)
    table = scan([mp3, ogg, wav])
    assert table["seconds"][0] == pytest.approx(9, abs=0.4)
    assert [problem[:10] for problem in table["problem"]] == ["", "unreadable", "unreadable"]


def test_a_playlist_is_not_followed(tmp_path):
    save(tmp_path / "a.wav")
    (tmp_path / "list.m4a").write_text("ffconcat version 1.0\nfile a.wav\n")
    assert check.check_file(tmp_path / "list.m4a").problem.startswith("unreadable")


def test_channels_that_cancel_are_not_silence(tmp_path):
    table = scan([save(tmp_path / "a.wav"), save(tmp_path / "b.wav", np.stack([NOISE, -NOISE], axis=1))])
    assert table["sound"].nunique() == 1


def test_sound_above_a_models_hearing_is_refused_until_that_is_raised(tmp_path):
    rng, time = np.random.default_rng(0), np.arange(48000) / 192000
    for number in range(24):
        (folder := tmp_path / f"bats/{25 + number % 2 * 20}").mkdir(parents=True, exist_ok=True)
        call = 0.3 * np.sin(2000 * np.pi * int(folder.name) * rng.uniform(0.97, 1.03) * time)
        save(folder / f"{number}.wav", call + 0.003 * rng.standard_normal(len(time)), 192000)
    settings = {"dataset": tmp_path / "bats", "models": "tiny", "plugin": TINY, "workspace": tmp_path}
    with pytest.raises(bench.InputError, match=r"--set all\.top_frequency=5\d{4}"):
        bench.run(**settings)
    row = bench.run(**settings, set={"all": {"top_frequency": 50000}})[0]
    assert row["metrics"]["map"]["mean"] == 1
    found = bench.load(row["run_ids"][0], tmp_path, plugin=TINY).predict(tmp_path / "bats/45/1.wav")
    assert found["label"].tolist() == ["45"]
