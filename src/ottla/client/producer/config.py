"""The producer's options."""

from collections.abc import Callable
from typing import Annotated, Literal

from msgspec import Meta

from ottla.client.config import ClientConfig, ClientOptions, Count, Positive
from ottla.client.errors import InvalidUse
from ottla.protocol.compression import Compression

Acks = Literal["all", -1, 0, 1]
CompressionType = Literal["none", "gzip", "snappy", "lz4", "zstd"]
PartitionerName = Literal["murmur2", "crc32", "murmur2_random", "consistent_random"]
KeylessPartitioner = Literal["sticky", "round_robin"]
# Of the topic, the key and the number of partitions. None leaves the choice to `keyless_partitioner`.
Partitioner = Callable[[str, bytes | None, int], int | None]


class ProducerConfig(ClientConfig, frozen=True, kw_only=True):
    key_serializer: Annotated[
        str, Meta(description="`bytes`, `str` or `json`. As a keyword, also a type or a function.")
    ] = "bytes"
    value_serializer: Annotated[str, Meta(description="The same for values.")] = "bytes"
    partitioner: Annotated[
        PartitionerName,
        Meta(
            description="How a key chooses a partition: `murmur2` as Java does, or `crc32` as librdkafka does. "
            "The other two are librdkafka's names for these. As a keyword, also a function."
        ),
    ] = "murmur2"
    keyless_partitioner: Annotated[
        KeylessPartitioner,
        Meta(description="Without a key, `sticky` moves to the next partition with each batch's worth of records."),
    ] = "sticky"
    acks: Annotated[
        Acks, Meta(description="Who must have a record before it counts: `all` in sync, the leader (1) or nobody (0).")
    ] = "all"
    enable_idempotence: Annotated[
        bool | None, Meta(description="Whether a retry is stored once and in order. Unset, it is on if acks is `all`.")
    ] = None
    retries: Annotated[Count, Meta(description="How often to send a batch again, within its timeout.")] = 2**31 - 1
    delivery_timeout_ms: Annotated[
        Positive, Meta(description="How long a record may take from `send` to its outcome.")
    ] = 120_000
    batch_size: Annotated[Count, Meta(description="The bytes of one batch, before compression.")] = 16_384
    linger_ms: Annotated[Count, Meta(description="How long a batch that is not full waits for more records.")] = 5
    buffer_memory: Annotated[
        Positive, Meta(description="The bytes of records that may await their outcome. Beyond that, `send` waits.")
    ] = 32 << 20
    max_block_ms: Annotated[
        Count, Meta(description="How long `send` waits for room in the buffer, or to hear of its topic.")
    ] = 60_000
    max_request_size: Annotated[Positive, Meta(description="The most bytes in a request, and so a record.")] = 1 << 20
    max_in_flight_requests_per_connection: Annotated[
        Positive, Meta(description="Requests that may await one broker's answer.")
    ] = 5
    compression_type: Annotated[CompressionType, Meta(description="The codec for batches.")] = "none"
    compression_gzip_level: Annotated[int, Meta(ge=-1, le=9, description="-1 is the codec's default.")] = -1
    compression_lz4_level: Annotated[int, Meta(ge=1, le=17, description="Higher is smaller and slower.")] = 1
    compression_zstd_level: Annotated[int, Meta(ge=-131_072, le=22, description="Higher is smaller and slower.")] = 3
    allow_auto_create_topics: Annotated[
        bool, Meta(description="Whether a broker that is set to do so creates a missing topic.")
    ] = True
    metadata_max_idle_ms: Annotated[
        Positive, Meta(description="A topic that gets no record for this long may be forgotten.")
    ] = 300_000
    transactional_id: Annotated[
        Annotated[str, Meta(min_length=1, max_length=8000)] | None,
        Meta(description="Turns on transactions. A producer shuts out any earlier one with the same id."),
    ] = None
    transaction_timeout_ms: Annotated[
        Positive, Meta(description="How long a transaction may stay open before the broker aborts it.")
    ] = 60_000

    def __post_init__(self) -> None:
        if self.enable_idempotence and self.required_acks != -1:
            raise InvalidUse(f'enable_idempotence needs acks="all", and acks is {self.acks}. Leave one of them out.')
        if self.transactional_id is not None and not self.is_idempotent:
            raise InvalidUse("transactional_id needs idempotence. Leave out acks and enable_idempotence.")

    @property
    def required_acks(self) -> int:
        return -1 if self.acks == "all" else self.acks

    @property
    def is_idempotent(self) -> bool:
        return self.required_acks == -1 and self.enable_idempotence is not False

    @property
    def compression(self) -> Compression:
        return Compression[self.compression_type.upper()]

    @property
    def compression_level(self) -> int | None:
        gzip_level = None if self.compression_gzip_level < 0 else self.compression_gzip_level
        levels = {"gzip": gzip_level, "lz4": self.compression_lz4_level, "zstd": self.compression_zstd_level}
        return levels.get(self.compression_type)


class ProducerOptions(ClientOptions, total=False):
    partitioner: PartitionerName | Partitioner
    keyless_partitioner: KeylessPartitioner
    acks: Acks
    enable_idempotence: bool | None
    retries: int
    delivery_timeout_ms: int
    batch_size: int
    linger_ms: int
    buffer_memory: int
    max_block_ms: int
    max_request_size: int
    max_in_flight_requests_per_connection: int
    compression_type: CompressionType
    compression_gzip_level: int
    compression_lz4_level: int
    compression_zstd_level: int
    allow_auto_create_topics: bool
    metadata_max_idle_ms: int
    transactional_id: str | None
    transaction_timeout_ms: int
