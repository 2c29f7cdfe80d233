# C types for keymap.py.

cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t

from ottla.protocol.records cimport Cursor
from ottla.storage.compaction.keyhash cimport KeyHash

cdef int64_t STEP_RECORDS, _STEP_BYTES, _ENTRY_WORDS, _WORD_MASK


@cython.final
cdef class KeyMap:
    cdef object _memory
    cdef uint32_t[::1] _words
    cdef KeyHash _hash
    cdef uint64_t _slot_count, _word_count, _next_entry
    cdef int64_t _start_offset
    cdef readonly int64_t end_offset

    @cython.locals(low=uint64_t, high=uint64_t, slot=uint64_t, entry=uint64_t)
    cdef int64_t _find(self, Cursor cursor) except -1

    @cython.locals(slot=int64_t, entry=uint64_t)
    cdef bint _put(self, Cursor cursor, int64_t offset) except -1

    @cython.locals(entry=uint64_t)
    cdef bint _is_superseded(self, Cursor cursor, int64_t offset) except -1

    @cython.locals(cursor=Cursor, offset=int64_t, _=int64_t)
    cpdef int64_t learn(self, object body, int64_t position, int64_t base_offset) except -1

    @cython.locals(
        cursor=Cursor,
        kept=bytearray,
        run_start=int64_t,
        record_start=int64_t,
        offset=int64_t,
        count=int64_t,
        highest=int64_t,
        has_tombstone=bint,
        _=int64_t,
    )
    cpdef tuple sift(self, object body, int64_t position, int64_t base_offset, bint drops_tombstones)
