"""Finds the broker that coordinates a group or a transactional id, and finds it again after a failure."""

from collections.abc import Callable
from typing import Literal, TypeVar

from ottla.client.cluster import Cluster, Lane
from ottla.client.connection import Address
from ottla.client.errors import ClientError, check
from ottla.protocol import apis
from ottla.protocol.api import Api, Request, Response
from ottla.protocol.messages.find_coordinator import GROUP_KEY, TRANSACTION_KEY, FindCoordinatorRequest

T = TypeVar("T")

_KEY_TYPES = {"group": GROUP_KEY, "transactional id": TRANSACTION_KEY}


class Coordinator:
    def __init__(self, cluster: Cluster, kind: Literal["group", "transactional id"], key: str) -> None:
        self._cluster = cluster
        self._request = FindCoordinatorRequest(key_type=_KEY_TYPES[kind], coordinator_keys=[key])
        self._address: Address | None = None
        self.subject = f"{kind} {key!r}"

    async def address(self) -> Address:
        if self._address is not None:
            return self._address
        broker = self._cluster.any_broker()
        for found in (await self._cluster.call(broker, apis.FIND_COORDINATOR, self._request)).coordinators:
            check(found.error_code, self.subject, found.error_message)
            self._address = Address(found.host, found.port)
            return self._address
        raise ClientError(f"{broker} named no coordinator for {self.subject}. See that broker's log.")

    async def call(
        self,
        api: Api[Request, Response],
        request: Request,
        read: Callable[[Response], T],
        lane: Lane = Lane.CONTROL,
        wait_ms: int = 0,
    ) -> T:
        """One attempt. `read` raises the response's errors. After any failure the coordinator is looked up again."""
        address = await self.address()
        try:
            return read(await self._cluster.call(address, api, request, lane, wait_ms))
        except BaseException:
            self._address = None
            raise
