"""The real broker on a thread of the test's process, with a clock that the test can move."""

import asyncio
import contextlib
import threading
from concurrent.futures import Future

import msgspec
import uvloop

from ottla.broker.broker import run_broker
from ottla.broker.settings import parse_settings
from ottla.host import system_host
from ottla.testing.clock import MovableClock
from tests.support.processes import consecutive_ports
from tests.support.wire import Wire


class ThreadBroker:
    """`settings` has Kafka's keys. `disk` replaces the Host's, to bring about faults."""

    def __init__(self, data_dir, settings=None, disk=None, loop_factory=uvloop.new_event_loop):
        self.data_dir = data_dir
        self.settings = dict(settings or {})
        self.port = consecutive_ports(1)
        self.broker = None
        self._disk = disk
        self._loop_factory = loop_factory
        self._thread = None
        self._wires = []

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def is_running(self):
        return self._thread is not None

    def start(self):
        values = {"log.dirs": self.data_dir, "listeners": f"PLAINTEXT://127.0.0.1:{self.port}"} | self.settings
        settings, _ = parse_settings({key: str(value) for key, value in values.items()})
        started, self._ended = Future(), Future()
        self._thread = threading.Thread(target=self._run, args=(settings, started), daemon=True)
        self._thread.start()
        try:
            started.result(30)
        except BaseException:
            self._thread.join(30)
            self._thread = None
            raise
        return self

    def _run(self, settings, started):
        try:
            with asyncio.Runner(loop_factory=self._loop_factory) as runner:
                runner.run(self._serve(settings, started))
        except BaseException as error:
            (self._ended if started.done() else started).set_exception(error)
        else:
            self._ended.set_result(None)

    async def _serve(self, settings, started):
        self._loop, self.clock = asyncio.get_running_loop(), MovableClock()
        host = system_host()
        host = msgspec.structs.replace(host, clock=self.clock, disk=self._disk or host.disk)
        with contextlib.closing(host.workers):
            async with run_broker(settings, host) as self.broker:
                self.port = self.broker.listeners.bound[0].port
                self._serving = asyncio.ensure_future(self.broker.wait_for_failure())
                started.set_result(None)
                await asyncio.wait([self._serving])

    def stop(self):
        """Raises what made the broker fail, if something did."""
        while self._wires:
            self._wires.pop().close()
        if self._thread is not None:
            with contextlib.suppress(RuntimeError):  # A broker that failed has closed its loop.
                self._loop.call_soon_threadsafe(self._serving.cancel)
            self._thread.join(60)
            self._thread = None
            self._ended.result(0)

    def restart(self):
        self.stop()
        return self.start()

    def connect(self, **options):
        """A connection that closes when the broker stops."""
        self._wires.append(Wire(self.port, **options))
        return self._wires[-1]

    def on_loop(self, function):
        """Calls `function`, plain or async, on the broker's thread."""

        async def call():
            result = function()
            return await result if asyncio.iscoroutine(result) else result

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result(30)

    def advance_clock(self, ms):
        self.on_loop(lambda: self.clock.advance(ms))

    def skip_clock(self, ms):
        self.on_loop(lambda: self.clock.skip(ms))

    def partition(self, topic, index=0):
        return self.broker.services.replicas.get(topic, index)
