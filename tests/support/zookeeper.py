"""Fetches Apache ZooKeeper with Maven and runs it on the loopback address, alone or as an ensemble of three."""

import json
import re
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from kazoo.client import KazooClient

from tests.support import kafka
from tests.support.java import require_java
from tests.support.processes import HOST, ServerProcess, free_ports
from tests.support.waiting import wait_until

VERSION = "3.9.3"
USUAL_TICK = {"tickTime": 2000}  # As in the sample configuration. Sessions end on a tick, so most tests use less.
ARTIFACTS = [
    ("org.apache.zookeeper", "zookeeper", VERSION),
    # The server needs these two, which its POM leaves to whoever packages it.
    ("io.dropwizard.metrics", "metrics-core", "4.1.12.1"),
    ("org.xerial.snappy", "snappy-java", "1.1.10.5"),
    ("org.slf4j", "slf4j-simple", "1.7.30"),
]


def classpath() -> str:
    """The first call on a machine downloads the jars."""
    return str(kafka.cached_folder(f"zk-server-{VERSION}", lambda folder: kafka.download(ARTIFACTS, folder)) / "*")


class ZooKeeperProcess(ServerProcess):
    """One server. It keeps its data and its port from one start to the next. Without Java the test is skipped."""

    def __init__(self, folder: Path, settings: Mapping[str, object] | None = None, port: int = 0) -> None:
        require_java()
        super().__init__(folder, settings, port)
        self.data_dir.mkdir(exist_ok=True)

    @property
    def connect(self) -> str:
        """For `zookeeper.connect`, with or without a path after it."""
        return self.address

    def prepare(self) -> list[str]:
        settings = {
            "dataDir": self.data_dir,
            "clientPortAddress": HOST,
            "clientPort": self.port,
            "tickTime": 100,
            "minSessionTimeout": 200,
            "maxSessionTimeout": 60_000,
            "initLimit": 100,
            "syncLimit": 50,
            "maxClientCnxns": 0,
            "preAllocSize": 1024,  # In KiB.
            "admin.enableServer": "false",
            "4lw.commands.whitelist": "srvr",
            **self.settings,
        }
        configuration = self.folder / "zoo.cfg"
        configuration.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        flags = [
            *kafka.TOOL_FLAGS,
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-Dzookeeper.jmx.log4j.disable=true",
        ]
        main_class = "org.apache.zookeeper.server.quorum.QuorumPeerMain"
        return ["java", *flags, "-cp", classpath(), main_class, str(configuration)]

    @property
    def mode(self) -> str | None:
        """The word `standalone`, `leader` or `follower`; None while it serves nobody."""
        if not self.running:
            return None
        try:
            with socket.create_connection((HOST, self.port), timeout=1) as connection:
                connection.sendall(b"srvr")
                with connection.makefile() as reply:
                    found = re.search(r"Mode: (\w+)", reply.read())
        except OSError:
            return None
        return found[1] if found else None

    def ready_port(self) -> int | None:
        return self.port if self.mode else None


class ZooKeeperEnsemble:
    """Three servers, which can be stopped and started together or one at a time."""

    def __init__(self, folder: Path) -> None:
        ports = free_ports(9)
        peers = {f"server.{n + 1}": f"{HOST}:{ports[3 + n]}:{ports[6 + n]}" for n in range(3)}
        self.servers = [ZooKeeperProcess(folder / f"server{n + 1}", peers, ports[n]) for n in range(3)]
        for number, server in enumerate(self.servers, 1):
            (server.data_dir / "myid").write_text(f"{number}\n")

    @property
    def connect(self) -> str:
        return ",".join(server.connect for server in self.servers)

    @property
    def leader(self) -> ZooKeeperProcess:
        """Waits until there is one."""
        return wait_until(lambda: next((s for s in self.servers if s.mode == "leader"), None), "ZooKeeper's election")

    def start(self) -> None:
        """Starts those that are not running. None is ready before a majority is."""
        try:
            for server in self.servers:
                if not server.running:
                    server.launch()
            for server in self.servers:
                server.wait_until_ready()
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        for server in self.servers:
            if server.running:
                server.stop()

    def kill(self) -> None:
        for server in self.servers:
            server.kill()

    def restart(self) -> None:
        self.stop()
        self.start()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()


class Browser:
    """Reads and changes the nodes under a `zookeeper.connect`, as a person with ZooKeeper's shell would."""

    def __init__(self, connect: str) -> None:
        self.connect = connect
        servers, _, chroot = connect.partition("/")
        self._chroot = f"/{chroot}"
        self._client = KazooClient(servers, timeout=60)

    def __enter__(self) -> Self:
        self._client.start(60)
        return self

    def __exit__(self, *exception: object) -> None:
        self._client.stop()
        self._client.close()

    def children(self, path: str) -> list[str]:
        return sorted(self._client.get_children(self._chroot + path))

    def json(self, path: str) -> object:
        return json.loads(self._client.get(self._chroot + path)[0])

    def owner(self, path: str) -> int:
        """The session of an ephemeral node, or 0."""
        return int(self._client.get(self._chroot + path)[1].ephemeralOwner)

    def tree(self, path: str = "") -> dict[str, bytes]:
        """The data of a node and of all below it, by path."""
        found = {path: self._client.get(self._chroot + path)[0]}
        for name in self.children(path):
            found |= self.tree(f"{path}/{name}")
        return found

    def write(self, path: str, data: bytes) -> None:
        self._client.ensure_path(self._chroot + path)
        self._client.set(self._chroot + path, data)

    def delete(self, path: str) -> None:
        self._client.delete(self._chroot + path, recursive=True)
