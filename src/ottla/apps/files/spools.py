"""Takes finished files from spool folders, oldest first, and puts each away once all of it is committed."""

import itertools
import logging
import os
import time
from collections.abc import Iterable

from ottla.apps.files.contents import Opener
from ottla.apps.files.follower import Follower
from ottla.apps.files.plan import Plan
from ottla.apps.files.tails import regular_files

logger = logging.getLogger("ottla.ingest")

DONE = ".COMPLETED"
SETTLE_S = 1.0  # In case a file is being written in place.
_PASSED_OVER = (DONE, ".tmp", ".part")
_MAX_BUSY_FILES = 16


class Spools:
    def __init__(self, plan: Plan, followers: Iterable[Follower]) -> None:
        self._plan = plan
        self.followers = list(followers)
        self._opener = Opener()

    @property
    def failures(self) -> list[str]:
        """Once nothing more can be read, the files that were not taken whole."""
        return sorted({*self._opener.unreadable, *(follower.path for follower in self.followers)})

    def scan(self) -> list[Follower]:
        """Returns the followers whose files have been put away, or are gone."""
        files = regular_files(
            os.path.join(folder, name)
            for folder in self._plan.spools
            for name in os.listdir(folder)
            if not name.startswith(".") and not name.endswith(_PASSED_OVER)
        )
        self._opener.unreadable &= files.keys()
        gone = [follower for follower in self.followers if not self._is_wanted(follower, files.get(follower.path))]
        self.followers = [follower for follower in self.followers if follower not in gone]
        known = {follower.path for follower in (*self.followers, *gone)}
        room = _MAX_BUSY_FILES - sum(follower.contents is not None for follower in self.followers)
        for path, status in sorted(files.items(), key=lambda each: (each[1].st_mtime_ns, each[0])):
            is_settled = self._plan.runs_once or abs(time.time() - status.st_mtime) >= SETTLE_S
            if room > 0 and path not in known and is_settled and (contents := self._opener.open(path)):
                self.followers.append(Follower.of_new_file(path, contents, is_spooled=True))
                room -= 1
        return gone

    def _is_wanted(self, follower: Follower, status: os.stat_result | None) -> bool:
        mark = follower.mark
        if status is None or (mark.done_at_ns not in (None, status.st_ctime_ns)):
            follower.close()
            return False
        if mark.done_at_ns is not None:
            if follower.stored == mark:
                follower.close()
                self._put_away(follower.path)
            return follower.stored != mark
        if follower.is_lost or status.st_ino != mark.inode:
            if not (contents := self._opener.open(follower.path)):
                return True
            if not mark.fits(contents):  # Another file has taken its name. One that fits is a second try at it.
                contents.close()
                follower.close()
                return False
            follower.take(follower.path, contents)
        follower.note(status)
        if follower.is_drained:
            follower.finish(status)
        elif follower.flaw:
            follower.close()
        return True

    def _put_away(self, path: str) -> None:
        if self._plan.deletes_spooled:
            os.unlink(path)
        else:
            names = itertools.chain([path + DONE], (f"{path}.{number}{DONE}" for number in itertools.count(1)))
            os.rename(path, next(name for name in names if not os.path.lexists(name)))
        folder = os.open(os.path.dirname(path), os.O_RDONLY)
        try:
            os.fsync(folder)  # Or a power cut could bring it back after its mark has gone.
        finally:
            os.close(folder)
        logger.info("finished %s", path)
