"""A channel that logs in by SASL, and does so again before its session runs out (KIP-368)."""

import asyncio
import math
import os

from ottla.host import Host
from ottla.net.channel import Awaited, Channel, LoginRefused, WrongProtocol
from ottla.net.sasl.scram import PLAIN, SCRAM_BY_NAME, BadToken, Scram, ScramClient
from ottla.protocol.api import Api, Request, Response
from ottla.protocol.apis import SASL_AUTHENTICATE, SASL_HANDSHAKE
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.sasl import SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest

# The first version that tells how long the session lasts. Every broker since Kafka 2.2 has it.
_AUTHENTICATE_VERSION = 1
# A request may wait behind another before the broker reads it, and must not find the session over by then.
_SHARE_OF_SESSION = 0.6


class Credentials:
    """One user's, for all of a client's connections, so that the password is hashed once."""

    def __init__(self, mechanism: str, username: str, password: str) -> None:
        self.mechanism, self.username, self._password = mechanism, username, password
        self._hashed_with: tuple[bytes, int] | None = None
        self._salted_password = b""

    def plain_token(self) -> bytes:
        return f"\0{self.username}\0{self._password}".encode()

    async def salted_password(self, host: Host, scram: Scram, salt: bytes, iterations: int) -> bytes:
        if self._hashed_with != (salt, iterations):
            self._salted_password = await host.workers.run(scram.salted_password, self._password, salt, iterations)
            self._hashed_with = (salt, iterations)
        return self._salted_password


class SaslChannel(Channel):
    """Requests that are made while it logs in again are held back, and then sent in their order."""

    def __init__(self, host: Host, address: str, client_id: str, credentials: Credentials, timeout_ms: float) -> None:
        super().__init__(host, address, client_id)
        self._host, self._credentials, self._timeout_ms = host, credentials, timeout_ms
        self._renew_at_ms = math.inf
        self._renewal: asyncio.Task[None] | None = None
        self._held: list[tuple[bytes, Awaited | None]] = []

    @property
    def in_flight(self) -> int:
        return super().in_flight + len(self._held)

    async def log_in(self) -> None:
        """Raises ChannelClosed, or its kind Rejected. The caller closes the channel then."""
        credentials = self._credentials
        offer = await self._ask(SASL_HANDSHAKE, SaslHandshakeRequest(credentials.mechanism), 1)
        if offer.error_code == ErrorCode.UNSUPPORTED_SASL_MECHANISM:
            raise WrongProtocol(
                f"{self.address} does not offer {credentials.mechanism}. "
                f"Set sasl.mechanism to one that it does: {', '.join(offer.mechanisms)}."
            )
        if offer.error_code:
            raise WrongProtocol(f"{self.address} does not use SASL. Set security.protocol to PLAINTEXT or SSL.")
        began_ms = self._clock.monotonic_ms()
        if credentials.mechanism == PLAIN:
            last = await self._trade(credentials.plain_token())
        else:
            last = await self._prove(SCRAM_BY_NAME[credentials.mechanism])
        self._renew_at_ms = began_ms + (last.session_lifetime_ms or math.inf) * _SHARE_OF_SESSION

    async def _prove(self, scram: Scram) -> SaslAuthenticateResponse:
        client = ScramClient(scram, self._credentials.username, os.urandom(18).hex())
        try:
            salt, iterations = client.read_challenge((await self._trade(client.first())).auth_bytes)
            salted_password = await self._credentials.salted_password(self._host, scram, salt, iterations)
            last = await self._trade(client.final(salted_password))
            client.check_server(last.auth_bytes)
        except BadToken as error:
            raise LoginRefused(f"{self.address} cannot be trusted: {error}. Check that it is your broker.") from None
        return last

    async def _trade(self, token: bytes) -> SaslAuthenticateResponse:
        response = await self._ask(SASL_AUTHENTICATE, SaslAuthenticateRequest(token), _AUTHENTICATE_VERSION)
        if response.error_code:
            credentials, cause = self._credentials, response.error_message or f"error {response.error_code}"
            raise LoginRefused(
                f"{self.address} refused the user {credentials.username!r} ({cause.rstrip('.')}). "
                f"Check the name and the password, and that the user has one for {credentials.mechanism}."
            )
        return response

    def _ask(self, api: Api[Request, Response], request: Request, version: int) -> asyncio.Future[Response]:
        """It is answered only after those in flight, which may be long polls."""
        now_ms = self._clock.monotonic_ms()
        behind_ms = max((one.deadline_ms - now_ms for one in self._in_flight), default=0)
        return self.call(api, request, version, behind_ms + self._timeout_ms)

    def _transmit(self, frame: bytes, awaited: Awaited | None) -> None:
        if self._renewal is None and self._clock.monotonic_ms() >= self._renew_at_ms:
            self._renewal = asyncio.get_running_loop().create_task(self._renew())
        if self._renewal is None or (awaited is not None and awaited.api in (SASL_HANDSHAKE, SASL_AUTHENTICATE)):
            super()._transmit(frame, awaited)
        else:
            self._held.append((frame, awaited))

    async def _renew(self) -> None:
        """After a failure the owner connects again, and that login tells it why."""
        try:
            await self.log_in()
        except Exception as error:
            self.close(f"logging in again failed: {error}")
            return
        held, self._held, self._renewal = self._held, [], None
        for frame, awaited in held:
            super()._transmit(frame, awaited)

    def close(self, reason: str = "it is no longer needed") -> None:
        self._in_flight.extend(awaited for _, awaited in self._held if awaited is not None)
        self._held.clear()
        if self._renewal is not None:
            self._renewal.cancel()
        super().close(reason)
