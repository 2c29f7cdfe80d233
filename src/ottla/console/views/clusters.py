"""The clusters that a console shows, each in a line."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Literal

import msgspec

from ottla.console.failures import Refusal
from ottla.console.sample import is_internal
from ottla.console.watch import Watch

State = Literal["healthy", "warning", "error", "unreachable", "connecting"]

_PATIENCE_S = 0.4  # One cluster that is silent must not hold up the list.


class ClusterRow(msgspec.Struct, frozen=True):
    name: str
    state: State
    error: str | None = None
    brokers: int | None = None
    topics: int | None = None
    groups: int | None = None


def state_of(watch: Watch) -> State:
    if watch.failure or not watch.sample:
        return "unreachable" if watch.failure else "connecting"
    severities = {finding.severity for finding in watch.findings}
    return "error" if "error" in severities else "warning" if "warning" in severities else "healthy"


async def cluster_rows(watches: Mapping[str, Watch]) -> list[ClusterRow]:
    return list(await asyncio.gather(*map(_row, watches.values())))


async def _row(watch: Watch) -> ClusterRow:
    with contextlib.suppress(Refusal, TimeoutError):
        await asyncio.wait_for(watch.look(), _PATIENCE_S)
    if watch.failure or not (sample := watch.sample):
        return ClusterRow(watch.name, state_of(watch), watch.failure.message if watch.failure else None)
    brokers = sum(broker.state == "up" for broker in sample.health.brokers)
    topics = sum(not is_internal(topic) for topic in sample.topics.values())
    return ClusterRow(watch.name, state_of(watch), None, brokers, topics, len(sample.groups))
