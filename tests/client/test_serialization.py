"""Serializers and deserializers."""

import msgspec
import pytest

from ottla.client.errors import InvalidUse
from ottla.client.serialization import decoder, encoder


class Order(msgspec.Struct):
    id: int


@pytest.mark.parametrize(
    ("kind", "value", "data"),
    [
        (str, "é", b"\xc3\xa9"),
        ("org.apache.kafka.common.serialization.StringSerializer", "a", b"a"),
        ("json", {"a": [1]}, b'{"a":[1]}'),
        (Order, Order(7), b'{"id":7}'),
        (list[Order], [Order(7)], b'[{"id":7}]'),
    ],
)
def test_value_goes_to_bytes_and_back(kind, value, data):
    assert encoder(kind, "option")(value) == data
    assert decoder(kind, "option")(data) == value


def test_value_of_another_type_is_refused_both_ways():
    with pytest.raises(msgspec.ValidationError):
        encoder(Order, "option")({"id": "seven"})
    with pytest.raises(msgspec.ValidationError):
        decoder(Order, "option")(b'{"id":"seven"}')


@pytest.mark.parametrize("kind", ["avro", 7])
def test_unknown_serializer_is_refused(kind):
    with pytest.raises(InvalidUse, match="value_serializer="):
        encoder(kind, "value_serializer")
