# C types for coordinator.py.

cimport cython

from ottla.transactions.shard cimport Shard

cdef object ONGOING


cdef class TransactionCoordinator:
    cdef object __weakref__
    cdef object _context, _config, _clock, _now_ms, _shard, _shard_count
    cdef readonly object producer_ids, admission, marking, _courier
    cdef readonly dict _shards

    @cython.locals(shard=Shard)
    cdef _apply_at_once(self, object transactional_id, object rule)


cdef _left_out(object transaction, object wanted)
