"""Moving replicas between brokers, and handing partitions back to their preferred leaders."""

import hashlib
from typing import Literal

import msgspec

from ottla.console.failures import Refusal
from ottla.console.mover import Job
from ottla.console.views.shapes import Change, Listing, Outcome, Paged, check_all, listing, numbers
from ottla.console.watch import Watch
from ottla.operations.elections import Election, hold_elections, plan_elections
from ottla.operations.moves import BrokerShare, Move, MovePlan, plan_drain, plan_rebalance
from ottla.operations.quantities import counted, parse_size_bytes

_MIN_THROTTLE_BYTES = 1024


class Moving(msgspec.Struct, frozen=True):
    topic: str
    partition: int
    replicas: tuple[int, ...]
    adding: tuple[int, ...]
    removing: tuple[int, ...]


class Moves(msgspec.Struct, frozen=True):
    job: Job | None  # The last plan that this console started.
    moving: Listing[Moving]  # Whoever started them.
    brokers: list[BrokerShare]


async def moves(watch: Watch, query: Paged) -> Moves:
    found = sorted((await watch.admin.list_reassignments()).items())
    moving = [Moving(*place, one.replicas, one.adding, one.removing) for place, one in found]
    brokers = (await watch.look()).health.brokers
    shares = [BrokerShare(b.broker_id, b.rack, b.replicas, b.replicas, b.leaders, b.leaders) for b in brokers]
    return Moves(watch.mover.job, listing(moving, query), shares)


class PlanQuery(Paged, frozen=True):
    kind: Literal["rebalance", "drain"] = "rebalance"
    topics: str = ""
    brokers: str = ""


class Plan(msgspec.Struct, frozen=True):
    fingerprint: str
    moves: Listing[Move]
    brokers: tuple[BrokerShare, ...]
    copies: int
    copy_bytes: int


async def plan(watch: Watch, query: PlanQuery) -> Plan:
    made = await _plan(watch, query.kind, query.topics, query.brokers)
    own_first = sorted(made.moves, key=lambda one: one.topic.startswith("__"))
    return Plan(_fingerprint(made), listing(own_first, query), made.brokers, made.copies, made.copy_bytes)


async def _plan(watch: Watch, kind: str, topics: str, brokers: str) -> MovePlan:
    names, broker_ids = topics.replace(",", " ").split(), numbers(brokers, "brokers")
    if kind == "rebalance":
        return await plan_rebalance(watch.admin, names or None, broker_ids or None)
    if names or not broker_ids:
        raise Refusal("A drain takes every topic off some brokers. Name those brokers, and no topics.")
    return await plan_drain(watch.admin, broker_ids)


def _fingerprint(made: MovePlan) -> str:
    """Of where the replicas go. Their sizes change all the time."""
    moves = [(one.topic, one.partition, one.before, one.after) for one in made.moves]
    return hashlib.sha256(msgspec.json.encode(moves)).hexdigest()[:16]


class Start(Change, frozen=True):
    fingerprint: str  # Of the plan that was looked at.
    kind: Literal["rebalance", "drain"] = "rebalance"
    topics: str = ""
    brokers: str = ""
    throttle: str | None = None


async def start(watch: Watch, change: Start) -> Outcome:
    rate = parse_size_bytes(change.throttle) if change.throttle else None
    if rate is not None and rate < _MIN_THROTTLE_BYTES:
        raise Refusal(f"At {rate} bytes a second it would never end. Give a unit, as in 50MB.")
    made = await _plan(watch, change.kind, change.topics, change.brokers)
    if _fingerprint(made) != change.fingerprint:
        raise Refusal("The cluster has changed since that plan was made. Nothing was moved: look at a new plan.")
    if not made.moves:
        return Outcome("Nothing needs to move.", "/moves")
    watch.mover.start(watch.admin, made, rate)
    return Outcome(f"Moving {counted(len(made.moves), 'partition')}.", "/moves")


async def cancel(watch: Watch, _: Change) -> Outcome:
    had_job = await watch.mover.cancel()
    done = await watch.admin.reassign_partitions(dict.fromkeys(await watch.admin.list_reassignments()), partial=True)
    if not had_job:  # Otherwise these are the job's own, which some broker has not seen end yet.
        check_all(done, f"Called off {counted(len(done), 'move')}")
    return Outcome("The moves are called off." if had_job or done else "Nothing was being moved.")


async def elections(watch: Watch, query: Paged) -> Listing[Election]:
    return listing(sorted(await plan_elections(watch.admin), key=lambda one: one.topic.startswith("__")), query)


async def elect(watch: Watch, _: Change) -> Outcome:
    planned = await plan_elections(watch.admin)
    done = await hold_elections(watch.admin, planned)
    check_all(done, message := f"Elected {counted(len(done), 'preferred leader')}")
    blocked = sum(not one.candidates for one in planned)
    return Outcome(f"{message}." + (f" For {counted(blocked, 'partition')} it is down or behind." if blocked else ""))
