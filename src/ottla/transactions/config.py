"""The settings that transactions follow."""

import msgspec


class TransactionConfig(msgspec.Struct, frozen=True):
    max_timeout_ms: int
    id_expiration_ms: int
    expiry_interval_ms: int
    max_ids: int = 500_000  # On one broker.
