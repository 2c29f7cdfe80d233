# C types for unpack.py.

cimport cython
from libc.stdint cimport int64_t

from ottla.protocol.records cimport Cursor

ctypedef const unsigned char* Pointer


@cython.locals(
    cursor=Cursor, data=Pointer, records=list, is_appended=bint, key=object, value=object, headers=object,
    base_offset=object, base_timestamp=object, timestamp=object,
    last_delta=int64_t, first_delta=int64_t, previous_delta=int64_t, timestamp_delta=int64_t, _=int64_t,
)
cpdef list unpack_records(bytes body, object header, object place, object first_offset)
