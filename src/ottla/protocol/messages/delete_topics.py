"""DeleteTopics."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import (
    NO_UUID,
    Int16,
    Int32,
    Message,
    Uuid,
    null_since,
    since,
    until,
)


class TopicToDelete(Message):
    name: str | None = None
    topic_id: Uuid = NO_UUID


class DeleteTopicsRequest(Message):
    topics: Annotated[list[TopicToDelete], since(6)] = []
    topic_names: Annotated[list[str], until(5)] = []
    timeout_ms: Int32 = 60_000


class DeletedTopic(Message):
    name: Annotated[str | None, null_since(6)] = ""
    topic_id: Annotated[Uuid, since(6)] = NO_UUID
    error_code: Int16 = 0
    error_message: Annotated[str | None, since(5)] = None


class DeleteTopicsResponse(Message):
    throttle_time_ms: Int32 = 0
    responses: list[DeletedTopic] = []
