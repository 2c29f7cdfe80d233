"""All that one seed runs, as workloads, faults and checks see it."""

import asyncio
import traceback
from random import Random
from typing import NamedTuple

from ottla.host import Host
from tests.simulation.budget import Budget
from tests.simulation.ledger import Ledger
from tests.simulation.loop import Process, Scheduler, VirtualClock, VirtualWorkers, settle
from tests.simulation.machine import PORT, Machine
from tests.simulation.network import Links, MemoryNetwork
from tests.simulation.plan import Plan
from tests.simulation.store import STORE, StoreServer
from tests.simulation.trace import describe_commit


class Violation(NamedTuple):
    kind: str
    message: str


class World:
    """The clients, the faults and the store share one process, which never fails. Each broker has its own."""

    def __init__(self, seed: int, plan: Plan):
        self.seed, self.plan = seed, plan
        self.scheduler = Scheduler()
        self.process = Process(self.scheduler, "")
        self.clock = VirtualClock(self.process, self.random_for("clock"))
        self.links = Links(self.random_for("links"), plan.network_delay_ms)
        self.store = StoreServer(self.process, self.links, self.random_for(STORE), plan, self._on_commit)
        self.machines = {broker_id: Machine(self, broker_id) for broker_id in range(1, plan.brokers + 1)}
        self.clients = []  # Their names on the network.
        self.budget = Budget(self)
        self.ledger = Ledger(self)
        self.checks = []
        self.is_stormy = True  # Until the last fault has ended.
        self.trace = []
        self.violation = None
        self._awaiting_stir = []

    def random_for(self, name: str) -> Random:
        return Random(f"{self.seed} {name}")

    @property
    def image(self):
        """The store's, which may be ahead of every broker's."""
        return self.store.image

    def partitions(self):
        """The topic, number and state of each."""
        return [(topic, *entry) for topic in self.image.topics.values() for entry in enumerate(topic.partitions)]

    def client_host(self, name: str) -> Host:
        """A machine without a disk, whose links can be cut."""
        if name not in self.clients:
            self.clients.append(name)
        network, workers = MemoryNetwork(self.links, self.process, name), VirtualWorkers(self.process, lambda: 1)
        return Host(self.clock, self.random_for(f"{name} {self.scheduler.steps}"), network, None, workers)

    def client_options(self, name: str) -> dict[str, object]:
        """With timeouts that are short enough to run out during a fault."""
        return {
            "bootstrap_servers": ",".join(f"{machine}:{PORT}" for machine in self.machines.values()),
            "client_id": name,
            "socket_connection_setup_timeout_ms": 700,
            "request_timeout_ms": 1000,
            "default_api_timeout_ms": 8000,
            "retry_backoff_ms": 100,
            "retry_backoff_max_ms": 800,
        }

    def spawn(self, work):
        """An exception in it fails the run."""

        def finished(task):
            if not task.cancelled() and task.exception() is not None:
                self.fail_by("exception", task.exception())

        task = self.process.create_task(work)
        task.add_done_callback(finished)
        return task

    def sleep(self, delay_ms: float) -> asyncio.Future[None]:
        return self.process.sleep(delay_ms)

    def stirred(self, timeout_ms: float) -> asyncio.Future[None]:
        """Ends at the next fault or change of metadata. A run has few writes and faults, and they matter most then."""
        self._awaiting_stir.append(stirred := self.sleep(timeout_ms))
        return stirred

    def stir(self):
        while self._awaiting_stir:
            settle(self._awaiting_stir.pop())

    def note(self, text: str, by: str | None = None):
        """Adds a line to the trace. By default it is from the broker that is running."""
        if self.violation is None:
            self.trace.append((self.scheduler.now_ms, self.scheduler.current.name if by is None else by, text))

    def fail(self, kind: str, message: str):
        """Ends the run after this step. It does not raise, as the broker's code may be further up the stack.

        So a caller in a loop must leave it, or wait.
        """
        if self.violation is None:
            self.note(f"{kind}: {message.splitlines()[0]}", by="VIOLATION")
            self.violation = Violation(kind, message)
            self.scheduler.stop()

    def fail_by(self, kind: str, error: BaseException):
        self.fail(kind, f"{error!r}\n{''.join(traceback.format_exception(error))}")

    def _on_commit(self, before, changes):
        for line in describe_commit(before, self.image, changes):
            self.note(f"r{self.image.revision} {line}", by=STORE)
        for check in self.checks:
            check.on_commit()
        self.stir()
