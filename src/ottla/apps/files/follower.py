"""Reads one file onwards from its mark, under whatever name it has by now."""

import codecs
import logging
import os
import time
from typing import Self

import msgspec

from ottla.apps.files.contents import Contents, foreign_format
from ottla.apps.files.entries import Cut, Ending, cut, window_bytes
from ottla.apps.files.marks import Mark
from ottla.apps.files.plan import Plan

logger = logging.getLogger("ottla.ingest")

# A writer may go on with a file that has been renamed or removed, until it is told to open the new one.
ROTATION_GRACE_S = 5.0


class Follower:
    def __init__(self, identity: bytes, mark: Mark, stored: Mark | None = None) -> None:
        self.identity, self.mark, self.stored = identity, mark, stored
        self.first_path = self.path = os.fsdecode(mark.path)
        self.contents: Contents | None = None
        self.is_lost = True  # Until `take` says which file is its own.
        self.is_drained = False  # Nothing more will come of the file as it is.
        self.has_rest = False  # Its last line or entry waits for its end.
        self.flaw: str | None = None  # Why the rest of the file, as it is, cannot be sent.
        self.changed_at_s = self._found_at_s = time.monotonic()
        self._looks: tuple[int, int] | None = None
        self._last_try: Ending | None = None  # Of a read that gave nothing, since the file last changed.

    @classmethod
    def of_new_file(cls, path: str, contents: Contents, is_spooled: bool = False) -> Self:
        identity = b"%016x%s" % (time.time_ns(), os.urandom(4).hex().encode())  # They sort by age.
        follower = cls(identity, Mark(path=os.fsencode(path), inode=0, is_spooled=is_spooled))
        follower.take(path, contents)
        return follower

    def take(self, path: str, contents: Contents) -> None:
        self.close()
        self.path, self.contents, self.is_lost, self._found_at_s = path, contents, False, time.monotonic()
        self.note(status := contents.status())
        self.mark = msgspec.structs.replace(self.mark, inode=status.st_ino)

    @property
    def is_finishing(self) -> bool:
        """It has just been rotated away, and has an entry to come that belongs before those of the new file."""
        return self.has_rest and self.path != self.first_path and time.monotonic() - self._found_at_s < ROTATION_GRACE_S

    def has_changed(self, status: os.stat_result) -> bool:
        return (status.st_size, status.st_mtime_ns) != self._looks

    def note(self, status: os.stat_result) -> None:
        if self.has_changed(status):
            self._looks, self._last_try, self.is_drained = (status.st_size, status.st_mtime_ns), None, False
            self.changed_at_s = time.monotonic()

    def finish(self, status: os.stat_result) -> None:
        self.mark = msgspec.structs.replace(self.mark, done_at_ns=status.st_ctime_ns)

    def close(self) -> None:
        if self.contents is not None:
            self.contents.close()
            self.contents = None

    def lose(self) -> None:
        self.close()
        self.is_lost, self.has_rest, self.changed_at_s, self._looks = True, False, time.monotonic(), None

    def read(self, plan: Plan) -> Cut | None:
        """The next entries, which the mark then lies past."""
        ending = self._ending(plan)
        if self.is_lost or self.mark.done_at_ns is not None or self._last_try is ending:
            return None
        try:
            return self._read(plan)
        except OSError as error:
            self._stall(ending, f"{error.strerror}. It is tried again when it changes")
            return None

    def _stall(self, ending: Ending, flaw: str) -> None:
        if flaw != self.flaw:
            logger.error("%s cannot be sent from byte %d of its text: %s.", self.path, self.mark.offset, flaw)
        self._last_try, self.flaw, self.has_rest = ending, flaw, False

    def _ending(self, plan: Plan) -> Ending:
        quiet_s = time.monotonic() - self.changed_at_s
        if self.mark.is_spooled or (self.path != self.first_path and (plan.runs_once or quiet_s >= ROTATION_GRACE_S)):
            return Ending.END
        return Ending.PAUSE if plan.runs_once or quiet_s >= plan.entry_timeout_s else Ending.MORE

    def _read(self, plan: Plan) -> Cut | None:
        contents = self.contents = self.contents or Contents(self.path)
        mark, size = self.mark, window_bytes(plan.max_entry_bytes)
        # The check comes with the read and after it, so a file that was truncated and has grown again is not misread.
        data = contents.read(mark.offset - len(mark.tail), len(mark.tail) + size)
        has_its_head = contents.is_gzip or contents.read(0, len(mark.head)) == mark.head
        status = contents.status()
        if not (has_its_head and data.startswith(mark.tail) and status.st_ino == mark.inode):
            self.lose()
            return None
        self.note(status)  # What has come since the scan does not follow a silence.
        data, ending = data[len(mark.tail) :], self._ending(plan)
        if mark.offset == 0 and (kind := foreign_format(data)):
            self._stall(ending, f"it is {kind}. Convert it to UTF-8 text, plain or gzip, or leave it out")
            return None
        follows = Ending.MORE if len(data) == size or contents.flaw else Ending.END if contents.is_gzip else ending
        skipped = len(codecs.BOM_UTF8) if mark.offset == 0 and data.startswith(codecs.BOM_UTF8) else 0
        is_mid_line = mark.tail[-1:] not in b"\n\0"
        made = cut(data[skipped:], follows, plan.max_entry_bytes, plan.entry_start, is_mid_line)
        if not made.size:
            if contents.flaw and ending is not Ending.MORE:
                self._stall(ending, contents.flaw)
            else:
                self._last_try, self.is_drained, self.flaw = ending, follows is Ending.END, None
                self.has_rest = len(data) > skipped
            return None
        if made.is_broken or (made.is_piece and not is_mid_line):
            logger.warning(
                "%s has an entry of over %d bytes at or after byte %d. It is sent in pieces. See --max-entry-size.",
                *(self.path, plan.max_entry_bytes, mark.offset),
            )
        self.mark, self.flaw = mark.after(data[: skipped + made.size]), None
        return made
