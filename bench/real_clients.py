"""End-to-end runs with Kafka's two performance tools and with confluent-kafka. The client shares the machine too."""

import atexit
import base64
import functools
import hashlib
import math
import os
import re
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from bench import consuming, producing
from bench.clients import Client, Job
from bench.cluster import Cluster, Figures, Topic
from bench.frames import VALUE_BYTES
from bench.link import Link, check
from bench.throughput import fill
from ottla.protocol.apis import LIST_OFFSETS
from ottla.protocol.messages.list_offsets import LATEST, ListOffsetsRequest, PartitionQuery, TopicQuery
from tests.support import kafka
from tests.support.processes import HOST

# About what these clients manage. A run is a number of records, which is the same for every broker.
WRITES_A_SECOND, READS_A_SECOND = 600_000, 1_500_000
BATCH_BYTES = 16_384  # The Java producer's default.
_JAVA_SOURCES = Path(__file__).parents[1] / "tests/ecosystem/drivers/java"

Run = Callable[[Job], float]  # Returns the seconds that the job took, by the client's own clock.


def produce(cluster: Cluster, seconds: float, *, client: Run, untimed_records: int = 0) -> Figures:
    records = math.ceil(WRITES_A_SECOND * seconds)
    with cluster.topic() as topic:
        figures = _measure(cluster, topic, client, records)
        assert _end_offset(topic) == 1 + untimed_records + records, "the log does not have each record once"
    return figures


def consume(cluster: Cluster, seconds: float, *, client: Run) -> Figures:
    records = math.ceil(READS_A_SECOND * seconds)
    with cluster.topic() as topic:
        fill(topic, records)
        return _measure(cluster, topic, client, records)


def java_producer(job: Job) -> float:
    """With the producer's defaults, which are acks=all and idempotence."""
    printed = _run_tool("ProducerPerformance", job, "--record-size", VALUE_BYTES, "--throughput", -1)
    sent, rate = re.findall(r"(\d+) records sent, ([\d.]+) records/sec", printed)[-1]
    assert int(sent) == job.records, printed
    return job.records / float(rate)


def java_consumer(job: Job) -> float:
    """In a new group, without the time that it takes to join it."""
    printed = _run_tool("ConsumerPerformance", job, "--group", job.topic)
    heading, row = [line.split(", ") for line in printed.splitlines() if ", " in line][-2:]
    figures = dict(zip(heading, row, strict=True))
    assert int(figures["data.consumed.in.nMsg"]) >= job.records, printed
    return job.records / float(figures["fetch.nMsg.sec"])


def _confluent(clients: Sequence[Client]) -> Run:
    return next(client.run for client in clients if client.name == "confluent-kafka")


confluent_producer, confluent_consumer = _confluent(producing.CLIENTS), _confluent(consuming.CLIENTS)


def _measure(cluster: Cluster, topic: Topic, client: Run, records: int) -> Figures:
    with cluster.timed() as timing:
        elapsed_s = client(Job(f"{HOST}:{topic.leader_port}", topic.name, records, BATCH_BYTES))
    return {"records/s": records / elapsed_s, "CPU ns/record": timing.cpu_s * 1e9 / records}


def _end_offset(topic: Topic) -> int:
    request = ListOffsetsRequest(topics=[TopicQuery(topic.name, [PartitionQuery(timestamp=LATEST)])])
    with Link(topic.leader_port) as link:
        listed = link.call(LIST_OFFSETS, 5, request).topics[0].partitions[0]
    check(listed.error_code)
    return listed.offset


def _run_tool(name: str, job: Job, *options: object) -> str:
    """Returns what it printed."""
    runner = _tool_runner()
    assert runner.stdout
    usual = ("--bootstrap-server", job.bootstrap, "--topic", job.topic, "--num-records", job.records)
    print(name, *usual, *options, file=runner.stdin, flush=True)
    match runner.stdout.readline().split():
        case ["ok", exit_code, encoded]:
            printed = base64.b64decode(encoded).decode()
            assert exit_code == "0", printed
            return printed
        case other:
            raise RuntimeError(f"{name} failed: {' '.join(other) or 'Java exited'}")


@functools.cache
def _tool_runner() -> subprocess.Popen[str]:
    """One JVM for every run and broker. In a new one, the client's compiler would be what is measured."""
    jars, sources = kafka.classpath(), [_JAVA_SOURCES / f"{name}.java" for name in ("ToolRunner", "Conversation")]

    def build(folder: Path) -> None:
        subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", folder, *sources], check=True)

    digest = hashlib.sha256(jars.encode() + b"".join(source.read_bytes() for source in sources)).hexdigest()
    classes = kafka.cached_folder(f"bench-tools-{digest[:12]}", build)
    command = ["java", "-Xmx512M", "-Duser.language=en", "-cp", f"{classes}{os.pathsep}{jars}", "ToolRunner"]
    runner = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(runner.kill)
    return runner
