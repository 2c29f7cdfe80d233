"""A connection to one broker, which speaks the highest version of each API that both sides know."""

import asyncio
import re
from collections.abc import Mapping
from typing import NamedTuple, Self

from ottla.client.config import ClientConfig
from ottla.client.errors import (
    AuthenticationFailed,
    Disconnected,
    InvalidUse,
    ProtocolMismatch,
    Unreachable,
    UnsupportedBroker,
    UntrustedCertificate,
    check,
)
from ottla.host import Host
from ottla.net.channel import Channel, ChannelClosed, Rejected, Untrusted, WrongProtocol
from ottla.net.dialing import Dialer
from ottla.protocol import apis
from ottla.protocol.api import Api, Request, Response
from ottla.protocol.ids import format_address
from ottla.protocol.messages.api_versions import ApiVersionsResponse

_REJECTIONS: dict[type[Rejected], type[AuthenticationFailed]] = {
    Untrusted: UntrustedCertificate,
    WrongProtocol: ProtocolMismatch,
}
# Where the requests that this client builds fit only some of the versions that the codec knows.
_SPOKEN = {
    apis.METADATA.key: range(7, apis.METADATA.max_version + 1),
    apis.FETCH.key: range(9, apis.FETCH.max_version + 1),
    apis.FIND_COORDINATOR.key: range(4, apis.FIND_COORDINATOR.max_version + 1),
    apis.OFFSET_COMMIT.key: range(6, 10),
    apis.OFFSET_FETCH.key: range(8, 10),
}
# As in a broker's `listeners`, a name may come first. It says nothing of how to connect.
_ADDRESS = re.compile(r"(?:[\w.+-]+://)?(?P<host>[^\s/@]+):(?P<port>[0-9]{1,5})")
_WEB_ADDRESS = re.compile(r"(?:http|ws)s?://", re.IGNORECASE)


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return format_address(self.host, self.port)


def parse_addresses(text: str) -> list[Address]:
    addresses = []
    for entry in map(str.strip, text.split(",")):
        if _WEB_ADDRESS.match(entry):
            raise InvalidUse(
                f"bootstrap_servers has {entry!r}, which is a web address, and brokers do not speak HTTP. "
                "Write a broker's host:port, like localhost:9092."
            )
        found = _ADDRESS.fullmatch(entry)
        if not (found and (host := found["host"].strip("[]")) and 0 < int(found["port"]) < 65536):
            raise InvalidUse(f"bootstrap_servers has {entry!r}. Write each as host:port, like localhost:9092.")
        addresses.append(Address(host, int(found["port"])))
    return addresses


class Connection:
    def __init__(self, dialer: Dialer, channel: Channel, config: ClientConfig, served: ApiVersionsResponse) -> None:
        self._dialer = dialer
        self.channel = channel
        self._timeout_ms = config.request_timeout_ms
        self._served = {entry.api_key: entry for entry in served.api_keys}
        self.features = {feature.name: feature.max_version_level for feature in served.finalized_features}
        self.max_versions: Mapping[int, int] = {}

    @classmethod
    async def open(cls, host: Host, address: Address, config: ClientConfig) -> Self:
        timeout_ms = config.socket_connection_setup_timeout_ms
        dialer = Dialer(host, address.host, address.port, config.client_id, timeout_ms, config.security)
        try:
            channel, served = await dialer.open()
        except Rejected as error:
            raise _REJECTIONS.get(type(error), AuthenticationFailed)(str(error)) from None
        except ChannelClosed as error:
            raise Unreachable(str(error)) from error
        if served.error_code:
            channel.close()
        check(served.error_code, f"asking {address} for its versions")
        return cls(dialer, channel, config, served)

    def version(self, api: Api[Request, Response]) -> int:
        spoken, served = _SPOKEN.get(api.key, api.versions), self._served.get(api.key)
        if api.key in self.max_versions:
            spoken = range(spoken[0], self.max_versions[api.key] + 1)
        if served is None or (version := min(spoken[-1], served.max_version)) < max(spoken[0], served.min_version):
            raise UnsupportedBroker(
                f"{self.channel.address} serves none of versions {spoken[0]} to {spoken[-1]} of {api.name}. "
                "Upgrade the broker."
            )
        return version

    def start(self, api: Api[Request, Response], request: Request, wait_ms: int = 0) -> asyncio.Future[Response]:
        """Sends at once. The future fails with ChannelClosed. `wait_ms` is how long the broker was asked to wait."""
        try:
            return self.channel.call(api, request, self.version(api), self._timeout_ms + wait_ms)
        except ChannelClosed as error:
            raise Unreachable(str(error)) from error

    async def call(self, api: Api[Request, Response], request: Request, wait_ms: int = 0) -> Response:
        try:
            return await self.start(api, request, wait_ms)
        except ChannelClosed as error:
            if rejected := await self._dialer.explain_silence(self.channel):
                raise ProtocolMismatch(str(rejected)) from None
            raise Disconnected(f"{error}. Check that the broker is running.") from error
