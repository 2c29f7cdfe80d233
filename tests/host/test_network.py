"""What is asked of the kernel for a connection."""

import socket
from types import SimpleNamespace

import pytest

from ottla.host.network import keep_queue_short


def transport_of(own):
    return SimpleNamespace(get_extra_info={"socket": own}.get)


@pytest.mark.skipif(not hasattr(socket, "TCP_NOTSENT_LOWAT"), reason="this system cannot bound what is unsent")
def test_a_short_queue_bounds_what_the_kernel_holds_unsent_and_passes_over_a_closed_or_missing_socket():
    (closed := socket.socket()).close()
    with socket.socket() as own:
        for each in (None, closed, own):
            keep_queue_short(transport_of(each))
        assert own.getsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT) == 128 * 1024
