"""One seed from start to verdict: bring the cluster up, fault it under load, let it recover, and check what it kept."""

import asyncio
import contextlib
import hashlib
import logging
import signal
import textwrap
import traceback
from collections import Counter
from dataclasses import dataclass
from random import Random
from unittest import mock

from ottla.metadata import log as metadata_log
from tests.simulation.parts import Break, Check, Fault, Workload, find
from tests.simulation.plan import Plan, draw_cleaning, draw_plan, follow_defaults, tiny_segments
from tests.simulation.recovery import until_recovered
from tests.simulation.trace import format_trace
from tests.simulation.world import Violation, World

STORM_MS = 6000  # Faults begin for this long.

_MAX_GAP_MS = 1200
_MAX_RUN_MS = 120_000
_MAX_STEPS = 500_000
_MAX_CPU_S = 20  # For a loop that never yields, which no count of steps can end.
_TRACE_LINES = 120
_UNBROKEN = Break(contextlib.nullcontext, ())


@dataclass
class Outcome:
    seed: int
    broken: str | None
    plan: Plan
    violation: Violation | None
    trace: list[tuple[float, str, str]]
    digest: str  # Of the trace, the number of steps and every byte that was sent.
    counts: Counter[str]

    @property
    def verdict(self) -> str:
        if self.violation is None:
            return f"seed {self.seed} passed, with digest {self.digest}"
        return f"seed {self.seed} failed, {self.violation.kind}: {self.violation.message}"

    def report(self, *, whole: bool = False) -> str:
        shown = self.trace if whole else self.trace[-_TRACE_LINES:]
        lines = [textwrap.fill(f"seed {self.seed}: {self.plan}", 120), ""]
        if len(shown) < len(self.trace):
            lines.append(f"({len(self.trace) - len(shown)} earlier lines are left out)")
        lines += [format_trace(shown), "", self.verdict]
        if self.violation is not None:
            arguments = f"--seed {self.seed} --trace" + (f" --break {self.broken}" if self.broken else "")
            lines.append(f'To replay it: make simulate ARGS="{arguments}"')
        return "\n".join(lines)


def simulate(seed: int, broken: str | None = None) -> Outcome:
    """`broken` names a Break."""
    random, bug = Random(seed), find(Break)[broken] if broken else _UNBROKEN
    plan = draw_plan(random, bug.brokers)
    workloads = {name: find(Workload)[name] for name in bug.workloads} or _draw_workloads(random)
    for workload in workloads.values():
        plan.settings |= workload.settings(random)
    plan.settings |= draw_cleaning(Random(f"{seed} cleaning")) | bug.settings
    plan.settings |= follow_defaults(plan.settings)
    faults = {name: find(Fault)[name] for name in bug.faults or _draw_faults(random)}

    world, counts = World(seed, plan), Counter()
    world.checks = [check(world) for name, check in find(Check).items() if bug.checks is None or name in bug.checks]
    often_snapshots = mock.patch.object(metadata_log, "SNAPSHOT_EVERY_COMMITS", plan.commits_per_snapshot)
    with bug.patch(), often_snapshots, tiny_segments(), _watchdog(world), contextlib.ExitStack() as patches:
        actors = [workload(world) for workload in workloads.values()]
        for actor in actors:
            patches.enter_context(actor.patch())
        with _logging_to(world):
            _run(world, _direct(world, actors, faults, counts))
        counts.update(f"seeds with {name}" for name in workloads)
        counts["compactions"] = sum("compacted up to" in text for _, _, text in world.trace)
        counts["records committed"] = sum(len(committed.records) for committed in world.ledger.partitions.values())
        counts["leader epochs"] = sum(state.leader_epoch for _, _, state in world.partitions())
        counts["virtual seconds"] = round(world.scheduler.now_ms / 1000)
        facts = repr((world.trace, world.scheduler.steps, world.links.checksum))
        digest = hashlib.sha256(facts.encode()).hexdigest()[:16]
        outcome = Outcome(seed, broken, plan, world.violation, list(world.trace), digest, counts)
        with _logging_to(None):
            world.scheduler.unwind()
    return outcome


def _draw_workloads(random):
    """Mostly one or two, which keeps a seed cheap."""
    while True:
        drawn = {name: workload for name, workload in find(Workload).items() if random.random() < workload.chance}
        if drawn := {name: workload for name, workload in drawn.items() if "Records" in drawn or not workload.is_extra}:
            return drawn


def _draw_faults(random):
    """Each seed leaves some kinds out, so that the others come often enough to meet each other."""
    return [name for name in find(Fault) if random.random() < 0.5] or find(Fault)


def _run(world, director):
    directing = world.spawn(director)
    directing.add_done_callback(lambda _: world.scheduler.stop())
    world.process.after(_MAX_RUN_MS, world.fail, "hang", "a workload or a fault has not ended")
    try:
        world.scheduler.run(_MAX_STEPS)
    except Exception as error:  # From a callback. A real loop would log it and carry on.
        world.fail_by("exception", error)
    if not directing.done():
        world.fail("busy loop", f"the run has taken {_MAX_STEPS} steps")


async def _direct(world, workloads, faults, counts):
    for machine in world.machines.values():
        machine.start()
    await until_recovered(world)
    await asyncio.gather(*(workload.prepare() for workload in workloads))
    running = [world.spawn(workload.run()) for workload in workloads]
    await _storm(world, faults, counts)
    world.is_stormy = False
    world.note("the faults are over")
    world.stir()
    await until_recovered(world)
    await asyncio.gather(*running)
    await asyncio.gather(*(workload.verify() for workload in workloads))
    await until_recovered(world)
    for check in world.checks:
        check.at_end()


async def _storm(world, faults, counts):
    random, end_ms, injected = world.random_for("storm"), world.scheduler.now_ms + STORM_MS, []

    async def inject(name):
        if await faults[name].inject(world, random) is not False:
            counts[name] += 1

    while world.scheduler.now_ms < end_ms:
        await world.sleep(random.uniform(0, _MAX_GAP_MS))
        if random.random() < 0.4:
            await world.stirred(_MAX_GAP_MS)
        for name in random.choices(list(faults), [fault.weight for fault in faults.values()], k=random.choice((1, 2))):
            world.stir()
            await world.sleep(random.uniform(0, 10) * world.plan.network_delay_ms)  # So that writes are under way.
            injected.append(world.spawn(inject(name)))
    await asyncio.gather(*injected)


@contextlib.contextmanager
def _watchdog(world):
    def interrupt(_, frame):
        world.fail("busy loop", f"the run has used up its CPU time, at\n{''.join(traceback.format_stack(frame))}")
        raise RuntimeError("interrupted")

    before = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, _MAX_CPU_S, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


class _TraceHandler(logging.Handler):
    def __init__(self, world):
        super().__init__()
        self._world = world

    def emit(self, record):
        if not self._world.scheduler.current.is_dead:
            self._world.note(record.getMessage())
            for check in self._world.checks:
                check.on_log(record)


@contextlib.contextmanager
def _logging_to(world):
    logger = logging.getLogger("ottla")
    before = (logger.handlers, logger.propagate, logger.level)
    logger.handlers, logger.propagate = [_TraceHandler(world) if world else logging.NullHandler()], False
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.handlers, logger.propagate, level = before
        logger.setLevel(level)
