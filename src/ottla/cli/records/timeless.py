"""Sends records that have no timestamp, which a producer cannot be asked for: it refuses -1, as Java's does.

It stamps a record that names no time with that of its clock. So this one gets a clock that knows no date.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from random import SystemRandom

from ottla.cli.records.sending import Line
from ottla.host import Clock, Host, Timer
from ottla.host.disk import SystemDisk
from ottla.host.network import SystemNetwork
from ottla.host.workers import ThreadWorkers
from ottla.protocol.batch import NO_TIMESTAMP


class _Dateless(Clock):
    def __init__(self) -> None:
        """It is made before the producer's loop."""

    def now_ms(self) -> int:
        return NO_TIMESTAMP

    def call_later(self, delay_ms: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(delay_ms / 1000, callback)


def dateless_host() -> Host:
    return Host(_Dateless(), SystemRandom(), SystemNetwork(), SystemDisk(), ThreadWorkers())


def for_dateless_host(lines: Iterable[Line]) -> Iterator[Line]:
    """A record that is to have no timestamp names none, and one that is to have the present time names that."""
    for source, number, record in lines:
        if record.timestamp is None:
            record.timestamp = time.time_ns() // 1_000_000
        elif record.timestamp == NO_TIMESTAMP:
            record.timestamp = None
        yield source, number, record
