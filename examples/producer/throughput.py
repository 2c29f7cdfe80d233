"""Threads share one producer, with large compressed batches. When the buffer is full, `send` waits."""

import sys
from concurrent.futures import ThreadPoolExecutor

import ottla


def send_readings(sensor: int) -> None:
    for number in range(10_000):
        producer.send("readings", b"reading %d" % number, key=b"sensor %d" % sensor)


with (
    ottla.Producer(
        sys.argv[1], batch_size=256 << 10, linger_ms=20, compression_type="zstd", buffer_memory=4 << 20
    ) as producer,
    ThreadPoolExecutor() as threads,
):
    list(threads.map(send_readings, range(4)))
print("40,000 records are stored")
