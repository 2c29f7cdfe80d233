"""Who is at the other end of one connection, and the SASL exchange by which it says so.

Until there is a principal, a connection is served only ApiVersions and that exchange. It never changes afterwards.
"""

import enum
import hmac
import math
import secrets
import ssl
from collections.abc import Callable
from typing import NoReturn

from ottla.broker.security.authorizer import Access
from ottla.broker.security.gate import Gate
from ottla.broker.security.passwords import TooBusy
from ottla.broker.services import HangUp, Services
from ottla.metadata.image import Credential
from ottla.net.sasl.scram import PLAIN, SCRAM_BY_NAME, BadToken, Keys, ScramServer, token_text
from ottla.net.tls.principals import subject_of, user_name
from ottla.protocol.apis import API_VERSIONS, SASL_AUTHENTICATE, SASL_HANDSHAKE
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.textfiles.entry import shown

ANONYMOUS = "User:ANONYMOUS"
_WRONG = "Authentication failed: wrong user name or password"


class LoginFailed(Refusal):
    """The client is told this, and the connection ends."""


class _Stage(enum.Enum):
    NEW = enum.auto()
    TRADING = enum.auto()  # Between a handshake and the last token.
    IN = enum.auto()


_ADMITTED = {_Stage.NEW: (API_VERSIONS.key, SASL_HANDSHAKE.key), _Stage.TRADING: (SASL_AUTHENTICATE.key,)}


