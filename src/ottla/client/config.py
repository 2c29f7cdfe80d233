"""The clients' options, under Kafka's names."""

from typing import Literal

import msgspec

from ottla.protocol.compression import Compression


class ClientConfig(msgspec.Struct, frozen=True, kw_only=True):
    bootstrap_servers: str  # As `host:port,host:port`.
    client_id: str = "ottla"
    socket_connection_setup_timeout_ms: int = 10_000
    request_timeout_ms: int = 30_000  # For one request, beyond any wait that it asks of the broker.
    default_api_timeout_ms: int = 60_000  # For one call of a method, with all its retries.
    retry_backoff_ms: int = 100
    retry_backoff_max_ms: int = 1000
    metadata_max_age_ms: int = 300_000

    def backoff_ms(self, failures: int) -> int:
        return min(self.retry_backoff_ms << min(failures - 1, 20), self.retry_backoff_max_ms)


class ProducerConfig(ClientConfig, frozen=True, kw_only=True):
    batch_size: int = 16_384
    linger_ms: int = 5
    buffer_memory: int = 32 << 20
    max_block_ms: int = 60_000
    max_request_size: int = 1 << 20
    delivery_timeout_ms: int = 120_000
    compression_type: Compression = Compression.NONE


class ConsumerConfig(ClientConfig, frozen=True, kw_only=True):
    group_id: str | None = None
    auto_offset_reset: Literal["earliest", "latest", "none"] = "latest"
    fetch_min_bytes: int = 1
    fetch_max_bytes: int = 50 << 20
    fetch_max_wait_ms: int = 500
    max_partition_fetch_bytes: int = 1 << 20
