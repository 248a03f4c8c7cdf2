"""How many processor cores this process can really use."""

import os

import psutil

MOST_THREADS = 16  # in a pool that works through files or clips


def usable_cores() -> int:
    """`OMP_NUM_THREADS`, or else the physical cores, within any affinity and container's CPU quota."""
    from joblib import cpu_count

    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return max(1, int(asked))
    allowed: int = cpu_count()
    return min(allowed, psutil.cpu_count(logical=False) or allowed)
