"""SaslHandshake, which chooses a mechanism, and SaslAuthenticate, which carries its tokens."""

from typing import Annotated

from ottla.protocol.schema import Int16, Int64, Message, since


class SaslHandshakeRequest(Message):
    """After version 0, the tokens follow as bare frames; after version 1, in SaslAuthenticate."""

    mechanism: str = ""


class SaslHandshakeResponse(Message):
    error_code: Int16 = 0
    mechanisms: list[str] = []


class SaslAuthenticateRequest(Message):
    auth_bytes: bytes = b""


class SaslAuthenticateResponse(Message):
    error_code: Int16 = 0
    error_message: str | None = None
    auth_bytes: bytes = b""
    session_lifetime_ms: Annotated[Int64, since(1)] = 0  # 0: for as long as the connection lasts.
