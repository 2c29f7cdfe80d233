"""Prints what this process holds before, during and after a cluster's stormy life. Nothing else runs in it."""

import gc
import json
import os
import tempfile

import psutil

from ottla.protocol import apis
from ottla.testing import Cluster
from tests.support.waiting import wait_until
from tests.support.wire import batch_of, produce_request
from tests.testing.rig import connect, write

PROCESS = psutil.Process()


def report():
    holdings = {
        "threads": [thread.id for thread in PROCESS.threads()],
        "descriptors": sorted(os.listdir("/dev/fd")),
        "ports": [connection.laddr.port for connection in PROCESS.net_connections()],
        "files": os.listdir(tempfile.gettempdir()),
    }
    print(json.dumps(holdings))


def report_at_rest():
    wait_until(lambda: PROCESS.num_threads() == 1, "the system to reap the threads", 20)
    report()


def main():
    Cluster().start().close()  # libuv makes one pipe for the process, on first use.
    gc.collect()
    gc.disable()
    report_at_rest()
    with Cluster(3) as cluster:
        cluster.create_topic("t", replicas=[1, 2, 3])
        write(cluster, b"a")
        cluster.coordinator("g")
        cluster.kill(2)
        cluster.restart(2)
        cluster.advance_clock(days=8)
        cluster.kill(3)
        cluster.delay_next("Produce", ms=60_000)
        cluster.cut(1, 2, silent=True)
        wires = [connect(cluster, 1), connect(cluster, 1)]
        for wire in wires:
            wire.send(apis.PRODUCE, produce_request("t", batch_of(b"stuck")), 12)
        cluster.records("t", at_least=1)
        report()
    for wire in wires:
        assert wire.is_closed_by_broker()
        wire.close()
    report_at_rest()
    gc.collect()  # Whatever was left unclosed now warns.


if __name__ == "__main__":
    main()
