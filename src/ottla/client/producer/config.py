"""The producer's options."""

from typing import Literal

from ottla.client.config import ClientConfig, ClientOptions, Count, Positive
from ottla.protocol.compression import Compression

CompressionType = Literal["none", "gzip", "snappy", "lz4", "zstd"]


class ProducerConfig(ClientConfig, frozen=True, kw_only=True):
    batch_size: Count = 16_384
    linger_ms: Count = 5
    buffer_memory: Positive = 32 << 20
    max_block_ms: Count = 60_000
    max_request_size: Positive = 1 << 20
    delivery_timeout_ms: Positive = 120_000
    compression_type: CompressionType = "none"

    @property
    def compression(self) -> Compression:
        return Compression[self.compression_type.upper()]


class ProducerOptions(ClientOptions, total=False):
    batch_size: int
    linger_ms: int
    buffer_memory: int
    max_block_ms: int
    max_request_size: int
    delivery_timeout_ms: int
    compression_type: CompressionType
