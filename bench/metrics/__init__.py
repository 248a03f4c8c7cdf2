"""Metrics, intervals and ranks, as pure functions of arrays. Nothing here imports torch or pandas."""

from bench.metrics.clips import ClipScores as ClipScores
from bench.metrics.comparison import Difference as Difference
from bench.metrics.comparison import difference as difference
from bench.metrics.detection import DetectionCounts as DetectionCounts
from bench.metrics.detection import count_detections as count_detections
from bench.metrics.events import Events as Events
from bench.metrics.every_threshold import FrameScores as FrameScores
from bench.metrics.intervals import Estimate as Estimate
from bench.metrics.intervals import Evidence as Evidence
from bench.metrics.intervals import resample as resample
from bench.metrics.precision import average_precision as average_precision
from bench.metrics.ranking import can_rank as can_rank
from bench.metrics.ranking import rank as rank
from bench.metrics.scoring import Scoring as Scoring
from bench.metrics.tags import TagScores as TagScores
