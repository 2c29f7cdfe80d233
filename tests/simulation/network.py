"""TCP in memory. Each connection keeps its order; a cut link holds its bytes back, as retransmission would."""

import asyncio
import contextlib
import errno
import zlib
from collections import Counter, deque
from random import Random

from tests.simulation.loop import Process, draw_delay_ms

_MAX_RETRANSMIT_MS = 200


class Links:
    """The wires between machines, which are known by name."""

    def __init__(self, random: Random, usual_delay_ms: float):
        self.random = random
        self.usual_delay_ms = usual_delay_ms
        self.servers = {}
        self.ends = {}  # Those that are open, oldest first.
        self.checksum = 0  # Of every byte sent.
        self._cuts = Counter()
        self._stalled = []

    def delay_ms(self):
        return draw_delay_ms(self.random, self.usual_delay_ms)

    def is_cut(self, source, target):
        return self._cuts.get((source, target), 0) > 0

    @contextlib.contextmanager
    def cut(self, pairs):
        """Nothing passes from the first of each pair to the second. Cuts may overlap."""
        self._cuts.update(pairs)
        try:
            yield
        finally:
            self._cuts.subtract(pairs)
            stalled, self._stalled = self._stalled, []
            for process, retry in stalled:
                process.after(self.random.uniform(0, _MAX_RETRANSMIT_MS), retry)

    def after_next_repair(self, process, retry):
        self._stalled.append((process, retry))

    def reset(self, name):
        """Breaks each connection of a machine. Both ends hear of it, and a part of what was under way is lost."""
        for end in [end for end in self.ends if name in (end.name, end.peer.name)]:
            end.reset()

    def release(self, process):
        """What the kernel does for a process that has ended."""
        for server in [server for server in self.servers.values() if server.process is process]:
            server.close()
        for end in [end for end in self.ends if end.process is process]:
            end.abort()


class _End(asyncio.Transport):
    """One end of a connection. What is on its way here is bytes, then perhaps None for the end, or an error."""

    def __init__(self, links, process, name):
        super().__init__()
        self._links, self.process, self.name = links, process, name
        self.peer = self._protocol = None
        self._inbound = deque()
        self._is_due = self._is_paused = self._is_closed = False
        links.ends[self] = None

    def attach(self, protocol):
        self._protocol = protocol
        protocol.connection_made(self)
        self._schedule()

    def get_extra_info(self, name, default=None):
        return {"peername": (self.peer.name, 0), "sockname": (self.name, 0)}.get(name, default)

    def set_write_buffer_limits(self, high=None, low=None):
        """The buffer never fills."""

    def write(self, data):
        if self._is_closed or not data:
            return
        links, data = self._links, bytes(data)
        links.checksum = zlib.crc32(data, links.checksum)
        if links.random.random() < 0.03 and (split := links.random.randrange(len(data))):
            self.peer.expect(data[:split])
            data = data[split:]
        self.peer.expect(data)

    def is_closing(self):
        return self._is_closed

    def close(self):
        self._close(None)

    def abort(self):
        """What has been written is with the kernel, so it still arrives, however late."""
        self._close(None)

    def reset(self):
        for _ in range(self._links.random.randint(0, len(self._inbound))):
            self._inbound.pop()
        self.expect(ConnectionResetError(errno.ECONNRESET, "Connection reset by peer"))

    def pause_reading(self):
        self._is_paused = True

    def resume_reading(self):
        self._is_paused = False
        self._schedule()

    def expect(self, item):
        if not self._is_closed:
            self._inbound.append((self.process.scheduler.now_ms + self._links.delay_ms(), item))
            self._schedule()

    def _close(self, error):
        if not self._is_closed:
            self._is_closed = True
            del self._links.ends[self]
            self.peer.expect(None)
            if self._protocol is not None:
                self.process.call_soon(self._protocol.connection_lost, error)

    def _schedule(self):
        if self._inbound and self._protocol is not None and not (self._is_due or self._is_paused or self._is_closed):
            self._is_due = True
            self.process.after(self._inbound[0][0] - self.process.scheduler.now_ms, self._receive)

    def _receive(self):
        if self._links.is_cut(self.peer.name, self.name):
            self._links.after_next_repair(self.process, self._receive)
            return
        self._is_due = False
        if self._is_closed or self._is_paused or self.process.is_dead:
            return
        item = self._inbound.popleft()[1]
        if isinstance(item, bytes):
            self._read(item)
        elif item is not None or not self._protocol.eof_received():
            self._close(item)
        self._schedule()

    def _read(self, data):
        """One read: all that has arrived, as far as it fits."""
        inbound, now_ms = self._inbound, self.process.scheduler.now_ms
        while inbound and inbound[0][0] <= now_ms and isinstance(inbound[0][1], bytes):
            data += inbound.popleft()[1]
        space = self._protocol.get_buffer(-1)
        if len(data) > len(space):
            inbound.appendleft((now_ms, data[len(space) :]))
            data = data[: len(space)]
        space[: len(data)] = data
        self._protocol.buffer_updated(len(data))


class _Server:
    def __init__(self, links, process, address, factory):
        self._links, self.process, self._address, self._factory = links, process, address, factory
        self.port = address[1]
        self._backlog = []
        self._is_serving = False
        links.servers[address] = self

    async def start(self):
        self._is_serving = True
        self._accept()

    def take(self, end):
        self._backlog.append(end)
        self.process.call_soon(self._accept)

    def _accept(self):
        while self._is_serving and self._backlog:
            self._backlog.pop(0).attach(self._factory())

    def close(self):
        if self._links.servers.get(self._address) is self:
            del self._links.servers[self._address]
        while self._backlog:
            self._backlog.pop().abort()


class MemoryNetwork:
    """A Host's Network, for one process on the machine `name`."""

    def __init__(self, links: Links, process: Process, name: str):
        self._links, self._process, self._name = links, process, name

    async def listen(self, host, port, factory, backlog):
        if (self._name, port) in self._links.servers:
            raise OSError(errno.EADDRINUSE, "Address already in use")
        return _Server(self._links, self._process, (self._name, port), factory)

    async def connect(self, host, port, factory):
        links, process = self._links, self._process
        await process.sleep(links.delay_ms() + links.delay_ms())
        while links.is_cut(self._name, host) or links.is_cut(host, self._name):
            await process.sleep(_MAX_RETRANSMIT_MS)
        if (server := links.servers.get((host, port))) is None or process.is_dead:
            raise ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused")
        near, far = _End(links, process, self._name), _End(links, server.process, host)
        near.peer, far.peer = far, near
        server.take(far)
        near.attach(factory())

    def send_file(self, transport, file, position, size):
        data = file.read(position, self._links.random.randint(0, size))
        transport.write(data)
        return len(data)
