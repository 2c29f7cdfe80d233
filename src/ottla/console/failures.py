"""What the console tells a browser or a program when something goes wrong."""

import msgspec

from ottla.client.errors import (
    AuthenticationFailed,
    BrokerError,
    Disconnected,
    OutcomeUnknown,
    TimedOut,
    Unreachable,
    has_code,
)
from ottla.errors import OttlaError
from ottla.protocol.errors import ErrorCode

_DENIALS = frozenset(code for code in ErrorCode if code.name.endswith("_AUTHORIZATION_FAILED"))
_MISSING = (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, ErrorCode.UNKNOWN_TOPIC_ID, ErrorCode.GROUP_ID_NOT_FOUND)
# By code: the HTTP status, and the heading of the page.
KINDS = {
    "invalid": (400, "That cannot be done"),
    "unauthenticated": (401, "Sign in first"),
    "denied": (403, "The cluster denied this"),
    "read-only": (403, "This console is read-only"),
    "cross-site": (403, "That request came from elsewhere"),
    "not-found": (404, "Not found"),
    "wrong-method": (405, "That is not how this address is used"),
    "too-large": (413, "That is too large"),
    "unknown-host": (421, "Unknown host name"),
    "busy": (429, "Too many requests"),
    "internal": (500, "The console has a fault"),
    "outcome-unknown": (502, "The cluster did not say how that went"),
    "unavailable": (503, "The cluster does not answer"),
}


class Refusal(OttlaError):
    """The console's own. `code` is one of `KINDS`."""

    def __init__(self, message: str, code: str = "invalid") -> None:
        super().__init__(message)
        self.code = code


class Failure(msgspec.Struct, frozen=True):
    code: str
    message: str

    @property
    def status(self) -> int:
        return KINDS[self.code][0]

    @property
    def title(self) -> str:
        return KINDS[self.code][1]


def is_denial(error: BaseException) -> bool:
    return has_code(error, _DENIALS)


def failure_of(error: OttlaError) -> Failure:
    if isinstance(error, Refusal):
        return Failure(error.code, str(error))
    if is_denial(error):
        return Failure("denied", f"The cluster's ACLs do not allow this to the console's user: {error}")
    message = str(error)
    if isinstance(error, BrokerError) and error.code in _MISSING:
        return Failure("not-found", message)
    if isinstance(error, OutcomeUnknown):
        return Failure("outcome-unknown", message)
    is_away = isinstance(error, TimedOut | Unreachable | Disconnected | AuthenticationFailed)
    return Failure("unavailable" if is_away or getattr(error, "is_retriable", False) else "invalid", message)
