"""Keeps large buffers out of the C heap, so that a process's memory follows what it holds."""

import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.
_LARGE_BYTES = 2 << 20  # Above a batch's usual limit, since each such buffer costs its page faults anew.
_SPARE_BYTES = 16 << 20


def map_large_buffers() -> None:
    """glibc would raise its threshold to the largest buffer freed, up to 32 MiB, and the holes cost a crowd 100 MB."""
    if sys.platform != "linux":
        return
    try:
        import ctypes
    except ImportError:  # A Python that was built without libffi.
        return
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)
        mallopt(_M_TRIM_THRESHOLD, _SPARE_BYTES)  # Fixing the one also fixes the other, by default at 128 KiB.
