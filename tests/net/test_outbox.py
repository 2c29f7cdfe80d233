"""Outbox sends bytes and stretches of files in order, whatever the socket takes at a time."""

import itertools
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ottla.host import FileRegion
from ottla.net.outbox import Outbox

CONTENT = Random(0).randbytes(200_000)


class Link:
    """Plays transport, network and file. `room` gives what the socket takes at each call."""

    def __init__(self, room):
        self.room, self.delivered, self.buffered, self.writes = itertools.cycle(room), bytearray(), b"", 0
        self.outbox = Outbox(self, self)

    def set_write_buffer_limits(self, high, low):
        assert high == low == 0

    def get_extra_info(self, name):
        return None

    def is_closing(self):
        return False

    def write(self, data):
        assert not self.buffered
        self.writes += 1
        taken = next(self.room)
        self.delivered += data[:taken]
        self.buffered = data[taken:]
        self.outbox.is_full = bool(self.buffered)

    def send_file(self, transport, file, position, size):
        assert not self.buffered
        self.delivered += (data := file.read(position, min(size, next(self.room))))
        return len(data)

    def read(self, position, size):
        return CONTENT[position : position + size]

    def drain(self):
        while not self.outbox.is_empty:
            self.delivered += self.buffered
            self.buffered, self.outbox.is_full = b"", False
            self.outbox.flush()


parts = st.binary() | st.just(CONTENT) | st.tuples(st.integers(0, 1000), st.integers(1, 199_000))


@given(
    st.lists(
        st.lists(parts, max_size=4),
        max_size=4,
    ),
    st.lists(st.sampled_from([0, 1000, 70_000, 1 << 20]), min_size=1),
)
def test_everything_arrives_in_order(replies, room):
    link, expected = Link(room), b""
    for reply in replies:
        link.outbox.add([part if isinstance(part, bytes) else FileRegion(link, *part) for part in reply])
        link.outbox.add([b"|"])
        expected += b"".join(part if isinstance(part, bytes) else link.read(*part) for part in reply) + b"|"
    link.drain()
    assert link.delivered == expected


def test_small_replies_share_one_write():
    link = Link([1 << 20])
    for _ in range(100):
        link.outbox.add([b"reply"])
    link.drain()
    assert (link.writes, link.delivered) == (1, b"reply" * 100)


def test_a_file_cut_short_is_an_error_and_not_an_endless_loop():
    link = Link([1 << 20])
    with pytest.raises(OSError, match="cut short"):
        link.outbox.add([FileRegion(link, len(CONTENT) - 5, 10)])
