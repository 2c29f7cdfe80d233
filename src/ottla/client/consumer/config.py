"""The consumer's options."""

from typing import Literal

from ottla.client.config import ClientConfig, ClientOptions, Count

OffsetReset = Literal["earliest", "latest", "none"]


class ConsumerConfig(ClientConfig, frozen=True, kw_only=True):
    group_id: str | None = None
    auto_offset_reset: OffsetReset = "latest"
    fetch_min_bytes: Count = 1
    fetch_max_bytes: Count = 50 << 20
    fetch_max_wait_ms: Count = 500
    max_partition_fetch_bytes: Count = 1 << 20


class ConsumerOptions(ClientOptions, total=False):
    group_id: str | None
    auto_offset_reset: OffsetReset
    fetch_min_bytes: int
    fetch_max_bytes: int
    fetch_max_wait_ms: int
    max_partition_fetch_bytes: int
