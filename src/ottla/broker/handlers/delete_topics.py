"""DeleteTopics."""

from ottla.broker.admin import commit_each
from ottla.broker.services import Call, Services
from ottla.metadata.changes import Draft
from ottla.metadata.image import TopicImage
from ottla.metadata.topics import delete_topic, existing_topic
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.delete_topics import DeletedTopic, DeleteTopicsRequest, DeleteTopicsResponse, TopicToDelete
from ottla.protocol.schema import NO_UUID


async def handle(broker: Services, call: Call, request: DeleteTopicsRequest) -> DeleteTopicsResponse:
    def delete(draft: Draft, wanted: TopicToDelete) -> TopicImage:
        if not broker.settings.delete_topic_enable:
            code = ErrorCode.TOPIC_DELETION_DISABLED if call.version >= 3 else ErrorCode.INVALID_REQUEST
            raise Refusal(code, "The broker has delete.topic.enable=false.")
        if (wanted.name is None) == (wanted.topic_id == NO_UUID):
            raise Refusal(ErrorCode.INVALID_REQUEST, "Name a topic either by its name or by its id.")
        if wanted.name is not None:
            topic = existing_topic(draft.image, wanted.name)
        elif wanted.topic_id in draft.image.topics_by_id:
            topic = draft.image.topics_by_id[wanted.topic_id]
        else:
            raise Refusal(ErrorCode.UNKNOWN_TOPIC_ID, "There is no topic with this id.")
        delete_topic(draft, topic)
        return topic

    def identity(wanted: TopicToDelete) -> tuple[str | None, bytes]:
        """The same for a topic's name and its id."""
        known = broker.image.topics_by_id.get(wanted.topic_id) if wanted.name is None else None
        return (known.name, NO_UUID) if known else (wanted.name, wanted.topic_id)

    topics = request.topics + [TopicToDelete(name) for name in request.topic_names]
    names = {topic.name for topic in topics}
    ids = {name: one.topic_id for one in topics if one.name is None and (name := identity(one)[0])}
    verdicts = await commit_each(broker, topics, identity, delete, timeout_ms=request.timeout_ms)
    response = DeleteTopicsResponse()
    for wanted, topic in verdicts:
        if isinstance(topic, Refusal):
            name = identity(wanted)[0]  # One entry answers both mentions of a topic.
            deleted = DeletedTopic(
                name if name in names else None, ids.get(name or "", wanted.topic_id), topic.code, str(topic)
            )
        else:
            deleted = DeletedTopic(topic.name, topic.topic_id)
        response.responses.append(deleted)
    return response
