"""The test cluster, as a test sees it."""

import contextlib
import math
import sys
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, Self, TypeVar

if sys.platform == "win32":
    raise ImportError("Ottla's broker does not run on Windows. Run these tests under WSL.")

from ottla.client.bridge import Bridge
from ottla.metadata.names import OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from ottla.testing.clock import Calendar
from ottla.testing.disk import new_folder
from ottla.testing.errors import ClusterError
from ottla.testing.faults import CLIENTS, Delay, DropReply, Effect, Fail, Fault, Faults, Links, error_code
from ottla.testing.history import History
from ottla.testing.node import Node, World
from ottla.testing.nodes import Nodes
from ottla.testing.records import StoredRecord
from ottla.testing.security import ADMIN, Credentials, Security
from ottla.testing.settings import HOST, as_properties, broker_settings, shared_properties
from ottla.testing.store import Memory

T = TypeVar("T")

_MAX_BROKERS = 100
_MAX_JUMP_MS = 1000 * 365 * 86_400_000


class Cluster:
    """Real brokers on free ports, numbered from 1, for the length of a `with` or an `async with` block.

    They run on a thread of their own, so every method is a plain call, from any thread and from any event loop.
    Settings are a broker's, as `{"num.partitions": 3}` or as `num_partitions=3`.
    """

    def __init__(
        self,
        brokers: int = 1,
        settings: Mapping[str, object] | None = None,
        *,
        security: Security | None = None,
        **more: object,
    ) -> None:
        if type(brokers) is not int or not 1 <= brokers <= _MAX_BROKERS:
            raise ClusterError(f"brokers is {brokers!r}. Give the number of brokers, from 1 to {_MAX_BROKERS}.")
        if not isinstance(settings, Mapping | None):
            raise ClusterError("give the settings as a dict, as in Cluster(settings={'num.partitions': 3}).")
        if not isinstance(security, Security | None):
            raise ClusterError("give the security as in Cluster(security=Security('SASL_SSL', users=['alice'])).")
        self._count, self._security = brokers, security
        self._properties = shared_properties(brokers, {**(settings or {}), **more})
        unused = Credentials(security, "unused")  # So that a mistake is raised where it was made.
        broker_settings(unused.broker_properties() | self._properties, 1, "unused", 0, unused.protocol)
        self._history = History()
        self._cleanup = contextlib.ExitStack()
        self._live: tuple[Bridge, Nodes] | None = None

    def start(self) -> Self:
        """What entering the block does. Each start is with no data."""
        if self._live is not None:
            raise ClusterError("this cluster is running already. For one of its brokers, use restart().")
        with contextlib.ExitStack() as cleanup:
            folder = cleanup.enter_context(new_folder())
            bridge = cleanup.enter_context(contextlib.closing(Bridge("cluster")))
            calendar, history = bridge.call(Calendar), self._history
            credentials = Credentials(self._security, folder)
            credentials.write_files()
            properties = credentials.broker_properties() | self._properties
            world = World(folder, properties, Memory(), calendar, Faults(history), Links(), history, credentials)
            nodes = Nodes(world, self._count)
            cleanup.callback(bridge.run, nodes.close)
            bridge.run(nodes.start)
            self._live, self._cleanup = (bridge, nodes), cleanup.pop_all()
        return self

    def close(self) -> None:
        """Ends the brokers and deletes their data. Raises if one of them had failed."""
        self._live = None
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self.start()

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Cluster {f'at {self.bootstrap_servers}' if self._live else 'that is not running'}>"

    # What there is.

    @property
    def bootstrap_servers(self) -> str:
        """Every broker's `host:port`, joined by commas. A broker keeps its port when it restarts."""
        return self._parts()[1].bootstrap_servers

    @property
    def brokers(self) -> list[int]:
        """Their ids, whether they are running or not."""
        return list(range(1, self._count + 1))

    def address(self, broker: int | None = None) -> str:
        return f"{HOST}:{self._node(broker).port}"

    def client_options(self, user: str = ADMIN) -> dict[str, Any]:
        """The keywords with which Ottla's clients connect as a user, after `bootstrap_servers`."""
        return self._parts()[1].world.credentials.options(user)

    def client_properties(self, user: str = ADMIN, client: str = "librdkafka") -> dict[str, str]:
        """All with which "librdkafka" (confluent-kafka, kcat), "java" or "kafka-python" connects as a user."""
        key = "bootstrap_servers" if client == "kafka-python" else "bootstrap.servers"
        return {key: self.bootstrap_servers, **self._parts()[1].world.credentials.properties(user, client)}

    def is_running(self, broker: int | None = None) -> bool:
        return self._node(broker).is_running

    @property
    def history(self) -> str:
        """What has been done to the cluster, and what its faults have struck. With a fixture, the brokers' logs too."""
        return str(self._history)

    # Topics.

    def create_topic(
        self,
        name: str,
        partitions: int | None = None,
        replicas: int | Sequence[int] | None = None,
        configs: Mapping[str, object] | None = None,
        **more: object,
    ) -> None:
        """`replicas` is how many each partition has, or their brokers, with the leader first."""
        properties = as_properties({**(configs or {}), **more})
        if not (isinstance(name, str) and isinstance(partitions, int | None)) or isinstance(replicas, str | float):
            raise ClusterError("give a topic's name as text and its counts as numbers, as in create_topic('t', 3).")
        self._run(lambda nodes: nodes.create_topic(name, partitions, replicas, properties))

    def records(
        self,
        topic: str,
        partition: int | None = None,
        *,
        committed_only: bool = False,
        at_least: int = 0,
        timeout: float = 30.0,
    ) -> list[StoredRecord]:
        """All that the leaders hold, by partition and offset; or only what a `read_committed` consumer would get.

        It waits up to `timeout` seconds for there to be `at_least` so many.
        """
        return self._run(lambda nodes: nodes.records(topic, partition, committed_only, at_least, timeout))

    def leader(self, topic: str, partition: int = 0) -> int:
        return self._run(lambda nodes: nodes.leader(topic, partition))

    def isr(self, topic: str, partition: int = 0) -> list[int]:
        """The brokers whose replicas are in sync, in the order of their ids."""
        return sorted(self._run(lambda nodes: nodes.state(topic, partition)).isr)

    def coordinator(self, group_id: str | None = None, *, transactional_id: str | None = None) -> int:
        """The broker that coordinates a group, or a transactional id."""
        if (group_id is None) == (transactional_id is None):
            raise ClusterError("a coordinator is of a group_id or of a transactional_id. Give one of the two.")
        topic = TRANSACTIONS_TOPIC if group_id is None else OFFSETS_TOPIC
        return self._run(lambda nodes: nodes.coordinator(topic, group_id or transactional_id or ""))

    def move_leader(self, topic: str, partition: int = 0, *, to: int | None = None) -> int:
        """Makes another replica that is in sync the leader, and returns its broker."""
        return self._run(lambda nodes: nodes.move_leader(topic, partition, to))

    # Brokers. Where there is only one, it need not be named.

    def kill(self, broker: int | None = None) -> None:
        """A crash, with no handover and no checkpoint. Returns once the others have taken over."""
        node = self._node(broker)
        self._run(lambda nodes: nodes.take_down(node, is_crash=True))

    def stop(self, broker: int | None = None) -> None:
        """A clean shutdown, which hands over its partitions first."""
        node = self._node(broker)
        self._run(lambda nodes: nodes.take_down(node, is_crash=False))

    def restart(self, broker: int | None = None) -> None:
        """Starts it on its old port and data, after a stop if it is running. Returns once it is in sync."""
        node = self._node(broker)
        self._run(lambda nodes: nodes.restart(node))

    # Links.

    def cut(self, broker: int | None = None, peer: int | None = None, *, silent: bool = False) -> None:
        """Cuts a broker off from a peer or, with no peer, from all clients.

        Connections over the link are reset. If `silent`, they hang instead, and carry on once it is healed.
        """
        one, other = self._node(broker).broker_id, CLIENTS if peer is None else self._node(peer).broker_id
        if one == other:
            raise ClusterError(f"broker {one} has no link to itself. Name another, or none to cut off its clients.")
        what = f"cutting broker {one} off from {'its clients' if peer is None else f'broker {peer}'}"
        self._change_links(what, lambda links: links.cut(one, other, silent))

    def heal(self, broker: int | None = None, peer: int | None = None) -> None:
        """Heals the link between two brokers, or all the links of one, or with no argument every link.

        Once no two brokers are cut off from each other, it waits for the replicas to be in sync.
        """
        ends = {self._node(end).broker_id for end in (broker, peer) if end is not None}
        what = f"healing the links of brokers {sorted(ends)}" if ends else "healing every link"
        self._change_links(what, lambda links: links.heal(ends))

    # Requests. Each of these strikes the next `times` requests of an API that clients send, or with None all of them.

    def fail_next(
        self,
        api: str,
        error: str | int,
        *,
        times: int | None = 1,
        broker: int | None = None,
        client_id: str | None = None,
    ) -> Fault:
        """Answers with an error, such as "NOT_LEADER_OR_FOLLOWER". The broker never sees the request."""
        return self._add_fault(api, Fail(error_code(error)), times, broker, client_id)

    def delay_next(
        self, api: str, *, ms: float, times: int | None = 1, broker: int | None = None, client_id: str | None = None
    ) -> Fault:
        """Holds the request up on its way to the broker, in real time, with those behind it on its connection."""
        return self._add_fault(api, Delay(_duration_ms(ms=ms)), times, broker, client_id)

    def drop_next_reply(
        self,
        api: str,
        *,
        silent: bool = False,
        times: int | None = 1,
        broker: int | None = None,
        client_id: str | None = None,
    ) -> Fault:
        """The broker carries the request out. The connection closes in place of the reply or, if `silent`, hangs."""
        return self._add_fault(api, DropReply(silent), times, broker, client_id)

    # Time.

    def advance_clock(
        self, *, ms: float = 0, seconds: float = 0, minutes: float = 0, hours: float = 0, days: float = 0
    ) -> None:
        """Returns once all that is due has happened: timeouts, delayed records, a round of retention and compaction."""
        total_ms = _duration_ms(ms=ms, seconds=seconds, minutes=minutes, hours=hours, days=days)
        self._run(lambda nodes: nodes.advance_clock(total_ms))

    def now_ms(self) -> int:
        """The time by the brokers' clock."""
        return self._parts()[1].world.calendar.now_ms()

    def _parts(self) -> tuple[Bridge, Nodes]:
        if (live := self._live) is None:
            raise ClusterError("this cluster is not running. Use it inside `with Cluster() as cluster:`.")
        return live

    def _node(self, broker_id: int | None) -> Node:
        nodes = self._parts()[1].by_id
        if broker_id is None and self._count == 1:
            return nodes[1]
        if not isinstance(broker_id, int) or broker_id not in nodes:
            wrong = "this cluster has several brokers" if broker_id is None else f"there is no broker {broker_id!r}"
            raise ClusterError(f"{wrong}. Name one of {self.brokers}.")
        return nodes[broker_id]

    def _run(self, work: Callable[[Nodes], Coroutine[Any, Any, T]]) -> T:
        bridge, nodes = self._parts()
        nodes.check()
        return bridge.run(lambda: work(nodes))

    def _change_links(self, what: str, change: Callable[[Links], None]) -> None:
        self._history.note(what)
        self._run(lambda nodes: nodes.change_links(change))

    def _add_fault(
        self, api: str, effect: Effect, times: int | None, broker: int | None, client_id: str | None
    ) -> Fault:
        fault = Fault(api, effect, times, None if broker is None else self._node(broker).broker_id, client_id)
        bridge, nodes = self._parts()
        bridge.call(lambda: nodes.world.faults.add(fault))
        return fault


def _duration_ms(**amounts: float) -> float:
    unit_ms = {"ms": 1, "seconds": 1000, "minutes": 60_000, "hours": 3_600_000, "days": 86_400_000}
    for unit, amount in amounts.items():
        if not (isinstance(amount, int | float) and 0 <= amount * unit_ms[unit] <= _MAX_JUMP_MS):
            raise ClusterError(f"{unit} is {amount!r}. Give a number from 0 up, for a thousand years at most.")
    return math.fsum(amount * unit_ms[unit] for unit, amount in amounts.items())
