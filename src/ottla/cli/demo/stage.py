"""Runs the demo's cluster, console and shop in a temporary folder."""

import contextlib
import random
import socket
import tempfile

from ottla.cli.cluster import presence
from ottla.cli.cluster.folder import HOST, ClusterError, ClusterFolder
from ottla.cli.cluster.logs import Logs
from ottla.cli.cluster.plan import DEFAULT_SHAPE, Wishes, plan_start
from ottla.cli.cluster.supervisor import supervise
from ottla.cli.companion import Companion
from ottla.cli.output import say
from ottla.console.config import DEFAULT_PORT

BROKERS = 3
_SETTINGS = (
    "console.enabled=true",
    "offsets.topic.num.partitions=6",
    "transaction.state.log.num.partitions=6",
    # A demo that is forgotten fills no disk.
    "log.segment.bytes=8388608",
    "log.retention.bytes=16777216",
)
_SPARE_PORTS = range(10_000, 32_000)  # Below those of outgoing connections, which could take one at a restart.


def run_demo(port: int | None, console_port: int | None) -> None:
    port = port or free_run(DEFAULT_SHAPE.port, BROKERS)
    if console_port is None:
        console_port = DEFAULT_PORT if _are_free(DEFAULT_PORT, 1) else 0
    servers = ",".join(f"{HOST}:{port + number}" for number in range(BROKERS))
    with tempfile.TemporaryDirectory(prefix="ottla-demo-") as path, contextlib.ExitStack() as running:
        folder = ClusterFolder(path)
        plan = plan_start(folder, Wishes(BROKERS, port, (*_SETTINGS, f"console.port={console_port}")))

        def open_shop() -> None:
            running.enter_context(Companion("shop", "ottla.cli.demo.shop", servers, Logs(folder, echoes=False).say))
            state = presence.read_state(folder)
            assert state is not None
            say(f"{BROKERS} brokers are on {servers}, and {state.console}")
            say()
            say("While the shop runs, try in another terminal:")
            say(f"  ottla consume order-status -b {HOST}:{port}")
            say(f"  ottla groups list -b {HOST}:{port}")
            say(f"  kill -9 {state.brokers[2].pid}    # Broker 2. The others take over, and it comes back.")
            say()
            say(f"Ctrl-C stops it all, and deletes {folder.path}.")

        supervise(folder, plan, echoes=False, on_ready=open_shop)
    say("The demo has stopped, and its data is deleted.")


def free_run(usual: int, count: int) -> int:
    """The first of `count` free ports in a row."""
    for first in (usual, *random.sample(_SPARE_PORTS, 100)):
        if _are_free(first, count):
            return first
    raise ClusterError(f"cannot find {count} free ports in a row on {HOST}. Pass --port.")


def _are_free(first: int, count: int) -> bool:
    try:
        for port in range(first, first + count):
            socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True
