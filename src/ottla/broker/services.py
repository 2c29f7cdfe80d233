"""What a handler is given: the broker's parts, and the facts of one call."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakValueDictionary

import msgspec

from ottla.broker.cluster_view import ClusterView
from ottla.broker.configs import transaction_config
from ottla.broker.element_limit import ElementLimit
from ottla.broker.inflation import Inflation
from ottla.broker.internal_topics import internal_plans
from ottla.broker.memory import Memory
from ottla.broker.quotas import Charge, Meters
from ottla.broker.security.authorizer import Access, Authorizer
from ottla.broker.security.passwords import Passwords
from ottla.broker.settings import Settings
from ottla.groups.coordinator import GroupCoordinator
from ottla.metadata.brokers import Superseded, take_producer_ids
from ottla.metadata.changes import Draft
from ottla.metadata.image import NO_BROKER, ClusterImage, Endpoint, TopicImage
from ottla.metadata.log import CommitInDoubt
from ottla.metadata.names import INTERNAL_TOPICS, OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from ottla.metadata.store import StoreUnavailable
from ottla.metadata.topics import TopicPlan, create_topic
from ottla.protocol.delayed import KEEPING_CONFIGS, is_delayed_topic
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import Marker
from ottla.protocol.schema import Message
from ottla.replication.leaders import endpoint_for
from ottla.replication.partition import Partition
from ottla.replication.replicas import Replicas
from ottla.replication.sessions import Sessions
from ottla.transactions.coordinator import TransactionCoordinator
from ottla.transactions.producer_ids import ProducerIds

if TYPE_CHECKING:
    from ottla.broker.metrics.meter import RequestMeter
    from ottla.broker.security.login import Login

T = TypeVar("T")


class Call(msgspec.Struct, gc=False):
    version: int
    client_id: str
    listener: str
    client_host: str
    dialled_host: str  # This machine's address, as the client reached it.
    login: "Login | None" = None  # Has the principal. None only where there is no connection.
    charge: Charge | None = None  # For a fetch by a client that has a quota.

    @property
    def access(self) -> Access:
        """For guards, which run only where ACLs restrict the principal."""
        assert self.login is not None
        assert self.login.access is not None
        return self.login.access


class HangUp(Exception):
    """Raised by a handler whose only way to report a failure is to close the connection. Any message is logged."""


class LastWord(HangUp):
    """Raised by an async handler to close the connection after this response."""

    def __init__(self, response: Message) -> None:
        super().__init__()
        self.response = response


class Services:
    def __init__(self, settings: Settings, view: ClusterView, replicas: Replicas, groups: GroupCoordinator) -> None:
        self.host = replicas.context.host
        self.tasks = replicas.context.tasks
        self.settings = settings
        self.view = view
        self.replicas = replicas
        self.groups = groups
        self.passwords = Passwords(self.host, view.log)
        self.authorizer = Authorizer(settings, view.log, self.host.clock) if settings.authorizer_class_name else None
        self.memory = Memory(settings, self.host.clock)
        self.element_limit = ElementLimit(settings.socket_request_max_elements, view)
        self.inflation = Inflation(self.host.workers)
        self.produce_shapes: WeakValueDictionary[int, object] = WeakValueDictionary()  # Of all connections, to count.
        self.meters = Meters(settings, self.host.clock)
        self.request_meter: RequestMeter | None = None  # With metrics.port.
        self.fetch_sessions = Sessions(replicas.context)
        self.reads_from_followers = replicas.context.config.reads_from_followers
        producer_ids = ProducerIds(lambda: self._commit(take_producer_ids))
        self.transactions = TransactionCoordinator(
            replicas, transaction_config(settings), producer_ids, self._append_marker, view.refresh
        )
        view.coordinators.update({OFFSETS_TOPIC: groups, TRANSACTIONS_TOPIC: self.transactions})

    @property
    def image(self) -> ClusterImage:
        return self.view.image

    @property
    def controller_id(self) -> int:
        """For clients, which send admin requests there. Any broker serves those, so one is always named."""
        image = self.image
        return image.controller_id if image.is_active(image.controller_id) else self.settings.broker_id

    def check_acls_are_on(self) -> None:
        if self.authorizer is None:
            raise Refusal(ErrorCode.SECURITY_DISABLED, "This broker has no authorizer.class.name, so it has no ACLs.")

    async def commit(self, decide: Callable[[Draft], T], *, dry_run: bool = False) -> T:
        """Changes the metadata for a client, and returns once every broker that answers acts on the change."""

        def within_limits(draft: Draft) -> T:
            draft.max_partitions = self.settings.max_partitions
            return decide(draft)

        if dry_run:
            return within_limits(Draft(self.view.log.image))
        before = self.image
        result = await self._commit(within_limits)
        if self.image is not before:
            await self.view.spread_news()
        return result

    async def _commit(self, decide: Callable[[Draft], T]) -> T:
        try:
            return await self.view.commit(decide)
        except CommitInDoubt as error:
            raise Refusal(ErrorCode.REQUEST_TIMED_OUT, f"The change may or may not have been made: {error}") from error
        except (StoreUnavailable, Superseded) as error:
            raise Refusal(ErrorCode.BROKER_NOT_AVAILABLE, f"Nothing was changed: {error}") from error

    def default_plan(self, name: str) -> TopicPlan:
        """How a topic is created on first use."""
        if name not in INTERNAL_TOPICS:
            overrides = dict(KEEPING_CONFIGS) if is_delayed_topic(name) else {}  # Its scheduler may be long in coming.
            return TopicPlan(name, self.settings.num_partitions, self.settings.default_replication_factor, overrides)
        plan = internal_plans(self.settings)[name]
        replication_factor = min(plan.replication_factor, len(self.image.active_brokers) or 1)
        return TopicPlan(name, plan.partition_count, replication_factor, plan.overrides)

    def with_internal_defaults(self, name: str, overrides: dict[str, str]) -> dict[str, str]:
        """Left to the broker's defaults, retention would delete an internal topic's records, such as offsets."""
        return internal_plans(self.settings)[name].overrides | overrides if name in INTERNAL_TOPICS else overrides

    async def ensure_internal_topic(self, name: str) -> TopicImage:
        def decide(draft: Draft) -> TopicImage:
            if name not in draft.image.topics:
                create_topic(draft, self.default_plan(name), self.host.random)
            return draft.image.topics[name]

        return self.image.topics.get(name) or await self.commit(decide)

    def _append_marker(self, partition: Partition, marker: Marker) -> int:
        if partition.topic == OFFSETS_TOPIC:
            return self.groups.append_marker(partition, marker)
        if partition.topic == TRANSACTIONS_TOPIC:  # It is in no transaction, so there is nothing to end.
            return partition.log.start_offset
        return partition.append_marker(marker)

    def endpoint(self, call: Call, broker_id: int) -> Endpoint | None:
        """Where this client can reach a broker."""
        return endpoint_for(self.image, call, broker_id)

    def leader_and_offline(self, topic: TopicImage, index: int) -> tuple[int, list[int]]:
        """As clients are told them: this broker knows of its own damaged log before the metadata does."""
        image, me, state = self.image, self.settings.broker_id, topic.partitions[index]
        offline = [one for one in state.replicas if one not in state.isr and not image.is_active(one)]
        if me not in offline and self.replicas.is_offline((topic.topic_id, index)):
            offline.append(me)
        return NO_BROKER if state.leader in offline else state.leader, offline

    def is_listed(self, broker_id: int) -> bool:
        """Whether clients are told of a broker. A broker that is answering is, since it must name a controller."""
        return self.image.is_active(broker_id) or broker_id == self.controller_id
