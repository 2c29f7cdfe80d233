"""ListConfigResources: the things that have settings. Version 0 knows only subscriptions to client metrics."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.messages.describe_configs import CLIENT_METRICS
from ottla.protocol.schema import Int8, Int16, Int32, Message, since


class ListConfigResourcesRequest(Message):
    resource_types: Annotated[list[Int8], since(1)] = []


class ListedResource(Message):
    resource_name: str = ""
    resource_type: Annotated[Int8, since(1)] = CLIENT_METRICS


class ListConfigResourcesResponse(Message):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    config_resources: list[ListedResource] = []
