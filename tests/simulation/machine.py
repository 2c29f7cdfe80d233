"""One broker's machine: its disk, and a supervisor that starts the real broker again whenever it has ended."""

import asyncio
import contextlib

from ottla.broker.broker import run_broker
from ottla.broker.settings import Listener, Settings
from ottla.errors import OttlaError
from ottla.host import Host
from ottla.metadata.store import BrokerIdInUse, StoreUnavailable
from ottla.storage.folder import DataFolder
from tests.simulation.disk import MemoryDisk
from tests.simulation.loop import Process, VirtualClock, VirtualWorkers, draw_delay_ms
from tests.simulation.network import MemoryNetwork
from tests.simulation.store import MemoryStore

PORT = 9092

_RETRY_MS = 300


class Machine:
    def __init__(self, world, broker_id):
        self._world = world
        self.broker_id = broker_id
        self.name = f"broker{broker_id}"
        self._random = world.random_for(self.name)
        self._settings = Settings(
            broker_id=broker_id,
            listeners=(Listener("PLAINTEXT", self.name, PORT),),
            log_dirs=tuple(f"/data{number}" for number in range(world.plan.log_dirs)),
            **world.plan.settings,
        )
        self._skew_ms = self._random.randint(-500, 500)
        self.slowness = [world.plan.disk_delay_ms]  # The highest counts.
        self.disk = self._blank_disk()
        self.process = None  # None while it is down.
        self.services = None  # The broker's, once it has started.
        self._stopping = None
        self._downtime_ms = _RETRY_MS
        self._was_full = False

    def __str__(self):
        return self.name

    @property
    def partitions(self):
        """Its open replicas, by topic id and number."""
        return self.services.replicas.partitions if self.services else {}

    @property
    def is_registered(self):
        """Whether the store's newest word on this broker is about the run that is now alive."""
        registered = self._world.image.brokers.get(self.broker_id)
        return self.services is not None and registered.epoch == self.services.replicas.context.broker_epoch

    @property
    def is_stopping(self):
        return self.process is not None and self._stopping.is_set()

    def partition_folders(self):
        """Not one whose topic id a power cut took before its first flush: a folder is never removed by its name."""
        stored = (each for path in self._settings.log_dirs for each in DataFolder(self.disk, path).partitions())
        return [f"{each.topic}-{each.number}" for each in stored if each.topic_id is not None]

    def start(self):
        world = self._world
        process = self.process = Process(world.scheduler, self.name)
        host = Host(
            VirtualClock(process, self._random, self._skew_ms),
            self._random,
            MemoryNetwork(world.links, process, self.name),
            self.disk,
            VirtualWorkers(process, lambda: draw_delay_ms(self._random, max(self.slowness))),
        )
        self._stopping, self._downtime_ms = asyncio.Event(), _RETRY_MS
        self._was_full = self.disk.capacity_bytes is not None
        self.disk.on_crash = self._end
        process.create_task(self._serve(host, process, self._stopping))

    def stop(self, downtime_ms):
        """As SIGTERM does."""
        if self.process is not None:
            self._downtime_ms = downtime_ms
            self._stopping.set()

    def crash(self, downtime_ms, *, power_loss=False, at_operation=0):
        """Now, or in place of the disk's Nth operation from now. Power can also fail while the broker is down."""
        self._downtime_ms = downtime_ms
        if at_operation:
            self.disk.crash_at(at_operation, power_loss)
        else:
            self.disk.crash(power_loss)

    def replace_disk(self, downtime_ms):
        self.crash(downtime_ms)
        self.disk = self._blank_disk()

    @contextlib.contextmanager
    def full_disk(self):
        self.disk.capacity_bytes, self._was_full = self.disk.used_bytes() + self._random.randint(0, 200), True
        try:
            yield
        finally:
            self.disk.capacity_bytes = None

    def _blank_disk(self):
        disk = MemoryDisk(self._random)
        disk.cold_chance, disk.on_crash = self._world.plan.cold_chance, self._end
        return disk

    async def _serve(self, host, process, stopping):
        world, is_serving = self._world, False
        try:
            async with run_broker(self._settings, host, MemoryStore(world.store, process)) as broker:
                if process.is_dead:
                    return
                world.note("has started")
                self.services, is_serving = broker.services, True
                process.after_step = lambda: world.ledger.observe(self)
                ends = [asyncio.ensure_future(end) for end in (broker.wait_for_failure(), stopping.wait())]
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        except Exception as error:
            if process.is_dead:
                return
            may_fail_on_disk = self._was_full and (not is_serving or stopping.is_set())
            if (isinstance(error, StoreUnavailable | BrokerIdInUse) and not is_serving) or (
                isinstance(error, OttlaError) and may_fail_on_disk
            ):
                world.note(f"gives up: {error}")
            else:
                world.fail_by("broker failed", error)
        if not process.is_dead:
            self.disk.crash(power_loss=False)

    def _end(self):
        """The disk calls this as it crashes, so that nothing the process does afterwards leaves the machine."""
        world, process = self._world, self.process
        self.disk = self.disk.restart()
        self.disk.on_crash = self._end
        if process is not None:
            world.note(f"{self} is down", by="")
            process.kill()
            world.links.release(process)
            world.store.release(process)
            self.process = self.services = None
            world.process.after(self._downtime_ms, self.start)
