"""Detection in torch, under a label regime."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, binary_cross_entropy_with_logits, logsigmoid

from bench.data.labels.writing import event_rows, events_table
from bench.features.frames import Stack, Windows
from bench.metrics import DetectionCounts, Events, FrameScores, average_precision, count_detections
from bench.metrics.arrays import Bools, Floats, Ints
from bench.plugins.regime import Regime
from bench.tasks.events.decoding import Cells, plain_decoding, smooth, tuned_decoding
from bench.tasks.events.labelling import regimes_by_clip
from bench.tasks.events.network import FrameNetwork
from bench.tasks.events.timing import Timing
from bench.tasks.objective import Evaluation, Objective
from bench.tasks.task import Decoding

DETECTIONS_FILE = "detections.tsv"


@dataclass
class EventObjective(Objective[FrameNetwork]):
    regime: Regime

    network_type = FrameNetwork

    def __post_init__(self) -> None:
        self._classes, train, end = self.network.classes, self.split.train, self.frames.front_ends[0]
        self._timing = Timing(self.network.recipe.event_seconds)
        lengths = np.zeros_like(self.frames.real_lengths)  # training clips alone have targets
        lengths[train] = self.frames.real_lengths[train]
        active = _paint(self.labels, lengths[train], self._classes, end.frame_seconds, end.delay)
        self._targets = Stack(np.split(active[:-1], np.cumsum(lengths)[:-1]), active[-1], self.network.device)
        self._losses = np.zeros((len(lengths), 2), np.float32)
        for regime, clips, _ in regimes_by_clip(self.corpus, train, self.regime, self._timing.event_seconds):
            self._losses[train[clips]] = regime.clip_share(), regime.marked_only
        self._has_clip_loss, self._has_masks = (column.any() for column in self._losses.T)

    def items(self, window: int, whole: Bools) -> tuple[Ints, Floats]:
        """A recording that is cropped stands once for each window that it fills."""
        train, rarity = super().items(window, whole)
        filled = np.maximum(1, np.round(self.frames.lengths[train] / window)).astype(np.int64)
        repeats = np.where(whole[train], 1, filled)
        return np.repeat(train, repeats), np.repeat(rarity, repeats)

    def targets(self, windows: Windows) -> Tensor:
        """[batch, frames, classes + 2]. The last two say which loss the clip's labels allow."""
        active = self._targets.gather(windows.clips, self.frames.positions(windows)).float()
        losses = self.network.device.send(torch.from_numpy(self._losses[windows.clips]))
        return torch.cat([active, losses[:, None].expand(-1, windows.frames, -1)], 2)

    def loss(self, output: Tensor, targets: Tensor) -> Tensor:
        logits, attention = output[..., : self._classes], output[..., self._classes :]
        (share, marked_only), targets = targets[:, 0, -2:].unbind(1), targets[..., :-2]
        frame_loss = binary_cross_entropy_with_logits(logits, targets, reduction="none").mean((1, 2))
        if self._has_masks:
            frame_loss = frame_loss.lerp(-(targets * logsigmoid(logits)).mean((1, 2)), marked_only)
        if not self._has_clip_loss:
            return frame_loss.mean()
        scores = logits.sigmoid()
        weights = attention.softmax(1) if self.network.recipe.pooling == "attention" else scores
        pooled = (scores * weights).sum(1) / weights.sum(1).clamp_min(1e-7)
        # A NaN must reach the loop as a NaN loss: binary_cross_entropy would assert on it.
        pooled = pooled.nan_to_num().clamp(1e-7, 1 - 1e-7)
        clip_loss = binary_cross_entropy(pooled, targets.amax(1), reduction="none").mean(1)
        return frame_loss.lerp(clip_loss, share).mean()

    def validate(self) -> dict[str, float]:
        clips, cell, plain = self.split.validation, self._timing.cell, plain_decoding(self._classes)
        scores, reference = self._scores(clips), self.corpus.events_of(clips)
        frames = smooth(scores, self.corpus.durations[clips], plain.median_cells, self._timing)
        truth = _paint(reference, np.bincount(frames.clip), self._classes, cell, cell / 2)[:-1]
        segment = (frames.onset + 1e-9) // self.scoring.segment
        firsts = np.flatnonzero(np.diff(segment, prepend=-1).astype(bool) | (frames.onset == 0))
        precision = average_precision(*(np.maximum.reduceat(each, firsts) for each in (truth, frames.scores)))
        return {
            "loss": float(-np.log(np.where(truth, frames.scores, 1 - frames.scores).clip(1e-7)).mean()),
            "segment_map": float(np.nansum(precision) / max(1, int(np.isfinite(precision).sum()))),
            **self._counts(clips, frames.above(0.5)).metrics(),
        }

    def test(self) -> Evaluation:
        decoding, tuned_on, validation = plain_decoding(self._classes), None, self.split.validation
        if self.tune:
            scores, reference = self._scores(validation), self.corpus.events_of(validation)
            decoding = tuned_decoding(
                scores, reference, self.corpus.durations[validation], self._timing, self.scoring
            )
            tuned_on = self._judged(validation, scores, decoding)[0]
        counts, detections = self._judged(self.split.test, self._scores(self.split.test), decoding)
        names = self.corpus.clips["filename"].iloc[self.split.test].tolist()
        table = events_table(event_rows(detections, names, self.corpus.classes), names)
        return Evaluation(counts, tuned_on, decoding, {DETECTIONS_FILE: table})

    def _scores(self, clips: Ints) -> list[Cells]:
        return self.network.scores(self.frames, clips, self.corpus.durations[clips])

    def _judged(self, clips: Ints, scores: list[Cells], decoding: Decoding) -> tuple[DetectionCounts, Events]:
        frames = smooth(scores, self.corpus.durations[clips], decoding.median_cells, self._timing)
        detections = frames.above(np.array(decoding.thresholds))
        return self._counts(clips, detections, frames), detections

    def _counts(self, clips: Ints, detections: Events, frames: FrameScores | None = None) -> DetectionCounts:
        reference, durations = self.corpus.events_of(clips), self.corpus.durations[clips]
        return count_detections(reference, detections, durations, self._classes, frames, self.scoring)


def _paint(events: Events, lengths: Ints, classes: int, step: float, first: float) -> NDArray[np.bool_]:
    """[all frames + 1, classes]: the frames nearest to each event, at least one; the last row is empty."""
    active = np.zeros((lengths.sum() + 1, classes), bool)
    offsets, last = (np.cumsum(lengths) - lengths)[events.clip], lengths[events.clip] - 1
    begin = np.ceil((events.onset - first) / step).astype(np.int64).clip(0, last)
    end = np.floor((events.offset - first) / step).astype(np.int64).clip(begin, last) + 1
    for label, start, stop in zip(events.label, offsets + begin, offsets + end, strict=True):
        active[start:stop, label] = True
    return active
