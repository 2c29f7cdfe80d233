"""The caller's own code that a record passes through: interceptors, then serializers."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ottla.client.errors import InvalidUse
from ottla.client.producer.delivery import Delivery
from ottla.client.producer.draft import Headers
from ottla.client.serialization import encoder


class ProducerRecord(NamedTuple):
    """The arguments of one `send`, as an interceptor sees them: before they are serialized."""

    topic: str
    value: Any
    key: Any
    partition: int | None
    headers: list[tuple[str | bytes, bytes | str | None]]
    timestamp: int | None


class ProducerInterceptor:
    """Sees every record of a producer. Override either method."""

    def on_send(self, record: ProducerRecord) -> ProducerRecord:
        """Returns the record to send in this one's place. If it raises, so does `send`, and nothing is sent."""
        return record

    def on_delivery(self, delivery: Delivery) -> None:
        """Called on the producer's thread once the record has its outcome."""


class Stages:
    def __init__(self, key_serializer: Any, value_serializer: Any, interceptors: Iterable[ProducerInterceptor]) -> None:
        self.key_encoder = encoder(key_serializer, "key_serializer")
        self.value_encoder = encoder(value_serializer, "value_serializer")
        listed = list(interceptors) if isinstance(interceptors, Iterable) else None
        if listed is None or not all(isinstance(each, ProducerInterceptor) for each in listed):
            raise InvalidUse("interceptors must be a list of objects whose class extends ottla.ProducerInterceptor.")
        self.on_send = [each.on_send for each in listed]
        self.on_delivery = [
            each.on_delivery for each in listed if type(each).on_delivery is not ProducerInterceptor.on_delivery
        ]

    def intercept(
        self, topic: str, value: Any, key: Any, partition: int | None, headers: Headers | None, timestamp: int | None
    ) -> ProducerRecord:
        pairs: Any = headers.items() if isinstance(headers, Mapping) else headers or ()
        record = ProducerRecord(topic, value, key, partition, list(pairs), timestamp)
        for on_send in self.on_send:
            if not isinstance(record := on_send(record), ProducerRecord):
                raise InvalidUse(f"{on_send.__qualname__} returned {type(record).__name__}. Return the record.")
        return record

    def encode_key(self, key: Any) -> bytes | None:
        return _encode(key, self.key_encoder, "key")

    def encode_value(self, value: Any) -> bytes | None:
        return _encode(value, self.value_encoder, "value")


def _encode(given: Any, encode: Callable[[Any], bytes] | None, part: str) -> bytes | None:
    try:
        data: object = given if encode is None else encode(given)
    except Exception as error:
        raise InvalidUse(f"{part}_serializer cannot take this {type(given).__name__}: {error}") from error
    if data is None or type(data) is bytes:
        return data
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(memoryview(data))
    if encode is not None:
        raise InvalidUse(f"{part}_serializer returned {type(data).__name__}. It must return bytes.")
    remedy = f"Encode it, or make the producer with {part}_serializer=" + ("str" if isinstance(data, str) else '"json"')
    raise InvalidUse(f"the {part} is {type(data).__name__}, and this producer takes bytes. {remedy}.")
