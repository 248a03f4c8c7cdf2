"""Sizes past which input is refused. docs/own-data.md states them."""

TABLE_BYTES = 200 * 2**20
TABLE_ROWS = 2_000_000
AUDIO_SECONDS = 24 * 3600
WHOLE_CLIP_SECONDS = 300  # of a training clip with tags or weak labels
DETECTION_SCORES = 250_000_000  # time steps times classes, in a validation or a test part
ARCHIVE_BYTES = 200 * 2**30
ARCHIVE_FILES = 2_000_000
CLASSES = 5_000
GRID_RUNS = 10_000
