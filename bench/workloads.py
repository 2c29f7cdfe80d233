"""The loads by name. Each uses a new topic, 100-byte records and acks=all, and returns its figures."""

from collections.abc import Callable
from functools import partial

from bench import latency, real_clients
from bench.cluster import Cluster, Figures
from bench.commits import commit
from bench.real_clients import consume, produce
from bench.throughput import RECORDS_IN_16_KB, RECORDS_IN_512_KB, read, write, write_widely
from bench.transactions import transact
from ottla.protocol.compression import Compression

Workload = Callable[[Cluster, float], Figures]

START = "start"  # Chosen like a workload, but it needs brokers of its own.
WORKLOADS: dict[str, Workload] = {
    "write-1": partial(write, batch_records=1),
    "write-16k": partial(write, batch_records=RECORDS_IN_16_KB),
    "write-512k": partial(write, batch_records=RECORDS_IN_512_KB),
    "idempotent-1": partial(write, batch_records=1, idempotent=True),
    "idempotent-16k": partial(write, batch_records=RECORDS_IN_16_KB, idempotent=True),
    "read": read,
    "latency": latency.one_at_a_time,
    "latency-paced": latency.at_fixed_rate,
    "partitions-100": partial(write_widely, partitions=100),
    "lz4": partial(write, batch_records=RECORDS_IN_16_KB, codec=Compression.LZ4),
    "zstd": partial(write, batch_records=RECORDS_IN_16_KB, codec=Compression.ZSTD),
    "tls": partial(write, batch_records=RECORDS_IN_16_KB, tls=True),
    "fsync": partial(write, batch_records=1, settings={"flush.messages": "1"}),
    "commits": commit,
    "connections-200": partial(write, batch_records=1, connections=200, in_flight=1),
    "transactions": partial(transact, renews_epoch=True),
    "transactions-4": partial(transact, renews_epoch=True, producer_count=4),
    "transactions-older": partial(transact, renews_epoch=False),
    "java-produce": partial(produce, client=real_clients.java_producer),
    "java-consume": partial(consume, client=real_clients.java_consumer),
    "confluent-produce": partial(produce, client=real_clients.confluent_producer, untimed_records=1),
    "confluent-consume": partial(consume, client=real_clients.confluent_consumer),
}
NEED_JAVA = {"java-produce", "java-consume"}
BEYOND_KFAKE = {"latency", "latency-paced", "fsync", START}  # It is a peer for throughput, and it runs in memory.

TITLES = {
    "write-1": "Writes of one record",
    "write-16k": "Writes of 16 KB",
    "write-512k": "Writes of 512 KB",
    "idempotent-1": "Idempotent writes of one record",
    "idempotent-16k": "Idempotent writes of 16 KB",
    "read": "Reads",
    "latency": "Latency",
    "latency-paced": "Latency at a fixed rate",
    "partitions-100": "100 partitions a request",
    "lz4": "Writes with lz4",
    "zstd": "Writes with zstd",
    "tls": "Writes over TLS",
    "fsync": "An fsync before each reply",
    "commits": "Offset commits",
    "connections-200": "200 connections",
    "transactions": "Transactions",
    "transactions-4": "Transactions, of four producers",
    "transactions-older": "Transactions, in the older flow",
    "java-produce": "Kafka's ProducerPerformance",
    "java-consume": "Kafka's ConsumerPerformance",
    "confluent-produce": "confluent-kafka, producing",
    "confluent-consume": "confluent-kafka, consuming",
    "memory": "Memory under load",
    START: "Time from start to first write",
}
