"""The metadata store in memory: one server on the network, and each broker's way to it.

It is as bad as the Store protocol allows. A request may be lost, or carried out long after its caller has given up
or died; a reply or a notice of change may be lost.
"""

import math
from random import Random

from ottla.metadata.changes import Draft, decode_changes
from ottla.metadata.image import ClusterImage
from ottla.metadata.store import BrokerIdInUse, Liveness, StoreUnavailable, Tail
from tests.simulation.loop import Process, draw_delay_ms, settle
from tests.simulation.network import Links

STORE = "store"  # Its name on the network.

_JOIN_POLL_MS = 200


class StoreServer:
    """With `sees_death`, a kill shows at once, as on SQLite. Otherwise the session runs out, as on ZooKeeper."""

    def __init__(self, process: Process, links: Links, random: Random, plan, on_commit):
        self.process, self.links, self.random = process, links, random
        self.session_timeout_ms = plan.session_timeout_ms
        self.sees_death = plan.store == "sqlite"
        self.image = ClusterImage()  # The truth, which each broker learns later.
        self.slowness = [plan.store_delay_ms]  # The highest counts.
        self.reply_losses = [0.0]  # Likewise: the chance that the reply to an append is lost.
        self.watchers = {}
        self.sessions = {}  # By broker id.
        self._on_commit = on_commit
        self._snapshot = None
        self._commits = []

    def delay_ms(self):
        usual_ms = self.slowness[0]
        return draw_delay_ms(self.random, usual_ms) + (max(self.slowness) - usual_ms) * self.random.random()

    def read_after(self, revision):
        lacking = self.image.revision - revision
        if lacking > len(self._commits):
            return Tail(self._snapshot, list(self._commits))
        return Tail(None, self._commits[-lacking:] if lacking > 0 else [])

    def append(self, commit):
        if commit.revision != self.image.revision + 1:
            return False
        self._commits.append(commit)
        before, draft = self.image, Draft(self.image)
        for change in decode_changes(commit.payload):
            draft.add(change)
        self.image = draft.image
        self._on_commit(before, draft.changes)
        self.tell_watchers()
        return True

    def save_snapshot(self, snapshot):
        if self._snapshot is None or snapshot.revision > self._snapshot.revision:
            self._snapshot = snapshot
            self._commits = [commit for commit in self._commits if commit.revision > snapshot.revision]

    def liveness(self, broker_id):
        session = self.sessions.get(broker_id)
        if self.sees_death and (session is None or session.process.is_dead):
            return Liveness.DEAD
        is_heard = session is not None and session.alive_until_ms > self.process.scheduler.now_ms
        return Liveness.ALIVE if is_heard else Liveness.SILENT

    def tell_watchers(self):
        for watcher in self.watchers:
            watcher.process.after(self.delay_ms(), watcher.tell)

    def release(self, process):
        """A process has ended."""
        self.watchers = {watcher: None for watcher in self.watchers if watcher.process is not process}
        if self.sees_death:
            self.tell_watchers()


class MemoryStore:
    """A Store, for one run of one broker."""

    def __init__(self, server: StoreServer, process: Process):
        self._server, self.process = server, process
        self.session_timeout_ms = server.session_timeout_ms
        self.alive_until_ms = -math.inf
        self._member = self._on_change = None
        self._is_expiring = False

    async def open(self, on_change):
        self._on_change = on_change
        await self._call(lambda: self.process.is_dead or self._server.watchers.setdefault(self))

    async def read_after(self, revision):
        return await self._call(lambda: self._server.read_after(revision))

    async def append(self, commit):
        return await self._call(lambda: self._server.append(commit), max(self._server.reply_losses))

    async def save_snapshot(self, snapshot):
        await self._call(lambda: self._server.save_snapshot(snapshot))

    async def join(self, member):
        self._member = member
        for _ in range(0, 3 * self.session_timeout_ms // 2, _JOIN_POLL_MS):
            if await self._call(self._take_id):
                return
            await self.process.sleep(_JOIN_POLL_MS)
        raise BrokerIdInUse(f"broker {member.broker_id} is already running with another data folder.")

    async def heartbeat(self):
        await self._call(self._renew)

    async def liveness(self, broker_ids):
        return await self._call(lambda: {broker_id: self._server.liveness(broker_id) for broker_id in broker_ids})

    async def show(self, image):
        """There is nothing to browse."""

    async def close(self):
        server = self._server
        server.watchers.pop(self, None)
        if self._member and server.sessions.get(self._member.broker_id) is self and not self._is_cut_off():
            del server.sessions[self._member.broker_id]
            server.tell_watchers()

    def tell(self):
        if self in self._server.watchers and not self._server.links.is_cut(STORE, self.process.name):
            self._on_change()

    def _take_id(self):
        server, member = self._server, self._member
        holder = server.sessions.get(member.broker_id)
        is_taken = server.liveness(member.broker_id) is Liveness.ALIVE and holder._member.folder_id != member.folder_id
        if is_taken or self.process.is_dead:
            return False
        server.sessions[member.broker_id] = self
        self._renew()
        return True

    def _renew(self):
        self.alive_until_ms = self.process.scheduler.now_ms + self.session_timeout_ms
        if not self._is_expiring:
            self._server.tell_watchers()
            self._expire_when_due()

    def _expire_when_due(self):
        left_ms = self.alive_until_ms - self.process.scheduler.now_ms
        self._is_expiring = left_ms > 0
        if self._is_expiring:
            self._server.process.after(left_ms, self._expire_when_due)
        else:
            self._server.tell_watchers()

    def _is_cut_off(self):
        return self._server.links.is_cut(self.process.name, STORE)

    def _call(self, operation, reply_loss=0.0):
        server, process = self._server, self.process
        reply, deadline_ms = process.create_future(), process.scheduler.now_ms + self.session_timeout_ms / 2

        def fail():
            """After a wait that may be short, as when a connection breaks, or last until the deadline."""
            wait_ms = (deadline_ms - process.scheduler.now_ms) * server.random.choice((0.02, 0.2, 1))
            process.after(wait_ms, lambda: reply.done() or reply.set_exception(StoreUnavailable("no answer.")))

        def arrive():
            if self._is_cut_off():
                if server.random.random() < 0.25:
                    server.links.after_next_repair(server.process, operation)
                return fail()
            return process.after(server.delay_ms(), answer, operation())

        def answer(result):
            if server.links.is_cut(STORE, process.name) or (reply_loss and server.random.random() < reply_loss):
                return fail()
            return settle(reply, result)

        if not process.is_dead:
            server.process.after(server.delay_ms(), arrive)
        return reply
