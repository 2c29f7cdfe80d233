"""Finds the files that match the globs, and keeps each one's follower with it through rotation.

A renamed file is known by its inode. A copy, be it from copy-and-truncate or from gzip, is known by its content, and
inherits the follower once the original is gone. Until then it is held back.
"""

import contextlib
import glob
import logging
import os
import stat
import time
from collections.abc import Iterable, Iterator

from ottla.apps.files.contents import Contents, Opener
from ottla.apps.files.follower import Follower
from ottla.apps.files.marks import HEAD_BYTES, TAIL_BYTES
from ottla.apps.files.plan import Plan

logger = logging.getLogger("ottla.ingest")

COPY_HOLD_S = 60.0  # A copy whose original outlives this is a file of its own.
_MISSING_FOLDER_S = 24 * 3600.0  # It may be a disk that is not mounted yet.
_IDLE_S = 300.0
_MAX_OPEN_FILES = 200
_REMOVED = " (removed)"

Files = dict[str, os.stat_result]


class Tails:
    def __init__(self, plan: Plan, followers: Iterable[Follower]) -> None:
        self._plan = plan
        self.followers = list(followers)  # Oldest first.
        self._owners: dict[tuple[int, int], Follower] = {}
        self._opener = Opener()
        self.held: list[str] = []  # What the last scan took for copies.

    @property
    def failures(self) -> list[str]:
        return sorted({*self._opener.unreadable, *(follower.path for follower in self.followers if follower.flaw)})

    def scan(self) -> list[Follower]:
        """Returns the followers whose files are gone for good."""
        matches = regular_files(path for each in self._plan.patterns for path in glob.iglob(each, recursive=True))
        self._owners, self.held = {}, []
        self._opener.unreadable &= matches.keys()
        strays = [follower for follower in self.followers if not self._is_in_place(follower)]
        # Only an inode speaks for a file of which nothing was sent, and inodes are reused. So it has the last pick.
        blank = [follower for follower in strays if not follower.mark.offset and follower.contents is None]
        strays = [each for each in strays if each not in blank and not self._find_renamed(each, matches)]
        strays = [follower for follower in strays if not self._find_copy(follower)]
        strays += [follower for follower in blank if not self._find_renamed(follower, matches)]
        gone = list(filter(_is_gone, strays))
        self.followers = [follower for follower in self.followers if follower not in gone]
        for path, status in sorted(matches.items(), key=lambda match: (match[1].st_mtime_ns, len(match[0]))):
            if _file_id(status) not in self._owners:
                self._begin(path, status)
        return gone

    def spare_descriptors(self, follower: Follower) -> None:
        """An open file can be read to its end after it is removed, so the busy ones stay open while there is room."""
        if follower.contents is not None and not follower.path.endswith(_REMOVED):
            is_idle = time.monotonic() - follower.changed_at_s > _IDLE_S
            if is_idle or (len(self.followers) > _MAX_OPEN_FILES and self._open_files() > _MAX_OPEN_FILES):
                follower.close()

    def _open_files(self) -> int:
        return sum(follower.contents is not None for follower in self.followers)

    def _own(self, follower: Follower, status: os.stat_result) -> bool:
        self._owners[_file_id(status)] = follower
        follower.note(status)
        self.spare_descriptors(follower)
        return True

    def _is_in_place(self, follower: Follower) -> bool:
        status = None if follower.is_lost else regular_files([follower.path]).get(follower.path)
        if status is None or status.st_ino != follower.mark.inode:
            return False
        if follower.mark.done_at_ns is not None and follower.has_changed(status):
            return False  # It is no longer read, so nothing else would show that another copy has overwritten it.
        return self._own(follower, status)

    def _find_renamed(self, follower: Follower, matches: Files) -> bool:
        mark = follower.mark
        for path, status in _candidates(follower, matches):
            if path in matches and not mark.offset and follower.contents is None:
                continue  # It is begun as a new file, unless it is a copy.
            if (
                status.st_ino == mark.inode
                and _file_id(status) not in self._owners
                and (contents := self._opener.open(path))
            ):
                if mark.fits(contents) or (mark.done_at_ns is not None and mark.is_past_the_end_of(contents)):
                    follower.take(path, contents)
                    return self._own(follower, status)
                contents.close()
        is_spent = follower.is_drained or follower.flaw or mark.done_at_ns is not None
        if follower.contents is not None and not is_spent and not self._is_replaced(follower, follower.contents):
            follower.path = follower.first_path + _REMOVED
            return self._own(follower, follower.contents.status())
        if not follower.is_lost:
            follower.lose()
        return False

    def _is_replaced(self, follower: Follower, old: Contents) -> bool:
        """By a version with all that it had, as rsync does it."""
        if follower.path != follower.first_path or len(follower.mark.head) < HEAD_BYTES:
            return False
        if not (contents := self._opener.open(follower.path)):
            return False
        with contextlib.closing(contents):
            return contents.status().st_size >= old.status().st_size and follower.mark.fits(contents)

    def _find_copy(self, follower: Follower) -> bool:
        mark, first_path = follower.mark, follower.first_path
        # The newest first, but a plain copy before any gzip, which may be half written from it.
        relatives = sorted(_relatives(follower).items(), key=lambda each: (each[0][-3:] == ".gz", -each[1].st_mtime_ns))
        paths = [
            path
            for path, status in relatives
            if _file_id(status) not in self._owners
            and (_is_rotated_name(path, first_path) or (path == first_path and len(mark.head) == HEAD_BYTES))
        ]
        for is_short in (False, True) if mark.offset else ():
            for path in paths:
                if (is_short and path == first_path) or not (contents := self._opener.open(path)):
                    continue
                if mark.is_past_the_end_of(contents) if is_short else mark.fits(contents):
                    status = contents.status()
                    follower.take(path, contents)
                    if is_short:
                        follower.finish(status)
                    return self._own(follower, status)
                contents.close()
        return False

    def _begin(self, path: str, status: os.stat_result) -> None:
        if not (contents := self._opener.open(path)):
            return
        is_fresh = time.time() - status.st_ctime < COPY_HOLD_S
        originals = (each for each in self.followers if _is_rotated_name(path, each.first_path) and not each.is_lost)
        # A file that has just been renamed into this place waits for the next scan, which knows whose it is.
        is_other = _file_id(contents.status()) != _file_id(status)
        if is_other or any(_may_be_copy(contents, original, is_fresh) for original in originals):
            self.held += [path] if status.st_size else []
            contents.close()
            return
        logger.info("following %s", path)
        self.followers.append(follower := Follower.of_new_file(path, contents))
        self._own(follower, status)


