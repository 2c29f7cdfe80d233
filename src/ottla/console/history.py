"""Throughput and lag over time, in rings of a fixed size, and the file in which they outlast a restart."""

import math
import os
import sys
import zlib
from array import array
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from ottla.errors import OttlaError

VERSION = 1
MAX_SERIES = 2000  # Of 4 KiB each.


class Tier(NamedTuple):
    step_ms: int
    slots: int


TIERS = (Tier(2000, 150), Tier(20_000, 180), Tier(240_000, 360), Tier(1_800_000, 336))  # 5 min, 1 h, 1 day, 1 week.

_SLOTS = sum(tier.slots for tier in TIERS)
_STARTS = [sum(tier.slots for tier in TIERS[:index]) for index in range(len(TIERS))]
_MAX_BRIDGED_MS = 150_000  # A longer silence stays a gap.
_MAX_FILE_BYTES = MAX_SERIES * (_SLOTS * 4 + 2**15)

Point = tuple[int, float | None]  # None where nothing was sampled.


class NewerHistory(OttlaError):
    pass


class DamagedHistory(OttlaError):
    pass


class _Header(msgspec.Struct):
    version: int


class _Stored(_Header):
    cluster_id: str
    latest_ms: int
    weights: bytes  # Little-endian 32-bit floats, as are the series.
    series: dict[str, bytes]


class History:
    """A slot holds the mean of the samples that fell in it. A series that has always been 0 takes no room."""

    def __init__(self, cluster_id: str = "") -> None:
        self.cluster_id = cluster_id
        self._latest_ms = 0
        self._weights = _ring()  # How many samples each slot has.
        self._series: dict[str, array[float]] = {}

    def add(self, now_ms: int, values: Mapping[str, float]) -> None:
        """The values stand for the time since the last call. A series that is left out counts as 0."""
        if now_ms < self._latest_ms - _MAX_BRIDGED_MS:  # The clock was set back.
            self._latest_ms, self._weights, self._series = 0, _ring(), {}
        now_ms = max(now_ms, self._latest_ms)
        self._make_room(values)
        is_bridged = now_ms - self._latest_ms <= _MAX_BRIDGED_MS
        for (step_ms, slots), start in zip(TIERS, _STARTS, strict=True):
            last, now = self._latest_ms // step_ms, now_ms // step_ms
            for slot in range(max(min(last + 1, now), now - slots + 1), now + 1):
                index = start + slot % slots
                kept = self._weights[index] if slot == last else 0
                weight = self._weights[index] = kept + (is_bridged or slot == now)
                for name, ring in self._series.items():
                    ring[index] = (ring[index] * kept + values.get(name, 0)) / weight if weight else 0
        self._latest_ms = now_ms

    def points(self, name: str, span_ms: int, now_ms: int) -> list[Point]:
        """From the finest tier that reaches so far back."""
        tier = next((i for i, one in enumerate(TIERS) if one.step_ms * one.slots >= span_ms), len(TIERS) - 1)
        (step_ms, slots), ring = TIERS[tier], self._series.get(name)
        last, now = self._latest_ms // step_ms, now_ms // step_ms
        found: list[Point] = []
        for slot in range(now - min(span_ms // step_ms, slots) + 1, now + 1):
            index = _STARTS[tier] + slot % slots
            is_known = last - slots < slot <= last and self._weights[index]
            found.append((slot * step_ms, (round(ring[index], 3) if ring else 0.0) if is_known else None))
        return found

    def _make_room(self, values: Mapping[str, float]) -> None:
        """When it is full, the series of what no longer exists give way."""
        new = [name for name, value in values.items() if value and name not in self._series]
        if (excess := len(self._series) + len(new) - MAX_SERIES) > 0:
            for name in [name for name in self._series if name not in values][:excess]:
                del self._series[name]
        for name in new[: MAX_SERIES - len(self._series)]:
            self._series[name] = _ring()

    def encoded(self) -> bytes:
        series = {name: _packed(ring) for name, ring in self._series.items()}
        stored = _Stored(VERSION, self.cluster_id, self._latest_ms, _packed(self._weights), series)
        return msgspec.msgpack.encode(stored)

    @classmethod
    def load(cls, path: Path) -> "History":
        try:
            unpacker = zlib.decompressobj()
            data = unpacker.decompress(path.read_bytes(), _MAX_FILE_BYTES)
            if (version := msgspec.msgpack.decode(data, type=_Header).version) > VERSION:
                raise NewerHistory(
                    f"{path} has version {version}, and this Ottla reads up to {VERSION}. Upgrade Ottla, or delete "
                    "the file. Until then the charts start empty and are not saved."
                )
            if not unpacker.eof:
                raise ValueError("it is cut short")
            stored = msgspec.msgpack.decode(data, type=_Stored)
            history = cls(stored.cluster_id)
            history._latest_ms, history._weights = stored.latest_ms, _unpacked(stored.weights)
            history._series = {name: _unpacked(ring) for name, ring in list(stored.series.items())[:MAX_SERIES]}
        except FileNotFoundError:
            return cls()
        except (OSError, ValueError, zlib.error, msgspec.MsgspecError) as error:
            raise DamagedHistory(f"{path} cannot be read ({error}). The charts start empty.") from None
        return history


def save(path: Path, encoded: bytes) -> None:
    """Whole or not at all."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(zlib.compress(encoded, 1))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _ring() -> "array[float]":
    return array("f", bytes(4 * _SLOTS))


def _packed(ring: "array[float]") -> bytes:
    if sys.byteorder == "big":
        (ring := ring[:]).byteswap()
    return ring.tobytes()


def _unpacked(data: bytes) -> "array[float]":
    ring = array("f", data)
    if sys.byteorder == "big":
        ring.byteswap()
    if len(ring) != _SLOTS or not math.isfinite(sum(ring)):
        raise ValueError("a series is damaged")
    return ring
