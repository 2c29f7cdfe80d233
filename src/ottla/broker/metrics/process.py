"""What the operating system says of this process, under the names that every Prometheus client gives it."""

import contextlib
import os
import resource
import sys
import time
from pathlib import Path

from ottla.broker.metrics.exposition import Lines, counter, gauge


def process_lines(started_s: float) -> Lines:
    """It reads files, so it is for a worker."""
    yield from counter("process_cpu_seconds_total", "CPU time, in user and system mode.", time.process_time())
    yield from gauge("process_start_time_seconds", "When the broker started, since 1970.", started_s)
    yield from gauge("process_resident_memory_bytes", "Resident memory. On macOS, its peak.", _resident_bytes())
    with contextlib.suppress(OSError):
        yield from gauge("process_open_fds", "Open file descriptors.", len(os.listdir("/dev/fd")))
    yield from gauge("process_max_fds", "The limit on them.", resource.getrlimit(resource.RLIMIT_NOFILE)[0])


def _resident_bytes() -> int:
    try:
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * resource.getpagesize()
    except OSError:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