class Login:
    def __init__(
        self, broker: Services, gate: Gate, client_host: str, tls: ssl.SSLObject | None, on_entry: Callable[[], None]
    ) -> None:
        self._broker, self._gate, self._client_host, self._tls = broker, gate, client_host, tls
        self._on_entry = on_entry
        self.principal: str | None = None
        self.access: Access | None = None  # None where no ACLs restrict the principal.
        self.is_watched = True  # Whether each request must pass `admit`.
        self.awaits_bare_token = False  # After a handshake of version 0, the next frames are not requests.
        self.session_ms = 0
        self._stage = _Stage.NEW
        self._expires_ms = math.inf
        self._mechanism = ""
        self._has_failed = False  # It only waits to be told.
        self._scram: tuple[ScramServer, Credential] | None = None

    def admit(self, api_key: int) -> None:
        """Raises HangUp unless such a request may be read now."""
        if self._stage is _Stage.NEW and not self._gate.mechanisms:
            self._enter(self._certified_principal())
        if self._stage is not _Stage.IN:
            if api_key not in _ADMITTED[self._stage]:
                self._turn_away("it sent a request before it had logged in")
        elif self.session_ms and api_key != SASL_HANDSHAKE.key and self._now_ms() > self._expires_ms:
            self._turn_away("its login has expired (connections.max.reauth.ms)")

    def _certified_principal(self) -> str:
        if self._tls is None or (certificate := self._tls.getpeercert(binary_form=True)) is None:
            return ANONYMOUS
        if (name := user_name(self._gate.mapping_rules, subject := subject_of(certificate))) is None:
            self._turn_away(f"none of ssl.principal.mapping.rules matches {shown(subject)}")
        return f"User:{name}"

    def _enter(self, principal: str) -> None:
        if self.principal is None and (authorizer := self._broker.authorizer) is not None:
            self.access = authorizer.access_for(principal, self._client_host)
        self.principal, self._stage, self.awaits_bare_token = principal, _Stage.IN, False
        self._expires_ms = self._now_ms() + self.session_ms
        self._on_entry()
        self.review()

    def review(self) -> None:
        """Again after the quotas have changed."""
        is_free = self._stage is _Stage.IN and self.access is None and not self.session_ms
        self.is_watched = not is_free or bool(self._broker.meters.quotas)

    @property
    def is_shaking_hands(self) -> bool:
        """Until the first login has succeeded, or where there is none, the TLS handshake."""
        if self.principal is not None or self._has_failed:
            return False
        return bool(self._gate.mechanisms or (self._tls and not self._tls.version()))

    @property
    def mechanisms(self) -> list[str]:
        return list(self._gate.mechanisms)

    @property
    def is_trading(self) -> bool:
        return self._stage is _Stage.TRADING

    @property
    def may_begin(self) -> bool:
        """A login that does not expire is not repeated."""
        return self._stage is _Stage.NEW or self.session_ms > 0

    async def begin(self, mechanism: str, *, is_bare: bool) -> None:
        if mechanism not in self._gate.mechanisms or self._mechanism not in ("", mechanism):
            cause = f"it asked for the mechanism {shown(mechanism)}"
            await self._fail(cause, "This mechanism is not offered", ErrorCode.UNSUPPORTED_SASL_MECHANISM)
        self._mechanism, self._stage, self.awaits_bare_token = mechanism, _Stage.TRADING, is_bare

    async def trade(self, token: bytes) -> bytes:
        """The answer to the client's next token. After the last, `is_trading` is false."""
        try:
            user, answer = await self._plain(token) if self._mechanism == PLAIN else await self._scram_step(token)
        except BadToken as error:
            await self._fail(f"its {self._mechanism} token is bad: {error}", f"Authentication failed: {error}")
        except TooBusy:  # Without a word, so that the client tries again.
            self._turn_away("too many logins are waiting")
        if user is not None:
            if self.principal not in (None, f"User:{user}"):
                await self._fail("it logged in again as another user", "A connection cannot change its user")
            self.session_ms = self._gate.mechanisms[self._mechanism].session_ms
            self._enter(f"User:{user}")
        return answer

    async def _plain(self, token: bytes) -> tuple[str, bytes]:
        parts = token_text(token).split("\0")
        if len(parts) != 3 or not all(parts[1:]):
            raise BadToken("it does not have a name and a password")
        acting_for, user, password = parts
        if acting_for not in ("", user):
            raise BadToken("it asks to act for another user")
        listed = self._gate.mechanisms[PLAIN].listed_users.get(user, "")
        is_listed = hmac.compare_digest(listed.encode(), password.encode())
        if not is_listed and not await self._broker.passwords.is_right(user, password):
            await self._refuse(user)
        return user, b""

    async def _scram_step(self, token: bytes) -> tuple[str | None, bytes]:
        scram, passwords = SCRAM_BY_NAME[self._mechanism], self._broker.passwords
        if self._scram is None:
            server = ScramServer(scram, token)
            self._scram = server, (stored := passwords.credential(scram, server.user))
            return None, server.challenge(stored.salt, stored.iterations, secrets.token_hex(18))
        (server, stored), self._scram = self._scram, None
        answer = server.final(token, Keys(stored.stored_key, stored.server_key))
        if answer is None or passwords.credential(scram, server.user) != stored:  # It may have been deleted meanwhile.
            await self._refuse(server.user)
        return server.user, answer or b""

    async def _refuse(self, user: str) -> NoReturn:
        """An unknown name is not logged: it is often a password that was typed in the wrong place."""
        is_known = self._broker.passwords.knows(user) or user in self._gate.mechanisms[self._mechanism].listed_users
        await self._fail(f"wrong {self._mechanism} password for {shown(user)}" if is_known else "unknown user", _WRONG)

    async def _fail(self, cause: str, told: str, code: ErrorCode = ErrorCode.SASL_AUTHENTICATION_FAILED) -> NoReturn:
        self.note_failure(cause)
        self._has_failed = True
        await self._broker.host.clock.sleep(self._gate.failure_delay_ms)
        raise LoginFailed(code, told)

    def _turn_away(self, cause: str) -> NoReturn:
        self.note_failure(cause)
        raise HangUp

    def note_failure(self, cause: str) -> None:
        self._gate.failures.warn("refused %s on the listener %s: %s", self._client_host, self._gate.listener, cause)

    def _now_ms(self) -> float:
        return self._broker.host.clock.monotonic_ms()
