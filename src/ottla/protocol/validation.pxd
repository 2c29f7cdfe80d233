# C types for validation.py.

cimport cython
from libc.stdint cimport int64_t

from ottla.protocol.batch cimport BatchHeader

cdef int64_t COMPRESSION_BITS, CONTROL, HEADER_BYTES, LENGTH_OVERHEAD, LOG_APPEND_TIME, MAGIC, TRANSACTIONAL


# Times stay Python integers, as the sums of a producer's can be wider than 64 bits.
@cython.locals(header=BatchHeader, codec=int64_t, attributes=int64_t, lowest=object, highest=object, max_timestamp=object)
cpdef tuple validate(object batch, object rules, object now_ms, object max_work_bytes=*)

@cython.locals(header=BatchHeader, size=int64_t)
cdef BatchHeader _checked_header(object batch, object rules)
