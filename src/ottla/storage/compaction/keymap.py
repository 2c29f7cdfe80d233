"""Each key's latest offset, and compaction's two loops over records. Cython compiles this file with keymap.pxd.

Both loops take one short step through a batch's body and say where they stopped, so that the caller can let other
work in. The table is a run of slots, searched from where a key's hash points, which hold the positions of entries.
Entries are added one after another, so memory that no key needs is never touched.
"""

import mmap

from ottla.protocol.records import COMPILED, Cursor
from ottla.storage.compaction.keyhash import KeyHash

# About a quarter of a millisecond's work.
STEP_RECORDS = 1024 if COMPILED else 48
_STEP_BYTES = 128 * 1024

_ENTRY_WORDS = 5  # Four of the hash, and the offset less the map's first.
_BYTES_PER_KEY = 26  # An entry, and a slot and a half.
_MAX_KEYS = 1 << 29
_WORD_MASK = 2**32 - 1


class KeyMap:
    def __init__(self, start_offset: int, end_offset: int, max_bytes: int, secret: bytes) -> None:
        capacity = max(min(end_offset - start_offset, max_bytes // _BYTES_PER_KEY - 1, _MAX_KEYS), 1)
        self._slot_count = self._next_entry = capacity * 3 // 2 + 1
        self._word_count = self._slot_count + capacity * _ENTRY_WORDS
        self._memory = mmap.mmap(-1, 4 * self._word_count, access=mmap.ACCESS_COPY)
        self._words = memoryview(self._memory).cast("I")
        self._hash = KeyHash(secret)
        self._start_offset = start_offset
        self.end_offset = end_offset  # Lowered to the first record for which there is no room.

    def close(self) -> None:
        """Gives the memory back, which takes a while and releases the GIL. The map is then empty and full."""
        self._words = memoryview(bytearray(4)).cast("I")
        self.end_offset = 0
        self._memory.close()

    def _find(self, cursor: Cursor) -> int:
        """The slot of the current record's key, or the free one where it would go."""
        self._hash.take(cursor.body, cursor.key_start, cursor.key_size)
        low, high = self._hash.low, self._hash.high
        slot = (low & _WORD_MASK) * self._slot_count >> 32
        while (entry := self._words[slot]) and not (
            self._words[entry] == high & _WORD_MASK
            and self._words[entry + 1] == high >> 32
            and self._words[entry + 2] == low & _WORD_MASK
            and self._words[entry + 3] == low >> 32
        ):
            slot = slot + 1 if slot + 1 < self._slot_count else 0
        return slot

    def _put(self, cursor: Cursor, offset: int) -> bool:
        """False if there is no room."""
        if offset - self._start_offset > _WORD_MASK:
            return False
        slot = self._find(cursor)
        entry = self._words[slot]
        if not entry:
            if self._next_entry == self._word_count:
                return False
            entry = self._next_entry
            self._next_entry += _ENTRY_WORDS
            self._words[slot] = entry
            self._words[entry] = self._hash.high & _WORD_MASK
            self._words[entry + 1] = self._hash.high >> 32
            self._words[entry + 2] = self._hash.low & _WORD_MASK
            self._words[entry + 3] = self._hash.low >> 32
        self._words[entry + 4] = offset - self._start_offset
        return True

    def _is_superseded(self, cursor: Cursor, offset: int) -> bool:
        entry = self._words[self._find(cursor)]
        return entry != 0 and self._start_offset + self._words[entry + 4] > offset

    def learn(self, body: memoryview, position: int, base_offset: int) -> int:
        """Takes in the keys of some records from `position` on. Returns the position after them."""
        cursor = Cursor(body)
        cursor.end = position
        for _ in range(STEP_RECORDS):
            if cursor.end >= cursor.size or cursor.end - position > _STEP_BYTES:
                break
            cursor.advance()
            offset = base_offset + cursor.offset_delta
            if (
                cursor.key_size >= 0
                and self._start_offset <= offset < self.end_offset
                and not self._put(cursor, offset)
            ):
                self.end_offset = offset
        return cursor.end

    def sift(
        self, body: memoryview, position: int, base_offset: int, drops_tombstones: bool
    ) -> tuple[int, bytearray, int, int, bool]:
        """Of some records from `position` on, picks those that stay.

        Returns the position after them, and of those picked: their bytes, their number, their highest timestamp delta,
        and whether one is a tombstone.
        """
        cursor = Cursor(body)
        cursor.end = run_start = position
        kept = bytearray()
        count = highest = 0
        has_tombstone = False
        for _ in range(STEP_RECORDS):
            record_start = cursor.end
            if record_start >= cursor.size or record_start - position > _STEP_BYTES:
                break
            cursor.advance()
            offset = base_offset + cursor.offset_delta
            if offset < self.end_offset and (
                cursor.key_size < 0
                or (drops_tombstones and cursor.value_size < 0)
                or self._is_superseded(cursor, offset)
            ):
                if run_start < record_start:
                    kept += body[run_start:record_start]
                run_start = cursor.end
                continue
            if count == 0 or cursor.timestamp_delta > highest:
                highest = cursor.timestamp_delta
            if cursor.value_size < 0:
                has_tombstone = True
            count += 1
        if run_start < cursor.end:
            kept += body[run_start : cursor.end]
        return cursor.end, kept, count, highest, has_tombstone
