"""CreatePartitions."""

from ottla.broker.admin import commit_each
from ottla.broker.services import Call, Services
from ottla.metadata.changes import Draft
from ottla.metadata.names import INTERNAL_TOPICS
from ottla.metadata.topics import grow_topic
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.create_partitions import (
    CreatePartitionsRequest,
    CreatePartitionsResponse,
    GrownTopic,
    TopicToGrow,
)


async def handle(broker: Services, call: Call, request: CreatePartitionsRequest) -> CreatePartitionsResponse:
    def grow(draft: Draft, wanted: TopicToGrow) -> None:
        if wanted.name in INTERNAL_TOPICS:
            message = f"{wanted.name} cannot grow: its keys would map to other partitions, and offsets would be lost."
            raise Refusal(ErrorCode.INVALID_TOPIC_EXCEPTION, message)
        placements = None if wanted.assignments is None else [tuple(new.broker_ids) for new in wanted.assignments]
        grow_topic(draft, wanted.name, wanted.count, placements, broker.host.random)

    verdicts = await commit_each(
        broker,
        request.topics,
        lambda t: t.name,
        grow,
        timeout_ms=request.timeout_ms,
        validate_only=request.validate_only,
    )
    return CreatePartitionsResponse(
        results=[
            GrownTopic(wanted.name, refusal.code, str(refusal)) if refusal else GrownTopic(wanted.name)
            for wanted, refusal in verdicts
        ]
    )
