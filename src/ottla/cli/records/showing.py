"""What `consume` and `export` do: find a range of a topic, and write its records out."""

import contextlib
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ottla.cli.output import note
from ottla.cli.progress import progress_bar
from ottla.cli.records.layouts import Layout
from ottla.cli.records.outlet import Outlet
from ottla.cli.records.receiving import ByteConsumer, Range, Receiving, find_range, open_consumer, subscribe_from
from ottla.cli.target import Target
from ottla.operations.quantities import counted
from ottla.operations.reading import AtOffset, Point, Start

_NEW_PARTITIONS_INTERVAL_MS = 10_000


class Request(NamedTuple):
    topic: str
    partitions: tuple[int, ...] | None
    start: Start
    stop: Point
    uncommitted: bool
    group: str | None = None
    follows: bool = False
    idle_timeout_ms: int | None = None
    max_records: int | None = None


def show_records(
    target: Target, request: Request, outlet: Outlet, layout_for: Callable[[Mapping[str, int]], Layout]
) -> int:
    """Returns how many. `layout_for` is told the topic's number of partitions."""
    options = _options(target, request)
    found = find_range(target, (request.topic, request.partitions), request.start, request.stop, options)
    _remark(request, found)
    receiving = Receiving(outlet, layout_for({request.topic: found.partition_count}), request.max_records)
    with open_consumer(options) as consumer:
        _aim(consumer, request, found)
        if request.follows:
            receiving.follow(consumer, request.idle_timeout_ms)
        else:
            _read_to_end(consumer, receiving, request, found, has_bar=outlet.is_file)
    return receiving.count


def _options(target: Target, request: Request) -> dict[str, Any]:
    options = target.options(isolation_level="read_committed", metadata_max_age_ms=_NEW_PARTITIONS_INTERVAL_MS)
    options |= {"group_id": request.group, "enable_auto_commit": True, "allow_auto_create_topics": False}
    options["auto_offset_reset"] = "latest" if request.group and request.start == "end" else "earliest"
    if request.group is None:
        options["group_instance_id"] = None
    if request.uncommitted:
        options["isolation_level"] = "read_uncommitted"
    return options


def _remark(request: Request, found: Range) -> None:
    if found.held_back:
        places = ", ".join(map(str, found.held_back[:5]))
        note(
            f"Warning: an open transaction holds back the newest records of {places}. "
            "See `ottla transactions list`, or pass --uncommitted."
        )
    if isinstance(request.start, AtOffset) and len(found.stretches) == 1:
        ((place, (first, _)),) = found.stretches.items()
        if first != request.start.offset:
            note(f"Warning: offset {request.start.offset} is out of range, so {place} is read from {first}.")


def _aim(consumer: ByteConsumer, request: Request, found: Range) -> None:
    if request.group and request.partitions is None:
        consumer.subscribe(request.topic)
    elif request.group:
        consumer.assign(list(found.stretches))
    elif request.follows and request.partitions is None:
        subscribe_from(consumer, request.topic, found.stretches)
    else:
        consumer.assign({place: one.start_offset for place, one in found.stretches.items()})


def _read_to_end(consumer: ByteConsumer, receiving: Receiving, request: Request, found: Range, has_bar: bool) -> None:
    ends = {place: one.end_offset for place, one in found.stretches.items()}
    if request.group:
        consumer.lag()  # It gives up if the group has no partition to spare, where reading would wait for ever.
    total = min(sum(end - first for first, end in found.stretches.values()), request.max_records or sys.maxsize)
    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(progress_bar("Reading", total)) if has_bar else None
        receiving.to_end(
            consumer,
            ends,
            commits=request.group is not None,
            report=lambda count: bar and bar(count, detail=counted(count, "record")),
        )
