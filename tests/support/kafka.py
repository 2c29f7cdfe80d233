"""Fetches Apache Kafka with Maven and runs it, as the reference for tests and the rival in benchmarks."""

import fcntl
import functools
import os
import re
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from tests.support.processes import HOST, ServerProcess, free_ports

VERSION = "4.4.0"
LOGGING = ("org.apache.logging.log4j", "log4j-slf4j-impl", "2.25.5")
ARTIFACTS = [("org.apache.kafka", "kafka_2.13", VERSION), ("org.apache.kafka", "kafka-tools", VERSION), LOGGING]
STREAMS_ARTIFACTS = [("org.apache.kafka", "kafka-streams", VERSION), LOGGING]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ottla-dev"
CLUSTER_ID = "b3R0bGEtcmVmZXJlbmNlIQ"

# What kafka-server-start.sh gives a broker.
SERVER_FLAGS = [
    *("-Xmx1G", "-Xms1G", "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"),
    *("-XX:InitiatingHeapOccupancyPercent=35", "-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15"),
]
# A short run spends most of its time starting.
TOOL_FLAGS = ["-Xmx512M", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


@functools.cache
def missing_tool() -> str | None:
    """Why Kafka cannot run on this machine, or None if it can."""
    for program in ("java", "javac", "mvn"):
        if not shutil.which(program):
            return f"{program} is not installed"
    reply = subprocess.run(["java", "-version"], capture_output=True, text=True)
    version = re.search(r'version "(\d+)', reply.stderr)
    return None if version and int(version[1]) >= 17 else "Java 17 or later is not installed"


def cached_folder(name: str, fill: Callable[[Path], None]) -> Path:
    """A folder in the user's cache. One process fills it while the others wait, and it appears whole or not at all."""
    folder = CACHE / name
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with (CACHE / f"{name}.lock").open("w") as lock, tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                unfinished = Path(scratch, name)
                unfinished.mkdir()
                fill(unfinished)
                unfinished.rename(folder)
    return folder


def classpath() -> str:
    """Kafka's broker, tools and client. The first call on a machine downloads them."""
    return str(cached_folder(f"kafka-{VERSION}", lambda folder: download(ARTIFACTS, folder)) / "*")


def streams_classpath() -> str:
    """Kafka Streams, apart from the rest because its RocksDB is large."""
    return str(cached_folder(f"kafka-streams-{VERSION}", lambda folder: download(STREAMS_ARTIFACTS, folder)) / "*")


def download(artifacts: list[tuple[str, str, str]], folder: Path) -> None:
    """Fills the folder with these jars, each a group, a name and a version, and with those that they need."""
    dependencies = "".join(
        f"<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version></dependency>"
        for group, name, version in artifacts
    )
    pom = folder / "pom.xml"
    pom.write_text(
        "<project><modelVersion>4.0.0</modelVersion><groupId>ottla</groupId><artifactId>kafka-jars</artifactId>"
        f"<version>0</version><dependencies>{dependencies}</dependencies></project>"
    )
    goal = ["dependency:copy-dependencies", f"-DoutputDirectory={folder}"]
    subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", str(pom), *goal], check=True)


class KafkaProcess(ServerProcess):
    """An Apache Kafka node that is both broker and controller. It stands alone unless `settings` name other voters."""

    def __init__(self, folder: Path, settings: Mapping[str, object] | None = None, port: int = 0) -> None:
        super().__init__(folder, settings, port)
        (self.controller_port,) = free_ports(1)

    def prepare(self) -> list[str]:
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{HOST}:{self.controller_port}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{HOST}:{self.controller_port}",
            "log.dirs": self.data_dir,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
            "group.initial.rebalance.delay.ms": 0,
            **self.settings,
        }
        properties = self.folder / "server.properties"
        properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        if not (self.data_dir / "meta.properties").exists():
            tool = ["java", *TOOL_FLAGS, "-cp", classpath(), "kafka.tools.StorageTool"]
            arguments = ["format", "--cluster-id", CLUSTER_ID, "--config", str(properties)]
            subprocess.run([*tool, *arguments], check=True, stdout=subprocess.DEVNULL)
        return ["java", *SERVER_FLAGS, "-cp", classpath(), "kafka.Kafka", str(properties)]

    def ready_port(self) -> int | None:
        with socket.socket() as probe:
            return self.port if probe.connect_ex((HOST, self.port)) == 0 else None


if __name__ == "__main__":
    print(classpath())
