# C types for accumulator.py.

cimport cython
from libc.stdint cimport int64_t

from ottla.client.producer.delivery cimport Delivery
from ottla.client.producer.draft cimport Draft

cdef int64_t _BATCH_OVERHEAD_BYTES, _RECORD_OVERHEAD_BYTES
cdef bytes _NO_HEADERS
cdef object _time_ns


@cython.final
cdef class Route:
    cdef public int64_t partition_count, waiting
    cdef public list available
    cdef public bint is_used, is_forgotten
    cdef readonly object line
    cdef dict drafts
    cdef int64_t turn, turn_bytes


@cython.final
cdef class Accumulator:
    cdef object _stages, _partitioner, _now_ms, _monotonic_ms, _home, _is_locked
    cdef readonly object lock
    cdef list _observers, _begun
    cdef bint _intercepts, _encodes_keys, _encodes_values, _partitions_keyless, _has_real_time, _may_skip_lock
    cdef int64_t _max_request_bytes, _buffer_bytes, _batch_bytes, _turn_limit_bytes, _filled_bytes
    cdef readonly dict routes
    cdef readonly int64_t free_bytes
    cdef public int64_t starved
    cdef public bint owes_a_turn
    cdef public object refusal, wake

    @cython.locals(route=Route, block=bytes, time_ms=int64_t, delivery=Delivery)
    cpdef object send(
        self, object topic, object value, object key, object partition, object headers, object timestamp,
        object on_delivery,
    )

    @cython.locals(
        size=int64_t, needed=int64_t, fits=bint, is_news=bint, takes_turns=bint, draft=Draft, delivery=Delivery
    )
    cpdef Delivery append(
        self, Route route, object topic, object partition, bytes key, bytes value, bytes headers, int64_t timestamp,
        object on_delivery,
    )

    cdef object _close_full(self, Draft draft)

    cdef object _in_turn(self, Route route, int64_t size)

    @cython.locals(before=int64_t)
    cdef Delivery _add(
        self, Route route, Draft draft, bint takes_turns, bytes key, bytes value, bytes headers, int64_t timestamp
    )

    @cython.locals(route=Route, draft=Draft)
    cpdef object stop_lingering(self)


cdef object _whole(object number, object name, object end)
