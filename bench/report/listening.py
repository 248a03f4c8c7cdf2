"""A page that plays a row's mistakes and suspects, each beside its spectrogram."""

import io
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import soundfile

from bench.board.inspection import Inspection
from bench.data.audio.decoding import Unreadable, first_seconds
from bench.data.audio.files import Samples
from bench.metrics.operating import Wanted
from bench.report.document import Block, Heading, Paragraph, Sound
from bench.report.formats.render import draw
from bench.report.formats.webpage import to_html
from bench.report.plots.canvas import new_figure, png_bytes
from bench.report.sections.inspection import MISTAKES, SUSPECTS, standalone

MOST_CLIPS, LONGEST_SECONDS, RATE = 20, 20, 32_000
WINDOW, RANGE_DECIBELS = 512, 80


def listening_page(found: Inspection, wanted: Wanted | None, paths: Mapping[str, Path]) -> str:
    """`paths` has each clip's audio, by its name."""
    blocks = standalone(found, wanted, level=1)
    for title, lines in ((MISTAKES, found.mistakes), (SUSPECTS.partition(",")[0], found.suspects)):
        blocks += [Heading(f"{title}: the clips", 2)] * bool(lines)
        for line in lines[:MOST_CLIPS]:
            caption = (
                f"{line['filename']}: labelled {line['label']}, taken for {line['predicted']} "
                f"({line['score']:.2f})"
            )
            blocks += _clip(caption, paths.get(line["filename"]))
    return to_html(blocks, draw)


def _clip(caption: str, path: Path | None) -> Iterator[Block]:
    if path is None:
        yield Paragraph(f"{caption}. The data set no longer has this clip.")
        return
    try:
        samples, wave = first_seconds(path, LONGEST_SECONDS, RATE), io.BytesIO()
    except Unreadable as cause:
        yield Paragraph(f"{caption}. Its file can no longer be read: {cause}.")
        return
    soundfile.write(wave, samples / np.abs(samples).max(initial=1), RATE, "PCM_16", format="WAV")
    cut = f"; its first {LONGEST_SECONDS} s" * (len(samples) == LONGEST_SECONDS * RATE)
    yield Sound(caption + cut, wave.getvalue(), _spectrogram(samples))


def _spectrogram(samples: Samples) -> bytes:
    padded = np.pad(samples, WINDOW // 2)
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[:: max(1, len(samples) // 600)]
    levels = 20 * np.log10(np.abs(np.fft.rfft(frames * np.hanning(WINDOW))) + 1e-9)
    figure = new_figure(6.4, 2.0, "")
    axes, edges = figure.subplots(), (0, len(samples) / RATE, 0, RATE / 2000)
    axes.imshow(
        levels.T, "magma", origin="lower", aspect="auto", extent=edges, vmin=levels.max() - RANGE_DECIBELS
    )
    axes.set(xlabel="Time (s)", ylabel="kHz")
    return png_bytes(figure)
