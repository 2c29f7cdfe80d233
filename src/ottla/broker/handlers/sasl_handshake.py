"""SaslHandshake: begins a login, or its repetition."""

from ottla.broker.security.login import LoginFailed
from ottla.broker.services import Call, LastWord, Services
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.sasl import SaslHandshakeRequest, SaslHandshakeResponse


async def handle(broker: Services, call: Call, request: SaslHandshakeRequest) -> SaslHandshakeResponse:
    login = call.login
    assert login is not None
    if not login.may_begin:
        return SaslHandshakeResponse(ErrorCode.ILLEGAL_SASL_STATE)
    try:
        await login.begin(request.mechanism, is_bare=call.version == 0)
    except LoginFailed as failure:
        raise LastWord(SaslHandshakeResponse(failure.code, login.mechanisms)) from None
    return SaslHandshakeResponse(ErrorCode.NONE, login.mechanisms)
