"""ConsumerGroupHeartbeat: joins, keeps or removes a member, and takes it a step towards its assignment."""

from ottla.broker.services import Call, Services
from ottla.groups.answers import Answer
from ottla.groups.consumer.heartbeat import Sender, sees_every_topic
from ottla.protocol.messages.consumer_group_heartbeat import (
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
)


def handle(
    broker: Services, call: Call, request: ConsumerGroupHeartbeatRequest
) -> Answer[ConsumerGroupHeartbeatResponse]:
    sight = call.access.sight if call.login and call.login.access else sees_every_topic
    sender = Sender(call.client_id, f"/{call.client_host}", makes_own_id=call.version >= 1, sight=sight)
    return broker.groups.consumer_heartbeat(request, sender)
