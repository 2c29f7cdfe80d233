"""The loads by name. Each uses a new topic, 100-byte records and acks=all, and returns its figures."""

from collections.abc import Callable
from functools import partial

from bench import latency
from bench.cluster import Cluster, Figures
from bench.commits import commit
from bench.throughput import RECORDS_IN_16_KB, RECORDS_IN_512_KB, read, write, write_widely
from bench.transactions import transact
from ottla.protocol.compression import Compression

Workload = Callable[[Cluster, float], Figures]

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
}
