# C types for meter.py.

cimport cython

cdef object perf_counter
cdef int _PRODUCE


@cython.final
cdef class Histogram:
    cdef readonly tuple bounds
    cdef readonly list counts
    cdef readonly double total

    @cython.locals(index=Py_ssize_t, bound=double)
    cpdef observe(self, double value, int times)


@cython.final
cdef class RequestMeter:
    cdef readonly list latencies
    cdef double _began_s
    cdef int _noted, _open_key

    @cython.locals(histogram=Histogram, now_s=double)
    cpdef end(self, int served)

    @cython.locals(histogram=Histogram, now_s=double)
    cpdef answered(self, int key, double began_s)
