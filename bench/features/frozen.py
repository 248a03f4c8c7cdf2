"""A frozen encoder as a second front end: a summary of each clip, or its stages along time.

How a clip is cut follows from its own length alone, so its rows serve every set that holds it.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from math import floor, log2
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from bench.devices.threads import in_threads
from bench.features.cache import completed
from bench.features.dimensions import to_dimension
from bench.features.frames import (
    LENGTH_STEP,
    Features,
    Frames,
    Windows,
    WindowsAt,
    frames_in,
    rounded_up,
    sample_at,
)
from bench.features.stages import Stage, StageReader
from bench.features.store import Store
from bench.plugins.front_ends import FrontEnd
from bench.plugins.model import Encoder

VERSION = 1  # goes up when a frozen encoder's rows would differ
WINDOW_SECONDS, SHORTEST_SECONDS, SIZE_STEP = 10.0, 0.9, 32


class Encoded(FrontEnd):
    """The timing and width of a frozen encoder's rows."""

    spectral = False

    width: int
    lag: float = 0.0
    rows_together: int = 1

    @property
    def delay(self) -> float:  # type: ignore[override]
        return self.lag

    @property
    def block(self) -> int:
        return self.rows_together

    def padding(self) -> Tensor:
        return torch.zeros(self.width)


