"""SaslAuthenticate, and the bare frames that carry the same tokens after a handshake of version 0."""

from ottla.broker.security.login import Login, LoginFailed
from ottla.broker.services import Call, HangUp, LastWord, Services
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.sasl import SaslAuthenticateRequest, SaslAuthenticateResponse


async def handle(broker: Services, call: Call, request: SaslAuthenticateRequest) -> SaslAuthenticateResponse:
    login = call.login
    assert login is not None
    if not login.is_trading:
        return SaslAuthenticateResponse(ErrorCode.ILLEGAL_SASL_STATE, "No SASL handshake is under way.")
    try:
        answer = await login.trade(request.auth_bytes)
    except LoginFailed as failure:
        raise LastWord(SaslAuthenticateResponse(failure.code, str(failure))) from None
    return SaslAuthenticateResponse(ErrorCode.NONE, None, answer, 0 if login.is_trading else login.session_ms)


async def handle_bare(login: Login, token: bytes) -> bytes:
    """The whole frame of the answer. There is none for a failure."""
    try:
        answer = await login.trade(token)
    except LoginFailed:
        raise HangUp from None
    return len(answer).to_bytes(4) + answer
