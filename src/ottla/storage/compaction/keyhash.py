"""A 128-bit hash under a secret, so that nobody can make two keys collide. Cython compiles this with keyhash.pxd."""

import hashlib
import struct

COMPILED = not __file__.endswith(".py")

_MASK = 2**64 - 1
_HALVES = struct.Struct("<QQ")


class KeyHash:
    """Leaves each hash in `low` and `high`. No hash is ever stored, so the two builds need not agree."""

    def __init__(self, secret: bytes) -> None:
        self._blake = hashlib.blake2b(key=secret, digest_size=_HALVES.size)
        key0, key1 = _HALVES.unpack(secret)
        self._seed0 = key0 ^ 0x736F6D6570736575
        self._seed1 = key1 ^ 0x646F72616E646F6D ^ 0xEE
        self._seed2 = key0 ^ 0x6C7967656E657261
        self._seed3 = key1 ^ 0x7465646279746573
        self._v0 = self._v1 = self._v2 = self._v3 = self.low = self.high = 0

    def take(self, data: bytes | memoryview, start: int, size: int) -> int:
        """Compiled, a call to hashlib costs ten times the arithmetic. As plain Python it is the other way round."""
        if COMPILED:
            return self.siphash(data, start, size)
        blake = self._blake.copy()
        blake.update(data[start : start + size])
        self.low, self.high = _HALVES.unpack(blake.digest())
        return 0

    def siphash(self, data: bytes | memoryview, start: int, size: int) -> int:
        """SipHash-2-4, with its longer output. The caller has checked the bounds."""
        self._v0, self._v1, self._v2, self._v3 = self._seed0, self._seed1, self._seed2, self._seed3
        word = 0
        for index in range(size):
            byte = data[start + index]
            word |= byte << 8 * (index & 7)
            if index & 7 == 7:
                self._absorb(word)
                word = 0
        byte = size & 0xFF
        self._absorb(word | byte << 56)
        self._v2 ^= 0xEE
        self.low = self._mix(4)
        self._v1 ^= 0xDD
        self.high = self._mix(4)
        return 0

    def _absorb(self, word: int) -> None:
        self._v3 ^= word
        self._mix(2)
        self._v0 ^= word

    def _mix(self, rounds: int) -> int:
        v0, v1, v2, v3 = self._v0, self._v1, self._v2, self._v3
        for _ in range(rounds):
            v0, v2 = (v0 + v1) & _MASK, (v2 + v3) & _MASK
            v1, v3 = _rotate(v1, 13) ^ v0, _rotate(v3, 16) ^ v2
            v0, v2 = (_rotate(v0, 32) + v3) & _MASK, (v2 + v1) & _MASK
            v1, v3 = _rotate(v1, 17) ^ v2, _rotate(v3, 21) ^ v0
            v2 = _rotate(v2, 32)
        self._v0, self._v1, self._v2, self._v3 = v0, v1, v2, v3
        return v0 ^ v1 ^ v2 ^ v3


def _rotate(word: int, bits: int) -> int:
    return (word << bits | word >> (64 - bits)) & _MASK
