"""ApiVersions."""

import re
from collections.abc import Callable
from typing import Any

from ottla.broker.services import Call, Services
from ottla.protocol.api import Api
from ottla.protocol.apis import API_VERSIONS, PRODUCE
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.api_versions import (
    ApiVersionsRequest,
    ApiVersionsResponse,
    FinalizedFeature,
    SupportedFeature,
    VersionRange,
)
from ottla.transactions.state import EPOCH_PER_TRANSACTION

FEATURES = {"group.version": 1, "transaction.version": EPOCH_PER_TRANSACTION}
_SOFTWARE_WORD = re.compile(r"[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?")


def handle(
    broker: Services, call: Call, request: ApiVersionsRequest, *, served: Callable[[], list[Api[Any, Any]]]
) -> ApiVersionsResponse:
    software = (request.client_software_name, request.client_software_version)
    if call.version >= 3 and not all(map(_SOFTWARE_WORD.fullmatch, software)):
        return ApiVersionsResponse(ErrorCode.INVALID_REQUEST)
    # A client may say whom it meant to reach, to learn that the address has changed hands (KIP-1242).
    if (request.cluster_id is None) != (request.node_id == -1):
        return ApiVersionsResponse(ErrorCode.INVALID_REQUEST)
    meant = (request.cluster_id, request.node_id)
    if request.cluster_id is not None and meant != (broker.image.cluster_id, broker.settings.broker_id):
        return ApiVersionsResponse(ErrorCode.REBOOTSTRAP_REQUIRED)
    return ApiVersionsResponse(
        api_keys=[_range_of(api) for api in sorted(served(), key=lambda api: api.key)],
        supported_features=[SupportedFeature(name, level, level) for name, level in FEATURES.items()],
        finalized_features_epoch=1,
        finalized_features=[FinalizedFeature(name, level, level) for name, level in FEATURES.items()],
    )


def refuse_version(broker: Services, call: Call, request: object) -> ApiVersionsResponse:
    return ApiVersionsResponse(ErrorCode.UNSUPPORTED_VERSION, [_range_of(API_VERSIONS)])


def _range_of(api: Api[Any, Any]) -> VersionRange:
    # Unless Produce is advertised from version 0, older librdkafka silently sends its batches uncompressed.
    return VersionRange(api.key, 0 if api is PRODUCE else api.min_version, api.max_version)
