"""What is asked of the kernel for a connection."""

import socket
from types import SimpleNamespace

import pytest

from ottla.host.network import keep_queue_short


def transport_of(own):
    return SimpleNamespace(get_extra_info={"socket": own}.get)


@pytest.mark.skipif(not hasattr(socket, "TCP_NOTSENT_LOWAT"), reason="this system cannot bound what is unsent")
def test_a_short_queue_bounds_what_the_kernel_holds_unsent():
    with socket.socket() as own:
        keep_queue_short(transport_of(own))
        assert own.getsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT) == 128 * 1024


def test_a_short_queue_is_no_failure_without_a_socket_or_on_a_closed_one():
    (closed := socket.socket()).close()
    for own in (None, closed):
        keep_queue_short(transport_of(own))
