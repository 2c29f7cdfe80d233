"""A connection's bytes, cut into frames and read as requests.

The first byte of an input gives the size of each read. If it is odd, the rest is the stream; if even, the rest is one
frame without its length, which few mutations would leave right.
"""

from random import Random

import msgspec

from ottla.broker.dispatch import exchange_for
from ottla.broker.routes import ROUTES
from ottla.net.frames import FrameBuffer
from ottla.protocol.api import REQUEST_HEADER
from ottla.protocol.apis import METADATA, PRODUCE
from ottla.protocol.messages.metadata import MetadataRequest, WantedTopic
from ottla.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic
from ottla.protocol.primitives import MalformedMessage
from tests.fuzz.instruments import allocating_at_most, both_builds, exact
from tests.support.any_message import any_message

_, PLAIN = both_builds("protocol.codec")

MAX_FRAME_BYTES = 100 << 20
# An element of one byte becomes an object, with empty lists in it. An error and its traceback are the constant.
MEMORY_PER_BYTE, MEMORY_FOR_ANY = 256, 16 * 1024


def seeds():
    random = Random(0)
    frames = [
        api.frame_request(any_message(api.request, version, random), version, 7, "seed")
        for api in (route.api for route in ROUTES.values())
        for version in api.versions
    ]
    large = ProduceRequest(topic_data=[ProduceTopic("t", partition_data=[ProducePartition(0, bytes(33_000))])])
    frames.append(PRODUCE.frame_request(large, 9, 7, ""))
    frames.append(METADATA.frame_request(MetadataRequest([WantedTopic(name="a" * 11_000)]), 9, 7, ""))
    streams = [bytes([size]) + b"".join(random.sample(frames, 3)) for size in (1, 3, 21, 255)]
    return [b"\xfe" + frame[4:] for frame in frames] + streams


def check(data):
    mode, stream = int.from_bytes(data[:1]), data[1:]
    if mode % 2 == 0:
        stream = len(stream).to_bytes(4) + stream
    frames, is_refused = cut(stream, max(mode * mode, len(stream) // 32, 1))
    assert (frames, is_refused) == cut_simply(stream)
    outcome = "refused: a frame's length" if is_refused else "no whole frame"
    for frame in frames:
        outcome = check_request(frame)
    return outcome


def cut(stream, read_bytes):
    buffer, frames, position = FrameBuffer(MAX_FRAME_BYTES), [], 0
    while position < len(stream):
        space = buffer.space()
        assert 0 < len(space) <= 4 * max(position, 4096), "the buffer grows with what arrives, not what is claimed"
        piece = stream[position : position + min(read_bytes, len(space))]
        space[: len(piece)] = piece
        buffer.filled(len(piece))
        position += len(piece)
        try:
            while (frame := buffer.peek()) is not None:
                frames.append(bytes(frame))
                buffer.consume(frame)
        except MalformedMessage:
            return frames, True
    return frames, False


def cut_simply(stream):
    frames = []
    while len(stream) >= 4:
        size = int.from_bytes(stream[:4])
        if not 0 < size <= MAX_FRAME_BYTES:
            return frames, True
        if len(stream) < 4 + size:
            break
        frames.append(stream[4 : 4 + size])
        stream = stream[4 + size :]
    return frames, False


def check_request(frame):
    if len(frame) < REQUEST_HEADER.size:
        return "refused: a short header"
    key, version, _, client_id_bytes = REQUEST_HEADER.unpack_from(frame)
    try:
        exchange = exchange_for(key, version)
    except MalformedMessage:
        return "refused: an API or version that is not served"
    api = ROUTES[key].api
    if version not in api.versions:
        return "an unknown version of ApiVersions"
    layout, view = exchange.request, exact(frame)
    start = (REQUEST_HEADER.size + max(client_id_bytes, 0), exchange.has_request_tags)
    plain = PLAIN.codec.layout_of(api.request, version, api.is_flexible(version))
    with allocating_at_most(MEMORY_FOR_ANY + MEMORY_PER_BYTE * len(frame)):
        request = read(layout, view, *start)
    assert is_same(read(plain, frame, *start), request)
    if isinstance(request, str):
        return f"refused: {api.name}"
    written = layout.write(request)
    assert plain.write(request) == written
    assert is_same(layout.read(exact(written), 0, False), request)
    return f"read {api.name} {version:2}"


def is_same(first, second):
    """Also where a float is NaN."""
    return first == second or msgspec.msgpack.encode(first) == msgspec.msgpack.encode(second)


def read(layout, frame, position, after_tags):
    """The request, or why it is refused."""
    try:
        return layout.read(frame, position, after_tags)
    except MalformedMessage as error:
        return str(error)
