# C types for markers.py.

cimport cython
from libc.stdint cimport int64_t

from ottla.protocol.batch cimport BatchHeader

cdef int64_t CONTROL, TRANSACTIONAL, _USUAL_BYTES
cdef dict _USUAL_STARTS


cpdef build_marker(object marker, object timestamp_ms, BatchHeader header=*)
cpdef read_marker(object batch, BatchHeader header)
