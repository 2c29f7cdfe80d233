# C types for layout.py.

cimport cython
from libc.stdint cimport int64_t

cdef bint _COMPILED
cdef int _UUID, _BOOL, _STRING, _BYTES, _RECORDS, _ARRAY, _STRUCT, _FLOAT64, _COPIED_BYTES, _SHORT_BYTES
cdef bytearray _BLANK


@cython.final
cdef class Layout:
    cdef int form
    cdef bint is_flexible, is_optional, is_nullable
    cdef public Layout element
    cdef public object name, default, type
    cdef public int64_t index, tag
    cdef public list fields, tagged, defaults, factories

    @cython.locals(reader=_Reader)
    cpdef object read(self, object data, int64_t position, bint after_tags, int64_t max_elements=*)

    @cython.locals(writer=_Writer)
    cpdef bytes write(self, object message)

    @cython.locals(writer=_Writer)
    cpdef list frame(self, object message, bytes before, int64_t correlation_id, bytes after)


@cython.final
@cython.no_gc
cdef class _Reader:
    cdef object data
    cdef const unsigned char[::1] bytes
    cdef int64_t position, end, budget

    @cython.locals(start=int64_t)
    cdef inline int64_t take(self, int64_t size) except -1

    @cython.locals(start=int64_t, value=int64_t, at=int64_t)
    cdef int64_t integer(self, int size) except? -2

    @cython.locals(value=int64_t, byte=int64_t, shift=int)
    cdef int64_t uvarint(self) except -1

    @cython.locals(start=int64_t)
    cdef object view(self, int64_t size)

    cdef int64_t spend(self, int64_t count) except -1

    @cython.locals(form=int, size=int64_t, items=list, _=int64_t)
    cdef object value(self, Layout layout)

    @cython.locals(values=list, field=Layout)
    cdef object struct(self, Layout layout)

    @cython.locals(count=int64_t, tag=int64_t, start=int64_t, outer_end=int64_t, field=Layout, _=int64_t)
    cdef int64_t tags(self, object known, object values) except -1


@cython.locals(field=Layout)
cdef object _converted(Layout layout, object message)


@cython.locals(blank=cython.p_char)
cdef bytearray _new_buffer()


@cython.final
@cython.no_gc
cdef class _Writer:
    cdef list parts
    cdef bytearray out
    cdef int64_t size, finished_bytes

    cdef list finish(self)

    @cython.locals(memory=cython.p_char)
    cdef bytes joined(self)

    @cython.locals(start=int64_t)
    cdef inline int64_t make_room(self, int64_t size) except -1

    @cython.locals(start=int64_t, size=int64_t, at=int64_t, source=cython.p_char, target=cython.p_char)
    cdef int64_t raw(self, object data) except -1

    @cython.locals(start=int64_t, at=int, target=cython.p_uchar)
    cdef int64_t integer(self, int64_t value, int size) except -1

    @cython.locals(start=int64_t)
    cdef int64_t uvarint(self, int64_t value) except -1

    cdef int64_t length(self, Layout layout, int64_t size) except -1

    @cython.locals(form=int, size=int64_t)
    cdef int64_t value(self, Layout layout, object value) except -1

    @cython.locals(field=Layout, values=tuple, sent=list, inner=_Writer)
    cdef int64_t struct(self, Layout layout, object message) except -1
