"""SCRAM (RFC 5802), both sides, without I/O. As in Kafka, a password is hashed as plain UTF-8, without SASLprep."""

import base64
import hashlib
import hmac
import re
from typing import NamedTuple

from ottla.errors import OttlaError

PLAIN = "PLAIN"
MIN_ITERATIONS, MAX_ITERATIONS = 4096, 16384  # Kafka's limits for a stored credential.
_MAX_ASKED_ITERATIONS = 1_000_000  # What a client spends on a server's word.

_NAME = r"(?:[^\0=,]|=2C|=3D)+"
_NONCE = r"[\x21-\x2b\x2d-\x7e]+"
_BASE64 = r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
_EXTENSIONS = r"(?:,[A-Za-z]+=[^\0,]*)*"
_CLIENT_FIRST = rf"([ny],(?:a=({_NAME}))?,)(n=({_NAME}),r=({_NONCE}){_EXTENSIONS})"
_SERVER_FIRST = rf"r=({_NONCE}),s=({_BASE64}),i=([0-9]{{1,9}}){_EXTENSIONS}"
_CLIENT_FINAL = rf"(c=({_BASE64}),r=({_NONCE}){_EXTENSIONS}),p=({_BASE64})"
_SERVER_FINAL = rf"v=({_BASE64}){_EXTENSIONS}"
_MAX_TOKEN_BYTES = 8192


class BadToken(OttlaError):
    """A message of the other side that does not follow the mechanism."""


class Keys(NamedTuple):
    """What a server keeps. They let it check a password, and do not let it log in with one."""

    stored_key: bytes
    server_key: bytes


class Scram(NamedTuple):
    name: str
    number: int  # In the credential APIs and in the metadata.
    digest: str
    key_bytes: int

    def salted_password(self, password: str, salt: bytes, iterations: int) -> bytes:
        """Takes milliseconds, without the GIL: run it on a worker."""
        return hashlib.pbkdf2_hmac(self.digest, password.encode(), salt, iterations)

    def keys(self, salted_password: bytes) -> Keys:
        return Keys(self.hash(self.sign(salted_password, "Client Key")), self.sign(salted_password, "Server Key"))

    def sign(self, key: bytes, text: str) -> bytes:
        return hmac.digest(key, text.encode(), self.digest)

    def hash(self, data: bytes) -> bytes:
        return hashlib.new(self.digest, data).digest()


SCRAMS = (Scram("SCRAM-SHA-256", 1, "sha256", 32), Scram("SCRAM-SHA-512", 2, "sha512", 64))
SCRAM_BY_NAME = {scram.name: scram for scram in SCRAMS}
SCRAM_BY_NUMBER = {scram.number: scram for scram in SCRAMS}
MECHANISMS = (PLAIN, *SCRAM_BY_NAME)


class ScramClient:
    """Its methods are called in this order."""

    def __init__(self, scram: Scram, user: str, nonce: str) -> None:
        self._scram, self._nonce = scram, nonce
        self._bare = f"n={user.replace('=', '=3D').replace(',', '=2C')},r={nonce}"
        self._server_first = self._full_nonce = ""
        self._expected_signature = b""

    def first(self) -> bytes:
        return f"n,,{self._bare}".encode()

    def read_challenge(self, token: bytes) -> tuple[bytes, int]:
        """The salt and the number of iterations."""
        found = _match(_SERVER_FIRST, token)
        self._server_first, self._full_nonce, iterations = found[0], found[1], int(found[3])
        if not self._full_nonce.startswith(self._nonce):
            raise BadToken("it answers another login")
        if not MIN_ITERATIONS <= iterations <= _MAX_ASKED_ITERATIONS:
            raise BadToken(f"it asks for {iterations} iterations")
        return base64.b64decode(found[2]), iterations

    def final(self, salted_password: bytes) -> bytes:
        scram, unproven = self._scram, f"c=biws,r={self._full_nonce}"
        transcript, keys = f"{self._bare},{self._server_first},{unproven}", scram.keys(salted_password)
        self._expected_signature = scram.sign(keys.server_key, transcript)
        proof = _xor(scram.sign(salted_password, "Client Key"), scram.sign(keys.stored_key, transcript))
        return f"{unproven},p={_encode(proof)}".encode()

    def check_server(self, token: bytes) -> None:
        if not hmac.compare_digest(base64.b64decode(_match(_SERVER_FINAL, token)[1]), self._expected_signature):
            raise BadToken("it cannot prove that it knows this user")


class ScramServer:
    """Made from the client's first token."""

    def __init__(self, scram: Scram, token: bytes) -> None:
        self._scram = scram
        self._header, acting_for, self._bare, name, self._nonce = _match(_CLIENT_FIRST, token).groups()
        if acting_for not in (None, name):
            raise BadToken("it asks to act for another user")
        self.user = name.replace("=2C", ",").replace("=3D", "=")
        self._server_first = ""

    def challenge(self, salt: bytes, iterations: int, nonce: str) -> bytes:
        self._nonce += nonce
        self._server_first = f"r={self._nonce},s={_encode(salt)},i={iterations}"
        return self._server_first.encode()

    def final(self, token: bytes, keys: Keys) -> bytes | None:
        """None if the password is wrong."""
        scram = self._scram
        unproven, header, nonce, proof = _match(_CLIENT_FINAL, token).groups()
        # librdkafka before 2.6.1 puts its own nonce in front a second time.
        if header != _encode(self._header.encode()) or not nonce.endswith(self._nonce):
            raise BadToken("it belongs to another login")
        if len(given := base64.b64decode(proof)) != scram.key_bytes:
            raise BadToken("its proof has the wrong length")
        transcript = f"{self._bare},{self._server_first},{unproven}"
        if not hmac.compare_digest(scram.hash(_xor(given, scram.sign(keys.stored_key, transcript))), keys.stored_key):
            return None
        return f"v={_encode(scram.sign(keys.server_key, transcript))}".encode()


def token_text(token: bytes) -> str:
    if len(token) > _MAX_TOKEN_BYTES:
        raise BadToken(f"it is longer than {_MAX_TOKEN_BYTES} bytes")
    try:
        return token.decode()
    except UnicodeError:
        raise BadToken("it is not UTF-8") from None


def _match(pattern: str, token: bytes) -> re.Match[str]:
    if not (found := re.fullmatch(pattern, token_text(token))):
        raise BadToken("it is not the message that SCRAM has at this step")
    return found


def _encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _xor(one: bytes, other: bytes) -> bytes:
    return (int.from_bytes(one) ^ int.from_bytes(other)).to_bytes(len(one))
