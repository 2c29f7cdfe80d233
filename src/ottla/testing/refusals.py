"""Builds the response that refuses a request with a given error, for any API and version.

Kafka's responses mirror their requests: for each topic a topic, and for each partition a partition, with an error code
at one or more of these levels. So one walk over the declarations serves every API, given the few exceptions here.
"""

import functools
from typing import Any

from ottla.metadata.image import ClusterImage
from ottla.protocol import apis
from ottla.protocol.api import Api
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.describe_log_dirs import DescribedLogDir, DescribeLogDirsResponse
from ottla.protocol.messages.metadata import BrokerMetadata, MetadataRequest, MetadataResponse, WantedTopic
from ottla.protocol.messages.scram_credentials import AlterUserScramCredentialsRequest
from ottla.protocol.schema import Field, Kind, Message, fields_of

MESSAGE = "A test made this request fail."

_CODES = ("error_code", "partition_error_code")
# The fields by which a client matches an item of the response to one of its request.
_NAMES = frozenset(
    {"name", "topic", "topic_id", "partition", "partition_index", "index", "resource_type", "resource_name"}
    | {"group_id", "member_id", "group_instance_id", "transactional_id", "producer_id", "user", "entity"}
)
_ASKED_AS = {"partition_index": "partition", "user": "name"}
# Where both levels have a code, clients expect these of a partition and never of the whole.
_OF_A_PARTITION = (
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    ErrorCode.UNSTABLE_OFFSET_COMMIT,
    ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC,
    ErrorCode.ELECTION_NOT_NEEDED,
    ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE,
    ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE,
    ErrorCode.INVALID_REPLICA_ASSIGNMENT,
    ErrorCode.NO_REASSIGNMENT_IN_PROGRESS,
)
# And for these APIs, they expect only these of the whole.
_OF_THE_WHOLE = {
    apis.FETCH.key: (
        ErrorCode.FETCH_SESSION_ID_NOT_FOUND,
        ErrorCode.INVALID_FETCH_SESSION_EPOCH,
        ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR,
    ),
    apis.METADATA.key: (ErrorCode.REBOOTSTRAP_REQUIRED,),
}


def refuse(api: Api[Any, Any], version: int, request: Message, code: int, image: ClusterImage) -> Message | None:
    """None if the response has no place for the error, as when a request names no topic."""
    if isinstance(request, MetadataRequest) and (request.topics is None or not (version or request.topics)):
        request = MetadataRequest([WantedTopic(topic.topic_id, topic.name) for topic in image.topics.values()])
    if api is apis.DESCRIBE_LOG_DIRS:  # Its items are folders, which the request does not name.
        return DescribeLogDirsResponse(error_code=code, results=[DescribedLogDir(code)])
    walk = _Walk(api, version, code)
    response: Message = api.response()
    if not walk.fill(response, request):
        return None
    if isinstance(response, MetadataResponse):
        _name_the_brokers(response, image)
    return response


def is_about_fetch_session(code: int) -> bool:
    return code in _OF_THE_WHOLE[apis.FETCH.key]


class _Walk:
    def __init__(self, api: Api[Any, Any], version: int, code: int) -> None:
        self._version, self._code = version, code
        self._of_the_whole = _OF_THE_WHOLE.get(api.key)
        self._response = api.response

    def fill(self, answer: Message, asked: object) -> bool:
        """True if the error is now somewhere in `answer`."""
        fields, is_below = _present(type(answer), self._version), False
        for field in fields:
            if (item_type := _item_type(field)) and _has_code(item_type, self._version):
                items = [(self._named(item_type, item), item) for item in self._items_of(asked)]
                setattr(answer, field.name, [item for item, _ in items])
                is_below |= any([self.fill(*pair) for pair in items])  # noqa: C419  Each must be filled.
        code_field = next((field.name for field in fields if field.name in _CODES), None)
        if code_field is None or not self._belongs_to(answer, is_below):
            return is_below
        setattr(answer, code_field, self._code)
        if any(field.name == "error_message" for field in fields):
            setattr(answer, "error_message", MESSAGE)  # noqa: B010
        return True

    def _belongs_to(self, answer: Message, is_below: bool) -> bool:
        if self._of_the_whole is not None and type(answer) is self._response:
            return self._code in self._of_the_whole
        return not (is_below and self._code in _OF_A_PARTITION)

    def _items_of(self, asked: object) -> list[object]:
        if isinstance(asked, AlterUserScramCredentialsRequest):  # Two lists, and one answer for each user in them.
            return list(dict.fromkeys([one.name for one in asked.deletions] + [one.name for one in asked.upsertions]))
        fields = _present(type(asked), self._version) if isinstance(asked, Message) else ()
        return next((getattr(asked, field.name) or [] for field in fields if field.shape.kind is Kind.ARRAY), [])

    def _named(self, item_type: type[Message], asked: object) -> Message:
        item, fields = item_type(), _present(item_type, self._version)
        if not isinstance(asked, Message):  # A bare name or number, which is the item's first field of that kind.
            kind = Kind.STRING if isinstance(asked, str) else Kind.INT32
            setattr(item, next(f.name for f in fields if f.shape.kind is kind and f.name != "error_message"), asked)
            return item
        for field in fields:
            source = field.name if hasattr(asked, field.name) else _ASKED_AS.get(field.name, "")
            if field.name in _NAMES and hasattr(asked, source):
                setattr(item, field.name, getattr(asked, source))
        return item


@functools.cache
def _present(message: type[Message], version: int) -> tuple[Field, ...]:
    return tuple(field for field in fields_of(message, version) if field.present)


def _item_type(field: Field) -> type[Message] | None:
    return field.shape.element and field.shape.element.struct


def _has_code(message: type[Message], version: int) -> bool:
    return any(
        field.name in _CODES or ((item_type := _item_type(field)) and _has_code(item_type, version))
        for field in _present(message, version)
    )


def _name_the_brokers(response: MetadataResponse, image: ClusterImage) -> None:
    """Clients discard metadata without brokers, and the error with it."""
    response.cluster_id, response.controller_id = image.cluster_id, image.controller_id
    for broker in image.active_brokers:
        endpoint = next(iter(broker.endpoints.values()))
        response.brokers.append(BrokerMetadata(broker.broker_id, endpoint.host, endpoint.port, broker.rack))
