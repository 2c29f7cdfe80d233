"""Opens a channel by one of Kafka's four security protocols, and works out why a broker would not have it."""

import contextlib
import ssl
from typing import NamedTuple

import ottla
from ottla.host import Host
from ottla.net.channel import Channel, ChannelClosed, Rejected, Untrusted, WrongProtocol
from ottla.net.sasl.channel import Credentials, SaslChannel
from ottla.net.tls.contexts import Contexts
from ottla.net.tls.layer import SCRATCH_BYTES, TlsLayer
from ottla.protocol.apis import API_VERSIONS, SASL_HANDSHAKE
from ottla.protocol.errors import ErrorCode
from ottla.protocol.ids import format_address
from ottla.protocol.messages.api_versions import ApiVersionsRequest, ApiVersionsResponse
from ottla.protocol.messages.sasl import SaslHandshakeRequest

_API_VERSIONS_VERSION = 3  # Every broker since Kafka 2.4 answers it.
_NAME_MISMATCHES = (62, 64)  # OpenSSL's codes for a host name and for an address.
_NO_TLS = "does not use TLS. Set security.protocol to PLAINTEXT or SASL_PLAINTEXT, or dial its TLS port."


class Security(NamedTuple):
    tls: Contexts | None = None
    sasl: Credentials | None = None


PLAINTEXT = Security()


class Dialer(NamedTuple):
    """The way to one broker."""

    host: Host
    name: str
    port: int
    client_id: str
    timeout_ms: float  # For each step.
    security: Security

    @property
    def address(self) -> str:
        return format_address(self.name, self.port)

    async def open(self) -> tuple[Channel, ApiVersionsResponse]:
        """Raises Rejected where trying again is of no use, and otherwise ChannelClosed."""
        channel = await self._connect()
        try:
            versions = await self._greet(channel)
            if isinstance(channel, SaslChannel):
                await channel.log_in()
        except BaseException as error:
            channel.close()
            if isinstance(error, ChannelClosed) and not channel.answered and (cause := await self._diagnose(channel)):
                raise cause from None
            raise
        return channel, versions

    async def explain_silence(self, channel: Channel) -> Rejected | None:
        """A broker that wants SASL tells its versions to anyone, and hangs up on the next request without a word."""
        if self.security.sasl is not None or channel.answered != 1 or not channel.was_lost:
            return None
        with contextlib.suppress(ChannelClosed), contextlib.closing(await self._connect()) as probe:
            offer = await probe.call(SASL_HANDSHAKE, SaslHandshakeRequest(""), 1, self.timeout_ms)
            if offer.error_code == ErrorCode.UNSUPPORTED_SASL_MECHANISM:
                return WrongProtocol(
                    f"{self.address} wants a login. Set security.protocol to "
                    f"{'SASL_SSL' if self.security.tls else 'SASL_PLAINTEXT'}, sasl.mechanism to "
                    f"{' or '.join(offer.mechanisms)}, and sasl.username and sasl.password."
                )
        return None

    async def _connect(self) -> Channel:
        host, (tls, sasl) = self.host, self.security
        if sasl is None:
            channel = Channel(host, self.address, self.client_id)
        else:
            channel = SaslChannel(host, self.address, self.client_id, sasl, self.timeout_ms)

        def encrypted() -> TlsLayer:
            assert tls is not None
            return TlsLayer(channel, tls.current(), memoryview(bytearray(SCRATCH_BYTES)), self.name.rstrip("."))

        await channel.connect(self.name, self.port, self.timeout_ms, encrypted if tls else None)
        return channel

    async def _greet(self, channel: Channel) -> ApiVersionsResponse:
        request = ApiVersionsRequest("ottla", ottla.__version__)
        return await channel.call(API_VERSIONS, request, _API_VERSIONS_VERSION, self.timeout_ms)

    async def _diagnose(self, channel: Channel) -> Rejected | None:
        if self.security.tls is None:
            advice = "Set security.protocol to SSL or SASL_SSL."
            return WrongProtocol(f"{self.address} uses TLS. {advice}") if channel.was_sent_tls_alert else None
        if isinstance(channel.failure, ssl.SSLError):
            return self._explain(channel.failure)
        if channel.was_lost:  # So does a broker that is stopping. Only an answer in the clear settles it.
            plain = self._replace(security=PLAINTEXT)
            with contextlib.suppress(ChannelClosed), contextlib.closing(await plain._connect()) as probe:
                await plain._greet(probe)
                return WrongProtocol(f"{self.address} {_NO_TLS}")
        return None

    def _explain(self, error: ssl.SSLError) -> Rejected | None:
        if isinstance(error, ssl.SSLCertVerificationError):
            if error.verify_code in _NAME_MISMATCHES:
                advice = "Dial a name that it is for, or give the broker one that has this name"
            elif "expired" in error.verify_message or "not yet" in error.verify_message:
                advice = "Renew it, or correct this machine's clock"
            else:
                advice = "Set ssl.truststore.location to the certificate of the authority that signed it"
            cause = error.verify_message.rstrip(".")
            return Untrusted(f"the certificate of {self.address} is not trusted: {cause}. {advice}.")
        reason = (error.reason or "").lower().replace("_", " ")
        if reason == "wrong version number":
            return WrongProtocol(f"{self.address} {_NO_TLS}")
        if "protocol" in reason:
            return WrongProtocol(f"{self.address} shares no version of TLS with us. Check ssl.enabled.protocols.")
        if "alert" in reason and "internal" not in reason:
            return Untrusted(
                f"{self.address} refused the TLS handshake ({reason}). If it wants a client certificate, set "
                "ssl.keystore.location to one that it trusts."
            )
        return None
