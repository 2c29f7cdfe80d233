"""FrameBuffer gives back the frames that were sent, however the bytes arrive."""

import itertools
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ottla.net.frames import FrameBuffer
from ottla.protocol.primitives import MalformedMessage


def feed(buffer, data):
    """One read. Returns how much it took."""
    space = buffer.space()
    assert len(space) > 0
    count = min(len(space), len(data))
    space[:count] = data[:count]
    buffer.filled(count)
    return count


@given(
    sizes=st.lists(st.integers(1, 20) | st.integers(4085, 4100) | st.sampled_from([300_000, 2_500_000]), max_size=8),
    # Each read: its size at most, how many frames are then served, and whether the idle sweep comes by.
    reads=st.lists(st.tuples(st.integers(1, 9) | st.integers(1, 1 << 20), st.integers(0, 3), st.booleans())),
)
def test_frames_survive_any_chunking_and_any_delay_in_serving(sizes, reads):
    sent = [Random(number).randbytes(size) for number, size in enumerate(sizes)]
    stream = memoryview(b"".join(len(frame).to_bytes(4) + frame for frame in sent))
    buffer, received = FrameBuffer(4 << 20), []
    for read_bytes, served, sweeps in itertools.cycle([*reads, (1 << 20, 1, False)]):
        if len(received) == len(sent):
            break
        stream = stream[feed(buffer, stream[:read_bytes]) :]
        for _ in range(served):
            if (frame := buffer.peek()) is not None:
                received.append(bytes(frame))
                buffer.consume(frame)
        if sweeps:
            buffer.shrink()
    assert (received, len(buffer)) == (sent, 0)


@pytest.mark.parametrize("size", [-1, 0, 101, 2**31 - 1])
def test_a_length_out_of_range_is_refused_from_the_prefix_alone(size):
    feed(buffer := FrameBuffer(100), size.to_bytes(4, signed=True))
    with pytest.raises(MalformedMessage):
        buffer.peek()


def test_memory_follows_what_has_arrived_and_not_what_is_claimed():
    buffer = FrameBuffer(100 << 20)
    arrived = feed(buffer, (100 << 20).to_bytes(4))
    for _ in range(20):
        assert buffer.peek() is None
        assert len(buffer.space().obj) <= max(4096, 4 * arrived)
        arrived += feed(buffer, bytes(50_000))
