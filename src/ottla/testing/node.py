"""One broker of a test cluster, through all its runs: its folder and its port outlast a stop or a crash."""

import asyncio
import contextlib
import socket
import traceback
from collections.abc import Mapping
from random import SystemRandom
from typing import NamedTuple

from ottla.broker.broker import Broker, run_broker
from ottla.broker.services import Services
from ottla.errors import OttlaError
from ottla.host import Host
from ottla.metadata.image import ClusterImage
from ottla.testing.clock import BrokerClock, Calendar
from ottla.testing.disk import InlineWorkers, UnflushedDisk
from ottla.testing.errors import ClusterError
from ottla.testing.faults import Faults, Links
from ottla.testing.history import History, speaker
from ottla.testing.network import TappedNetwork
from ottla.testing.security import Credentials
from ottla.testing.settings import HOST, broker_settings
from ottla.testing.store import Memory, MemoryStore
from ottla.testing.tap import Scene, Tap


class World(NamedTuple):
    """What the brokers of one cluster share."""

    folder: str
    properties: Mapping[str, str]
    memory: Memory
    calendar: Calendar
    faults: Faults
    links: Links
    history: History
    credentials: Credentials


class Node:
    def __init__(self, world: World, broker_id: int) -> None:
        self.broker_id = broker_id
        self.port = 0
        self.on_new_image: list[asyncio.Event] = []
        self.taps: dict[Tap, None] = {}
        self.failure: BaseException | None = None
        self._world = world
        self._broker: Broker | None = None
        self._run: asyncio.Task[None] | None = None
        self._serving: asyncio.Task[None] | None = None
        self._placeholder: socket.socket | None = None

    @property
    def is_running(self) -> bool:
        return self._broker is not None

    @property
    def services(self) -> Services:
        assert self._broker is not None
        return self._broker.services

    async def start(self) -> None:
        is_up = asyncio.Event()
        self._run = asyncio.create_task(self._live(is_up))
        await is_up.wait()
        self.check()

    async def stop(self) -> None:
        """Hands over what it leads, and checkpoints its logs."""
        await self._end(self._serving)
        self.check()

    async def kill(self) -> None:
        """Nothing more is sent or written. As after `kill -9`, what its files were given they keep."""
        if self._broker is not None:
            self._broker.listeners.close()
        await self._end(self._run)

    def release_port(self) -> None:
        if self._placeholder is not None:
            self._placeholder.close()
            self._placeholder = None

    def check(self) -> None:
        """Raises a failure once."""
        if (failure := self.failure) is not None:
            self.failure = None
            cause = str(failure) if isinstance(failure, OttlaError) else repr(failure)
            raise ClusterError(f"broker {self.broker_id} failed: {cause}") from failure

    async def _end(self, task: asyncio.Task[None] | None) -> None:
        if task is not None and self._run is not None:
            task.cancel()
            await asyncio.wait([self._run])

    async def _live(self, is_up: asyncio.Event) -> None:
        world = self._world
        speaker.set((world.history, self.broker_id))
        try:
            await self._serve(is_up)
        except Exception as error:
            self.failure = error
        finally:
            if self.failure is None and self.is_running:  # A kill can overtake a broker that is stopping for a failure.
                self.failure = self.services.tasks.failure
            if self.failure is not None:
                details = "".join(traceback.format_exception(self.failure))
                world.history.note(f"broker {self.broker_id} failed: {details}")
            self._broker = self._run = self._serving = None
            for tap in list(self.taps):
                tap.abort()
            self._hold_port()
            is_up.set()

    async def _serve(self, is_up: asyncio.Event) -> None:
        world, me = self._world, self.broker_id
        settings = broker_settings(world.properties, me, f"{world.folder}/{me}", self.port, world.credentials.protocol)
        scene = Scene(
            me, world.faults, world.links, world.calendar, self._image, settings.socket_request_max_bytes, self.taps
        )
        host = Host(BrokerClock(world.calendar), SystemRandom(), TappedNetwork(scene), UnflushedDisk(), InlineWorkers())
        self.release_port()
        async with run_broker(settings, host, MemoryStore(world.memory, settings.broker_session_timeout_ms)) as broker:
            self._broker, self.port = broker, broker.listeners.bound[0].port
            broker.services.view.on_new_image += self.on_new_image
            for event in self.on_new_image:
                event.set()
            self._serving = serving = asyncio.create_task(broker.wait_for_failure())
            world.history.note(f"broker {me} listens on {HOST}:{self.port}")
            is_up.set()
            try:
                await asyncio.wait([serving])  # Cancelling that task is a stop, and cancelling this one a crash.
            finally:
                serving.cancel()

    def _image(self) -> ClusterImage:
        return self.services.image if self.is_running else ClusterImage()

    def _hold_port(self) -> None:
        """Bound but not listening, so that clients are refused, and no other test's broker is given the port."""
        if self.port and self._placeholder is None:
            self._placeholder = socket.socket()
            self._placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            with contextlib.suppress(OSError):  # Somebody was quicker. A restart will say so.
                self._placeholder.bind((HOST, self.port))
