"""A member under the consumer protocol (KIP-848): heartbeats bring a target, and report what has been let go."""

import base64

from ottla.client.cluster import Lane
from ottla.client.consumer.membership import GroupMember
from ottla.client.errors import UnsupportedBroker
from ottla.client.records import TopicPartition
from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.consumer_group_heartbeat import (
    JOINING,
    LEAVING,
    STEPPING_OUT,
    ConsumerGroupHeartbeatRequest,
    TopicPartitions,
)

_Key = tuple[bytes, int]  # A topic's id and a partition.


class IncrementalMember(GroupMember):
    _may_be_known = False

    def _begin_term(self) -> None:
        if not self._member_id:  # It makes up its own, so that a lost answer leaves no stranger behind (KIP-1082).
            self._member_id = base64.urlsafe_b64encode(self._cluster.host.random.randbytes(16)).decode().rstrip("=")
        self._epoch = JOINING
        self._target: set[_Key] = set()
        self._held: dict[_Key, TopicPartition] = {}

    @property
    def awaits_topics(self) -> bool:
        return super().awaits_topics or not self._target <= self._held.keys() | self._grantable().keys()

    async def _follow_assignments(self) -> None:
        while True:
            if moving := self._held.keys() - self._target:
                await self._holdings.revoke(self._held[key] for key in moving)
                self._held = {key: place for key, place in self._held.items() if key not in moving}
                self._changed.notify()
            elif coming := self._grantable():
                self._held |= coming
                await self._holdings.grant(coming.values())
            else:
                await self._changed.wait()

    def _grantable(self) -> dict[_Key, TopicPartition]:
        names = self._cluster.metadata.topic_names()
        coming = self._target - self._held.keys()
        return {key: TopicPartition(names[key[0]], key[1]) for key in coming if key[0] in names}

    def _state(self) -> tuple[list[str], set[_Key]]:
        """It owns up to its whole target, as it may take a partition while a heartbeat is on its way."""
        return self._subscription.topics, self._held.keys() | self._target

    async def _send_heartbeats(self) -> None:
        await self._learn_topics()
        while True:
            await self._beat()

    async def _beat(self) -> None:
        """Every request says everything, so that it does not matter which earlier ones arrived."""
        topics, owned = reported = self._state()
        numbers: dict[bytes, list[int]] = {}
        for topic_id, number in sorted(owned):
            numbers.setdefault(topic_id, []).append(number)
        request = ConsumerGroupHeartbeatRequest(
            self._group_id,
            self._member_id,
            self._epoch,
            self._instance_id,
            self._config.client_rack or None,
            self._config.max_poll_interval_ms,
            topics,
            server_assignor=self._config.group_remote_assignor,
            topic_partitions=[TopicPartitions(*entry) for entry in numbers.items()],
        )
        self._may_be_known = True
        try:
            response = await self._ask(apis.CONSUMER_GROUP_HEARTBEAT, request)
        except UnsupportedBroker as error:
            raise UnsupportedBroker(f'{error} Or set group_protocol="classic".') from None
        if response is None:
            return
        was_deleted = response.error_code == ErrorCode.GROUP_ID_NOT_FOUND and self._epoch != JOINING
        self._check(ErrorCode.UNKNOWN_MEMBER_ID if was_deleted else response.error_code, response.error_message)
        self._member_id, self._epoch = response.member_id or self._member_id, response.member_epoch
        self._enter_generation(self._epoch)
        if response.assignment is not None:
            entries = response.assignment.topic_partitions
            self._target = {(entry.topic_id, number) for entry in entries for number in entry.partitions}
            self._changed.notify()
        await self._changed.until(lambda: self._state() != reported, response.heartbeat_interval_ms)

    @property
    def _must_say_goodbye(self) -> bool:
        return self._may_be_known

    async def _say_goodbye(self, reason: str) -> None:
        """By the membership's connection, so that it cannot overtake a heartbeat that joins."""
        epoch = LEAVING if self._instance_id is None else STEPPING_OUT
        request = ConsumerGroupHeartbeatRequest(self._group_id, self._member_id, epoch, self._instance_id)
        await self._coordinator.call(apis.CONSUMER_GROUP_HEARTBEAT, request, self._screen, Lane.MEMBERSHIP)
        self._may_be_known = False
