"""How a key chooses its partition, to the same effect as in Java's client or in librdkafka. Compiled by Cython."""

import zlib

_MASK = 0xFFFFFFFF
_MULTIPLIER = 0x5BD1E995
_SEED = 0x9747B28C


def by_murmur2(topic: str, key: bytes | None, partition_count: int) -> int | None:
    """Austin Appleby's MurmurHash2, with Kafka's seed."""
    if key is None:
        return None
    size = len(key)
    state = (_SEED ^ size) & _MASK
    position = 0
    while position < size:
        word = 0
        taken = min(size - position, 4)
        for index in range(taken):
            byte = key[position + index]
            word |= byte << 8 * index
        if taken == 4:
            word = word * _MULTIPLIER & _MASK
            word = (word ^ word >> 24) * _MULTIPLIER & _MASK
            state = state * _MULTIPLIER & _MASK ^ word
        else:
            state = (state ^ word) * _MULTIPLIER & _MASK
        position += 4
    state = (state ^ state >> 13) * _MULTIPLIER & _MASK
    return ((state ^ state >> 15) & _MASK >> 1) % partition_count


def by_crc32(topic: str, key: bytes | None, partition_count: int) -> int | None:
    """librdkafka takes an empty key for none."""
    return zlib.crc32(key) % partition_count if key else None


BY_NAME = {"murmur2": by_murmur2, "murmur2_random": by_murmur2, "crc32": by_crc32, "consistent_random": by_crc32}
