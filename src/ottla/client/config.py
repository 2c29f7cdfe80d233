"""The options that every client has, under Kafka's names."""

from os import PathLike
from typing import Annotated, TypedDict

import msgspec
from msgspec import Meta

_INT32_MAX = 2**31 - 1

Count = Annotated[int, Meta(ge=0, le=_INT32_MAX)]
Positive = Annotated[int, Meta(ge=1, le=_INT32_MAX)]


class ClientConfig(msgspec.Struct, frozen=True, kw_only=True):
    bootstrap_servers: Annotated[str, Meta(description="Brokers to ask first, as `host:port,host:port`.")]
    client_id: Annotated[str, Meta(max_length=255, description="The client's name in a broker's log.")] = "ottla"
    socket_connection_setup_timeout_ms: Annotated[Positive, Meta(description="How long to wait to connect.")] = 10_000
    request_timeout_ms: Annotated[
        Positive, Meta(description="How long to wait for one answer, beyond any wait that the request asks for.")
    ] = 30_000
    default_api_timeout_ms: Annotated[
        Positive, Meta(description="How long one call of a method may take, with all its retries.")
    ] = 60_000
    retry_backoff_ms: Annotated[Count, Meta(description="The pause after a failure. It doubles with each.")] = 100
    retry_backoff_max_ms: Annotated[Count, Meta(description="The longest such pause.")] = 1000
    metadata_max_age_ms: Annotated[
        Count, Meta(description="How often to look for new brokers, leaders and partitions when nothing fails.")
    ] = 300_000

    def backoff_ms(self, failures: int) -> int:
        return min(self.retry_backoff_ms << min(failures - 1, 20), self.retry_backoff_max_ms)


class ClientOptions(TypedDict, total=False):
    """The same as keywords, for type checkers and editors. A test holds the two together."""

    config_file: str | PathLike[str] | None
    client_id: str
    socket_connection_setup_timeout_ms: int
    request_timeout_ms: int
    default_api_timeout_ms: int
    retry_backoff_ms: int
    retry_backoff_max_ms: int
    metadata_max_age_ms: int
