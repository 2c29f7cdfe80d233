"""ApiVersions: which versions of which APIs a broker serves."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import (
    Int16,
    Int32,
    Int64,
    Message,
    since,
    tag,
)


class ApiVersionsRequest(Message):
    client_software_name: Annotated[str, since(3)] = ""
    client_software_version: Annotated[str, since(3)] = ""
    cluster_id: Annotated[str | None, since(5)] = None
    node_id: Annotated[Int32, since(5)] = -1


class VersionRange(Message):
    api_key: Int16 = 0
    min_version: Int16 = 0
    max_version: Int16 = 0


class SupportedFeature(Message):
    name: str = ""
    min_version: Int16 = 0
    max_version: Int16 = 0


class FinalizedFeature(Message):
    name: str = ""
    max_version_level: Int16 = 0
    min_version_level: Int16 = 0


class ApiVersionsResponse(Message):
    error_code: Int16 = 0
    api_keys: list[VersionRange] = []
    throttle_time_ms: Annotated[Int32, since(1)] = 0
    supported_features: Annotated[list[SupportedFeature], since(3), tag(0)] = []
    finalized_features_epoch: Annotated[Int64, since(3), tag(1)] = -1
    finalized_features: Annotated[list[FinalizedFeature], since(3), tag(2)] = []
    zk_migration_ready: Annotated[bool, since(3), tag(3)] = False
