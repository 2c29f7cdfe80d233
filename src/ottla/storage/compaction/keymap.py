"""Each key's latest offset, and compaction's two loops over records. Cython compiles this file with keymap.pxd.

Both loops take one short step through a batch's body and say where they stopped, so that the caller can let other
work in.

The table is a run of slots, searched from where a key's hash points. A slot holds an entry's number, and in the bits
left over a little of its hash. Entries are added one after another, so memory that no key needs is never touched.
"""

import mmap

from ottla.protocol.records import COMPILED, Cursor
from ottla.storage.compaction.keyhash import KeyHash

_STEP_RECORDS = 512 if COMPILED else 32
_STEP_BYTES = 128 * 1024

_ENTRY_WORDS = 5  # Four of the hash, and the offset less the map's first.
_BYTES_PER_KEY = 26  # An entry, and a slot and a half.
_MAX_KEYS = 1 << 29
_WORD_MASK = 2**32 - 1


class KeyMap:
    def __init__(self, start_offset: int, end_offset: int, max_bytes: int, secret: bytes) -> None:
        capacity = max(min(end_offset - start_offset, max_bytes // _BYTES_PER_KEY - 1, _MAX_KEYS), 1)
        self._capacity, self._count = capacity, 0
        self._slot_count = capacity * 3 // 2 + 1
        self._number_mask = (1 << capacity.bit_length()) - 1
        self._memory = mmap.mmap(-1, 4 * (self._slot_count + capacity * _ENTRY_WORDS), access=mmap.ACCESS_COPY)
        self._words = memoryview(self._memory).cast("I")
        self._hash = KeyHash(secret)
        self._step = memoryview(bytearray(16 * _STEP_RECORDS)).cast("I")  # The hashes of one step's keys.
        self._touched = 0
        self._start_offset = start_offset
        self.end_offset = end_offset  # Lowered to the first record for which there is no room.

    def close(self) -> None:
        """Gives the memory back, which takes a while and releases the GIL. The map must not be used again."""
        self._words, self._slot_count, self.end_offset = memoryview(bytearray(4)).cast("I"), 1, 0
        self._memory.close()

    def _begin_step(self, cursor: Cursor, position: int) -> int:
        """Hashes the keys of the next few records, and returns their number with the cursor still before them."""
        cursor.end, count = position, 0
        while count < _STEP_RECORDS and cursor.end < cursor.size and cursor.end - position <= _STEP_BYTES:
            cursor.advance()
            self._hash.take(cursor.body, cursor.key_start, max(cursor.key_size, 0))
            self._step[4 * count] = self._hash.low & _WORD_MASK
            self._step[4 * count + 1] = self._hash.low >> 32
            self._step[4 * count + 2] = self._hash.high & _WORD_MASK
            self._step[4 * count + 3] = self._hash.high >> 32
            count += 1
        cursor.end = position
        if COMPILED:
            self._warm(count)
        return count

    def _warm(self, count: int) -> int:
        """Reads what the step will need in tight loops, where the processor waits for many cache misses at once."""
        touched = 0
        for index in range(count):
            touched ^= self._words[self._first_slot(index)]
        for index in range(count):
            if word := self._words[self._candidate(index, self._first_slot(index))]:
                touched ^= self._words[self._entry(word)] ^ self._words[self._entry(word) + 4]
        self._touched = touched  # Or the compiler would drop both loops.
        return 0

    def _first_slot(self, index: int) -> int:
        return self._slot_count * self._step[4 * index] >> 32

    def _entry(self, word: int) -> int:
        return self._slot_count + ((word & self._number_mask) - 1) * _ENTRY_WORDS

    def _candidate(self, index: int, slot: int) -> int:
        """From `slot` on, the first that is free or has the right bits of the hash."""
        while True:
            if slot == self._slot_count:
                slot = 0
            word = self._words[slot]
            if not word or (word ^ self._step[4 * index + 1]) <= self._number_mask:
                return slot
            slot += 1

    def _find(self, index: int) -> int:
        """The slot of one of the step's keys, or the free one where it would go."""
        slot = self._candidate(index, self._first_slot(index))
        while self._words[slot]:
            entry = self._entry(self._words[slot])
            for part in range(4):
                if self._words[entry + part] != self._step[4 * index + part]:
                    break
            else:
                return slot
            slot = self._candidate(index, slot + 1)
        return slot

    def _put(self, index: int, offset: int) -> bool:
        """False if there is no room."""
        slot = self._find(index)
        word = self._words[slot]
        if offset - self._start_offset > _WORD_MASK or (not word and self._count == self._capacity):
            return False
        if not word:
            self._count += 1
            word = self._step[4 * index + 1] & ~self._number_mask | self._count
            self._words[slot] = word
            for part in range(4):
                self._words[self._entry(word) + part] = self._step[4 * index + part]
        self._words[self._entry(word) + 4] = offset - self._start_offset
        return True

    def _is_superseded(self, index: int, offset: int) -> bool:
        word = self._words[self._find(index)]
        return word != 0 and self._start_offset + self._words[self._entry(word) + 4] > offset

    def learn(self, body: memoryview, position: int, base_offset: int) -> int:
        """Takes in the keys of some records from `position` on. Returns the position after them."""
        cursor = Cursor(body)
        for index in range(self._begin_step(cursor, position)):
            cursor.advance()
            offset = base_offset + cursor.offset_delta
            if cursor.key_size >= 0 and self._start_offset <= offset < self.end_offset and not self._put(index, offset):
                self.end_offset = offset
        return cursor.end

    def sift(
        self, body: memoryview, position: int, base_offset: int, drops_tombstones: bool
    ) -> tuple[int, bytearray, int, int, bool]:
        """Of some records from `position` on, picks those that stay.

        Returns the position after them, and of those picked: their bytes, their number, their highest timestamp delta,
        and whether one is a tombstone.
        """
        cursor, kept, run_start = Cursor(body), bytearray(), position
        count = highest = 0
        has_tombstone = False
        for index in range(self._begin_step(cursor, position)):
            record_start = cursor.end
            cursor.advance()
            offset = base_offset + cursor.offset_delta
            if offset < self.end_offset and (
                cursor.key_size < 0
                or (drops_tombstones and cursor.value_size < 0)
                or self._is_superseded(index, offset)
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
