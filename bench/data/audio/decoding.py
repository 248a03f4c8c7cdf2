"""Decoding any audio file in blocks, so that length costs no memory.

libsndfile is ten times quicker to open a file, so FFmpeg gets only what it lacks or misreads.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from bench.data.audio.files import Resampler, Samples

BLOCK_FRAMES = 2**19
UNKNOWN_FRAMES = 2**63 - 1
CANCELLED = 0.03  # the mean's power over a channel's, under which the channels are out of phase
SLACK_SECONDS = 0.25  # by which a codec's padding may make a stated length differ from the real one
# No playlists, which would have FFmpeg open whatever files and addresses they name.
CONTAINERS = "aac,ac3,amr,asf,avi,caf,matroska,mov,mp3,ogg,wav,wv"


class Unreadable(Exception):
    pass


class Audio:
    def __init__(self, rate: int, channels: int, stated_frames: int | None) -> None:
        self.rate, self.channels, self.stated_frames = rate, channels, stated_frames
        self.is_plain = True  # whether its samples are just the mean of the channels that libsndfile gives

    def blocks(self) -> Iterator[Samples]:
        """[frames, channels]"""
        raise NotImplementedError

    def mono(self) -> Iterator[Samples]:
        """The mean of the channels, or the loudest where they cancel."""
        for block in self.blocks():
            if block.shape[1] == 1:
                yield block[:, 0]
                continue
            mean, powers = block.mean(axis=1), np.einsum("ij,ij->j", block, block)
            if np.einsum("i,i", mean, mean) < CANCELLED * powers.mean():
                # The first of near equals, or its sign would flip from block to block.
                self.is_plain, mean = False, block[:, np.argmax(powers > 0.5 * powers.max())].copy()
            yield mean


class SndfileAudio(Audio):
    def __init__(self, file: soundfile.SoundFile) -> None:
        super().__init__(
            file.samplerate, file.channels, file.frames if file.frames < UNKNOWN_FRAMES else None
        )
        self.file = file

    def blocks(self) -> Iterator[Samples]:
        try:
            while len(block := self.file.read(BLOCK_FRAMES, dtype="float32", always_2d=True)):
                yield block
        except soundfile.SoundFileError as error:
            raise Unreadable(error) from None


class FfmpegAudio(Audio):
    def __init__(self, container: Any) -> None:
        codec = container.streams.audio[0].codec_context if container.streams.audio else None
        if codec is None or not codec.rate:
            raise Unreadable("it has no sound track")
        self._container, self._stream = container, container.streams.audio[0]
        stream, seconds = self._stream, None
        if "mov" in container.format.name and stream.duration:
            seconds = stream.duration * stream.time_base
        elif "matroska" in container.format.name and len(container.streams) == 1 and container.duration:
            seconds = container.duration / 1e6
        super().__init__(codec.rate, codec.channels, round(seconds * codec.rate) if seconds else None)
        self.is_plain = False

    def packed_seconds(self) -> float:
        """Its length by its packets, which takes no decoding."""
        packets = self._container.demux(self._stream)
        return float(sum(packet.duration or 0 for packet in packets) * self._stream.time_base)

    def blocks(self) -> Iterator[Samples]:
        import av

        convert = av.AudioResampler("flt", self._stream.codec_context.layout, self.rate, BLOCK_FRAMES // 8)
        try:
            for frame in chain(self._container.decode(self._stream), [None]):  # None flushes
                for block in convert.resample(frame):
                    yield np.asarray(block.to_ndarray().reshape(-1, self.channels), np.float32)
        except (av.FFmpegError, ValueError) as error:  # ValueError: the rate changes part of the way through
            raise Unreadable(error) from None


@contextmanager
def open_audio(path: Path) -> Iterator[Audio]:
    """Raises `Unreadable`, now or from the blocks."""
    file = None
    with suppress(soundfile.SoundFileError, TypeError):  # TypeError: a .raw file, which has no header
        # As bytes, since soundfile cannot encode a name that is not valid UTF-8.
        file = soundfile.SoundFile(os.fsencode(path) if os.name == "posix" else path)
    if file is not None:
        with file:
            if not (file.format == "MP3" and _is_longer_than(path, file.frames / file.samplerate)):
                yield SndfileAudio(file)
                return
    with _with_ffmpeg(path) as audio:
        yield audio


def _is_longer_than(path: Path, seconds: float) -> bool:
    """libsndfile stops where an MP3's header says, or where it guesses from the first frame's bit rate."""
    with suppress(Unreadable), _with_ffmpeg(path) as audio:
        return audio.packed_seconds() > seconds + SLACK_SECONDS
    return False


@contextmanager
def _with_ffmpeg(path: Path) -> Iterator[FfmpegAudio]:
    import av

    with path.open("rb") as file:
        try:
            options = {"format_whitelist": CONTAINERS}
            # Before 19, PyAV refuses a file whose tags are not UTF-8; from then on it has no such option.
            lenient: Any = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
            with av.open(file, container_options=options, **lenient) as container:
                yield FfmpegAudio(container)
        except av.FFmpegError:
            raise Unreadable("damaged, or not a known audio format") from None


def first_seconds(path: Path, seconds: float, rate: int) -> Samples:
    """Mono samples at that rate, just as a front end would get them."""
    parts, wanted = [], round(seconds * rate)
    with open_audio(path) as audio:
        resample = Resampler(audio.rate, rate)
        for block in audio.mono():
            parts.append(resample(block))
            if sum(map(len, parts)) >= wanted:
                break
    return np.concatenate([*parts, resample(np.zeros(0, np.float32), last=True)])[:wanted]
