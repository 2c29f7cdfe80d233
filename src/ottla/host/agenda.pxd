# C types for agenda.py.

cimport cython


@cython.final
cdef class Agenda:
    cdef dict _due
    cdef bint _is_attended

    cpdef add(self, object callback)

    @cython.locals(was_attended=bint, due=dict)
    cpdef attend(self, object work=*)