def regular_files(paths: Iterable[str]) -> Files:
    found = {}
    for path in paths:
        with contextlib.suppress(OSError):
            if stat.S_ISREG((status := os.stat(path)).st_mode):
                found[path] = status
    return found


def _file_id(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _stem(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, name[:1] + name[1:].partition(".")[0])


def _relatives(follower: Follower) -> Files:
    return regular_files(glob.iglob(glob.escape(_stem(follower.first_path)) + "*"))


def _candidates(follower: Follower, matches: Files) -> Iterator[tuple[str, os.stat_result]]:
    """At a start most files are where they were, and thousands must not each list their folder."""
    if follower.first_path in matches:
        yield follower.first_path, matches[follower.first_path]
    yield from (matches | _relatives(follower)).items()


def _is_rotated_name(path: str, first_path: str) -> bool:
    """As app.log.1, app.log.2.gz and app-2026.log are of app.log."""
    return len(path) > len(first_path) and path.startswith(_stem(first_path))


def _may_be_copy(contents: Contents, original: Follower, is_fresh: bool) -> bool:
    """At any age if the original has been truncated or removed, since a later scan settles that."""
    try:
        source = original.contents or Contents(original.path)
    except OSError as error:
        return is_fresh or isinstance(error, FileNotFoundError)
    try:
        if original.mark.done_at_ns is None and not source.is_gzip and not original.mark.fits(source):
            return True
        if not (is_fresh or original.path.endswith(_REMOVED)):
            return False
        if not source.read(0, HEAD_BYTES).startswith(contents.read(0, HEAD_BYTES)):
            return False
        offset = max(contents.status().st_size - TAIL_BYTES, 0)
        return contents.is_gzip or source.read(offset, TAIL_BYTES).startswith(contents.read(offset, TAIL_BYTES))
    finally:
        if source is not original.contents:
            source.close()


def _is_gone(follower: Follower) -> bool:
    """Not while it may be a file that cannot be opened, or in a folder that is away."""
    folder = os.path.dirname(follower.first_path)
    is_in_doubt = not os.access(folder, os.R_OK | os.X_OK) or not all(
        os.access(path, os.R_OK) for path in _relatives(follower)
    )
    return not is_in_doubt or time.monotonic() - follower.changed_at_s > _MISSING_FOLDER_S
