"""Ottla's codec and the Java client's agree on every field of every version of every message."""

import json
import subprocess
from pathlib import Path

import pytest

from ottla.protocol import apis, codec, consumer_group_records, consumer_protocol, offsets_topic
from ottla.protocol.api import Api
from ottla.protocol.schema import Kind, Message, fields_of
from tests.support.effort import share_or_whole
from tests.support.java import java_program, require_java
from tests.support.kafka_messages import (
    INTEGER_BITS,
    Sampler,
    api_message,
    coordinator_record,
    scalar_default,
    snake_case,
    version_range,
)

APIS = [api for api in vars(apis).values() if isinstance(api, Api)]
every_api = pytest.mark.parametrize("api", APIS, ids=lambda api: api.name)
every_version = pytest.mark.parametrize(
    ("api", "version"),
    [pytest.param(api, version, id=f"{api.name}-v{version}") for api in APIS for version in api.versions],
)
# Every field set; every field null or left out that may be; and mixtures.
ABSENCES = [0, 0, 1, *[0.3] * share_or_whole(3, 100)]


@pytest.fixture(scope="session")
def ask_java():
    command = java_program(Path(__file__).with_name("ReferenceCodec.java"))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:

        def ask(call):
            print(json.dumps(call), file=process.stdin, flush=True)
            reply = json.loads(process.stdout.readline())
            assert "error" not in reply, reply["error"]
            return reply["result"]

        yield ask


def build(message_type, version, values):
    """A message with these values in the fields of these names. The rest keep their defaults."""
    shapes = {field.name: field.shape for field in fields_of(message_type, version) if field.present}
    assert values.keys() <= shapes.keys(), f"{message_type.__name__} lacks fields in version {version}"

    def convert(shape, value):
        if value is not None and shape.kind is Kind.STRUCT:
            return build(shape.struct, version, value)
        if value is not None and shape.kind is Kind.ARRAY:
            return [convert(shape.element, item) for item in value]
        return value

    return message_type(**{name: convert(shapes[name], value) for name, value in values.items()})


def samples(ask_java, definition, message_type, version):
    """Random messages, each with the bytes that Java writes for the same values."""
    target = {"class": definition.java_class, "version": version}
    for number, absence in enumerate(ABSENCES):
        sample = Sampler(definition, version, f"{message_type.__name__} {version} {number}", absence).message()
        yield build(message_type, version, sample.python), bytes.fromhex(ask_java({**target, "fields": sample.java}))


def check_agreement(ask_java, definition, message_type, version, flexible):
    for message, theirs in samples(ask_java, definition, message_type, version):
        assert codec.decode(message_type, version, flexible, theirs) == message
        assert codec.encode(message, version, flexible) == theirs


@every_version
def test_requests_and_responses_mean_the_same_to_both_codecs(ask_java, api, version):
    for message_type in (api.request, api.response):
        check_agreement(ask_java, api_message(message_type.__name__), message_type, version, api.is_flexible(version))


@every_version
def test_headers_are_laid_out_as_the_java_client_does(ask_java, api, version):
    call = {"api_key": api.key, "version": version, "correlation_id": 77, "client_id": "città"}
    request_header, response_header = map(bytes.fromhex, ask_java(call))
    flexible = api.is_flexible(version)

    request = request_header + codec.encode(api.request(), version, flexible)
    assert api.frame_request(api.request(), version, 77, "città") == len(request).to_bytes(4) + request
    body = codec.encode(api.response(), version, flexible)
    assert api.parse_response(response_header + body, version) == (
        77,
        codec.decode(api.response, version, flexible, body),
    )


@every_api
def test_an_api_has_kafkas_key_and_whole_range_of_versions(api):
    require_java()
    definition = api_message(api.request.__name__)
    assert (api.key, api.versions) == (definition.spec["apiKey"], definition.stable_versions)


def unlike_defaults(definition, fields, message_type: type[Message], version):
    """The fields that a request of this version may leave out, and for which Kafka would assume another value."""
    declared = {field.name: field for field in fields_of(message_type, version)}
    for field in fields:
        ours = declared.get(snake_case(field["name"]))
        sent = version in version_range(field["versions"])
        if ours and sent and (members := definition.members(field)):
            yield from unlike_defaults(definition, members, (ours.shape.element or ours.shape).struct, version)
        elif ours and (not sent or "tag" in field) and field["type"] in (*INTEGER_BITS, "bool", "string", "uuid"):
            both = {ours.default, scalar_default(field)}
            if len(both) > 1 and both != {None, ""}:  # An absent string may read as empty or as null.
                yield message_type.__name__, ours.name, ours.default, scalar_default(field)


@every_api
def test_a_field_missing_from_a_request_reads_as_it_does_in_kafka(api):
    require_java()
    definition = api_message(api.request.__name__)
    for version in api.versions:
        assert list(unlike_defaults(definition, definition.spec["fields"], api.request, version)) == []


@pytest.mark.parametrize(
    ("key_type", "value_type"),
    [
        (offsets_topic.OffsetCommitKey, offsets_topic.OffsetCommitValue),
        (offsets_topic.GroupMetadataKey, offsets_topic.GroupMetadataValue),
        *(
            (key_type, getattr(consumer_group_records, key_type.__name__.replace("Key", "Value")))
            for key_type in consumer_group_records.ConsumerGroupKey.__subclasses__()
        ),
    ],
)
def test_records_of_the_offsets_topic_mean_the_same_to_both_codecs(ask_java, key_type, value_type):
    keys, values = coordinator_record(key_type.__name__), coordinator_record(value_type.__name__)
    key, key_bytes = next(samples(ask_java, keys, key_type, 0))
    key_bytes = keys.spec["apiKey"].to_bytes(2) + key_bytes
    assert offsets_topic.encode_record((key, None)) == (key_bytes, None)
    written_version = int.from_bytes(offsets_topic.encode_record((key, value_type()))[1][:2])
    assert written_version in values.stable_versions

    for version in values.stable_versions:
        check_agreement(ask_java, values, value_type, version, values.is_flexible(version))
        for value, body in samples(ask_java, values, value_type, version):
            assert offsets_topic.decode_record(key_bytes, version.to_bytes(2) + body) == (key, value)
            if version == written_version:
                assert offsets_topic.encode_record((key, value)) == (key_bytes, version.to_bytes(2) + body)


@pytest.mark.parametrize(
    "message_type", [consumer_protocol.ConsumerProtocolSubscription, consumer_protocol.ConsumerProtocolAssignment]
)
def test_what_consumers_embed_in_the_classic_protocol_means_the_same_to_both_codecs(ask_java, message_type):
    name = message_type.__name__
    definition = api_message(name)._replace(java_class=f"org.apache.kafka.common.message.{name}")
    assert definition.stable_versions[-1] == consumer_protocol.LATEST_VERSION
    for version in definition.stable_versions:
        for message, body in samples(ask_java, definition, message_type, version):
            assert consumer_protocol.encode_embedded(message, version) == version.to_bytes(2) + body
            assert consumer_protocol.decode_embedded(message_type, version.to_bytes(2) + body) == message
