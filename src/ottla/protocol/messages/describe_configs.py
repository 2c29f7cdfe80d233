"""DescribeConfigs: the settings of topics, brokers and groups."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import (
    Int8,
    Int16,
    Int32,
    Message,
    since,
)

# Values of `resource_type`.
TOPIC = 2
BROKER = 4
BROKER_LOGGER = 8
CLIENT_METRICS = 16
GROUP = 32


class ConfigResource(Message):
    resource_type: Int8 = 0
    resource_name: str = ""
    configuration_keys: list[str] | None = None


class DescribeConfigsRequest(Message):
    resources: list[ConfigResource] = []
    include_synonyms: bool = False
    include_documentation: Annotated[bool, since(3)] = False


class ConfigSynonym(Message):
    name: str = ""
    value: str | None = ""
    source: Int8 = 0


class DescribedConfig(Message):
    name: str = ""
    value: str | None = ""
    read_only: bool = False
    config_source: Int8 = -1
    is_sensitive: bool = False
    synonyms: list[ConfigSynonym] = []
    config_type: Annotated[Int8, since(3)] = 0
    documentation: Annotated[str | None, since(3)] = None


class DescribedResource(Message):
    error_code: Int16 = 0
    error_message: str | None = ""
    resource_type: Int8 = 0
    resource_name: str = ""
    configs: list[DescribedConfig] = []


class DescribeConfigsResponse(Message):
    throttle_time_ms: Int32 = 0
    results: list[DescribedResource] = []
