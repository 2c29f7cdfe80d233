# C types for connection.py. RepeatedProduce is not cimported, so that a test can put another in its place.

cimport cython
from libc.stdint cimport int64_t

from ottla.host.agenda cimport Agenda
from ottla.net.frames cimport FrameBuffer
from ottla.net.outbox cimport Outbox
from ottla.protocol.layout cimport Layout

cdef int _HEADER_BYTES, _PRODUCE, _REQUESTS_PER_TURN, OWN_BYTES


cdef class Connection:
    cdef object __weakref__
    cdef object _services, _meter, _gate, _listener, _door, _guest_past, _client_host, _dialled_host, _share
    cdef object _max_elements, _repeated_under
    cdef readonly object _transport, _repeated, _parked, login, opened_ms
    cdef public object idle_since_ms
    cdef readonly Agenda _agenda
    cdef readonly FrameBuffer _frames
    cdef readonly Outbox _outbox
    cdef readonly bint _is_reading
    cdef bint _may_pipeline, _has_reserved, _needs_pacing, _awaits_turn, _client_is_done, _is_closed
    cdef public bint was_active

    cpdef _proceed(self, object _=*)

    @cython.locals(layout=Layout)
    cdef _send_finished(self)

    @cython.locals(frames=FrameBuffer, outbox=Outbox, served=int)
    cpdef _serve_arrived(self)

    @cython.locals(frames=FrameBuffer, is_served=bint)
    cdef _pace_reading(self)

    @cython.locals(frames=FrameBuffer, held=int64_t)
    cdef bint _may_read(self, bint is_served) except -1

    cdef bint _admit(self, object frame) except -1

    @cython.locals(key=int, client_id_bytes=int, position=int, layout=Layout)
    cdef _serve(self, object frame, object charge=*)
