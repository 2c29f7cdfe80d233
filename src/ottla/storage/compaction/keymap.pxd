# C types for keymap.py.

cimport cython
from libc.stdint cimport int64_t, uint32_t

from ottla.protocol.records cimport Cursor
from ottla.storage.compaction.keyhash cimport KeyHash

cdef int64_t _STEP_RECORDS, _STEP_BYTES, _ENTRY_WORDS, _WORD_MASK


@cython.final
cdef class KeyMap:
    cdef object _memory
    cdef uint32_t[::1] _words, _step
    cdef KeyHash _hash
    cdef int64_t _capacity, _count, _slot_count, _number_mask, _touched, _start_offset
    cdef readonly int64_t end_offset

    @cython.locals(count=int64_t)
    cdef int64_t _begin_step(self, Cursor cursor, int64_t position) except -1

    @cython.locals(index=int64_t, touched=int64_t, word=int64_t)
    cdef int _warm(self, int64_t count) noexcept

    cdef inline int64_t _first_slot(self, int64_t index) noexcept

    cdef inline int64_t _entry(self, int64_t word) noexcept

    @cython.locals(word=int64_t)
    cdef inline int64_t _candidate(self, int64_t index, int64_t slot) noexcept

    @cython.locals(slot=int64_t, entry=int64_t, part=int64_t)
    cdef int64_t _find(self, int64_t index) noexcept

    @cython.locals(slot=int64_t, word=int64_t, part=int64_t)
    cdef bint _put(self, int64_t index, int64_t offset) noexcept

    @cython.locals(word=int64_t)
    cdef bint _is_superseded(self, int64_t index, int64_t offset) noexcept

    @cython.locals(cursor=Cursor, index=int64_t, offset=int64_t)
    cpdef int64_t learn(self, object body, int64_t position, int64_t base_offset) except -1

    @cython.locals(
        cursor=Cursor,
        kept=bytearray,
        index=int64_t,
        run_start=int64_t,
        record_start=int64_t,
        offset=int64_t,
        count=int64_t,
        highest=int64_t,
        has_tombstone=bint,
    )
    cpdef tuple sift(self, object body, int64_t position, int64_t base_offset, bint drops_tombstones)
