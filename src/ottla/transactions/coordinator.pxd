# C types for coordinator.py. Shard is not cimported, so that the simulator can put a faulty one in its place.

cdef object ONGOING


cdef class TransactionCoordinator:
    cdef object __weakref__
    cdef object _context, _config, _clock, _now_ms, _shard, _shard_count
    cdef readonly object producer_ids, admission, marking, _courier
    cdef readonly dict _shards

    cdef _apply_at_once(self, object transactional_id, object rule)


cdef bint _has_all(object transaction, list wanted) except -1
cdef _left_out(object transaction, object wanted)
