"""What can go wrong on disk, beyond an OSError that changed nothing."""

from ottla.errors import OttlaError


class DamagedLog(OttlaError):
    """Data that had been flushed is missing or changed. Nothing is deleted, and the replica goes offline."""


class DiskFailure(OttlaError):
    """What the disk holds is no longer known, so the broker stops.

    A failed fsync is one: the kernel may have dropped the pages, and a second try would then report success.
    """


def disk_failure(action: str, error: OSError) -> DiskFailure:
    return DiskFailure(f"cannot {action}: {error.strerror}. Check the disk, then start the broker again.")


class UnusableFolder(OttlaError):
    """A data folder that this broker must not touch."""