class Frozen(nn.Module):
    """`forward` gives [windows, rows, width] for windows of features, and `joined` a clip's rows."""

    title: ClassVar[str]
    output: Encoded
    step = 0  # frames to a row; 0 where a clip has one row

    def __init__(self, reader: StageReader, front_end: FrontEnd, unit: int) -> None:
        super().__init__()
        self.reader, self.unit = reader.requires_grad_(False).eval(), unit
        self.least = rounded_up(max(reader.encoder.min_frames, frames_in(SHORTEST_SECONDS, front_end)), unit)
        most = rounded_up(frames_in(WINDOW_SECONDS, front_end), unit)
        self.most = max(self.least, min(most, (reader.encoder.max_frames or most) // unit * unit))

    def joined(self, windows: Iterable[Tensor], length: int) -> Iterator[Tensor]:
        """Consecutive pieces of the rows of a clip of `length` frames."""
        raise NotImplementedError

    def cut(self, length: Tensor) -> tuple[Tensor, Tensor]:
        """The starts and the size of the fewest equal windows that cover a clip."""
        count = (length + self.most - 1) // self.most
        size = ((length + count * self.unit - 1) // (count * self.unit) * self.unit).clamp_min(self.least)
        return torch.arange(to_dimension(count)) * size, size

    def traced(self, windows: WindowsAt, length: Tensor) -> Tensor:
        """[batch, rows, width] in tensor operations alone, for clips that last equally long."""
        raise NotImplementedError

    def row_count(self, length: int) -> int:
        return rounded_up(length / self.step, self.output.block) if self.step else 1

    def blank(self, features: Features) -> Features:
        """As many rows as those clips would give, for timing what reads them."""
        counts = [self.row_count(len(clip)) for clip in features.clips]
        rows = np.random.default_rng(0).random((max(counts), self.output.width), np.float32)
        return Features(self.output, [rows[:count] for count in counts])

    def encode(
        self,
        frames: Callable[[], Frames],
        store: Store,
        names: Sequence[str],
        report: Callable[[float], None] | None,
    ) -> Features:
        """Every clip's rows, computed where the store lacks them."""

        def compute(lacking: dict[int, list[int]]) -> None:
            for count, (clip, pieces, seconds) in enumerate(self.rows(frames(), list(lacking)), 1):
                with store.adding(names[clip], seconds) as add:
                    for piece in pieces:
                        add(piece.numpy())
                if report:
                    report(count / len(lacking))

        (kept,) = completed([store], names, compute)
        return Features(self.output, [clip.rows for clip in kept], np.array([clip.seconds for clip in kept]))

    def rows(
        self, frames: Frames, clips: Sequence[int]
    ) -> Iterator[tuple[int, Iterator[Tensor], Callable[[], float]]]:
        """In any order: a clip, its rows in pieces, and once those are read, the time that it took."""
        spent = dict.fromkeys(clips, 0.0)
        for clip, windows in groupby(self._outputs(frames, clips, spent), key=lambda found: found[0]):
            pieces = self.joined((output for _, output in windows), int(frames.lengths[clip]))
            yield clip, pieces, lambda clip=clip: spent[clip]  # type: ignore[misc]

    def _outputs(
        self, frames: Frames, clips: Sequence[int], spent: dict[int, float]
    ) -> Iterator[tuple[int, Tensor]]:
        def run(windows: Windows) -> Tensor:
            with torch.no_grad(), frames.device.autocast():
                output: Tensor = self(*frames.gather(windows))
            return output.cpu()

        batches = [windows for _, windows in frames.batches(np.array(clips, np.int64), self.cut)]
        since = time.perf_counter()
        outputs = in_threads(run, batches) if frames.device.is_cpu else map(run, batches)
        for windows, output in zip(batches, outputs, strict=True):
            each, since = (time.perf_counter() - since) / len(output), time.perf_counter()
            for clip, window in zip(windows.clips.tolist(), output, strict=True):
                spent[clip] += each
                yield clip, window


class Summary(Frozen):
    """One row a clip: the root of each stage's mean and standard deviation over time."""

    title = "summary"
    BANDS, WIDEST = 4, 6144

    def __init__(self, encoder: Encoder, front_ends: Sequence[FrontEnd]) -> None:
        super().__init__(StageReader(encoder, front_ends, self.BANDS, self.WIDEST), front_ends[0], SIZE_STEP)
        self.widths = [stage.width for stage in self.reader.layout] * 2
        self.output = Encoded(rate=50, hop=1, width=sum(self.widths))

    def forward(self, *features: Tensor) -> Tensor:
        stages = [stage.float() for stage in self.reader(*features)]
        means = [stage.mean(1, keepdim=True) for stage in stages]
        variances = [
            (stage - mean).square().mean(1, keepdim=True) for stage, mean in zip(stages, means, strict=True)
        ]
        return torch.cat([torch.cat(means, 2), torch.cat(variances, 2)], 1)

    def pooled(self, windows: Tensor) -> Tensor:
        """[..., windows, 2, values] -> [..., 1, 2 * values]"""
        means, variances = windows[..., 0, :], windows[..., 1, :]
        mean = means.mean(-2, keepdim=True)
        variance = (variances + (means - mean).square()).mean(-2, keepdim=True)
        return root(torch.cat([mean, (variance + 1e-8).sqrt()], -1))

    def joined(self, windows: Iterable[Tensor], length: int) -> Iterator[Tensor]:
        yield self.pooled(torch.stack(list(windows)))

    def traced(self, windows: WindowsAt, length: Tensor) -> Tensor:
        starts, size = self.cut(length)
        return self.pooled(self(*windows(starts, size)).unflatten(0, (-1, starts.shape[0])))


class Timeline(Frozen):
    """A row every `step` frames. A step of a coarser stage is spread over as many rows as it spans."""

    title = "stages"
    BANDS, WIDEST = 1, 8192

    def __init__(self, encoder: Encoder, front_ends: Sequence[FrontEnd], cell_seconds: float) -> None:
        end, step = front_ends[0], frames_a_cell(front_ends[0], cell_seconds)
        reader = StageReader(encoder, front_ends, self.BANDS, self.WIDEST, step)
        spans = [min(2 ** floor(log2(max(1, stage.stride / step))), LENGTH_STEP) for stage in reader.layout]
        super().__init__(reader, end, int(np.lcm(SIZE_STEP, step * max(spans))))
        self.step, middle = step, (step - 1) / 2
        # As the head sees them: in rows, and with each width filled up to a multiple of its span.
        self.layout = [
            Stage(span, (stage.centre - middle) / step, rounded_up(stage.width, span))
            for stage, span in zip(reader.layout, spans, strict=True)
        ]
        self.output = Encoded(
            rate=end.rate,
            hop=end.hop * step,
            width=sum(stage.width // span for stage, span in zip(self.layout, spans, strict=True)),
            lag=end.delay + middle * end.frame_seconds,
            rows_together=max(spans),
        )

    def forward(self, *features: Tensor) -> Tensor:
        rows, parts = features[0].shape[1] // self.step, []
        for values, own, kept in zip(self.reader(*features), self.reader.layout, self.layout, strict=True):
            span = int(kept.stride)
            steps = torch.arange(rows // span, device=values.device) * (span * self.step / own.stride)
            values = nn.functional.pad(sample_at(values.float(), steps), (0, kept.width - own.width))
            parts.append(values.reshape(values.shape[0], -1, kept.width // span))
        return root(torch.cat(parts, 2))

    def joined(self, windows: Iterable[Tensor], length: int) -> Iterator[Tensor]:
        left = self.row_count(length)
        for rows in windows:
            yield rows[:left]
            left = max(0, left - len(rows))

    def traced(self, windows: WindowsAt, length: Tensor) -> Tensor:
        (starts, size), block = self.cut(length), self.output.block
        rows: Tensor = self(*windows(starts, size)).unflatten(0, (-1, starts.shape[0])).flatten(1, 2)
        row_count = to_dimension((length + self.step * block - 1) // (self.step * block) * block)
        return rows.index_select(1, torch.arange(row_count))


class Unpacked(nn.Module):
    """A `Timeline`'s rows as its stages again."""

    def __init__(self, layout: Sequence[Stage]) -> None:
        super().__init__()
        self.layout = list(layout)

    def forward(self, rows: Tensor) -> list[Tensor]:
        parts = rows.split_with_sizes([stage.width // int(stage.stride) for stage in self.layout], 2)
        return [
            part.reshape(rows.shape[0], -1, stage.width)
            for part, stage in zip(parts, self.layout, strict=True)
        ]


def frames_a_cell(front_end: FrontEnd, cell_seconds: float) -> int:
    return max(1, round(cell_seconds / front_end.frame_seconds))


def root(values: Tensor) -> Tensor:
    """A signed square root, which tames rare large activations. It is straight near 0, to spare noise."""
    return values / (values.abs() + 1e-3).sqrt()
