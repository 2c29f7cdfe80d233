"""Checks passwords against the stored credentials, in ways that do not tell a stranger which users exist."""

import asyncio
import hashlib
import hmac
import secrets
import string
from collections.abc import Callable

from ottla.host import Host
from ottla.metadata.changes import Draft
from ottla.metadata.image import Credential
from ottla.metadata.log import MetadataLog
from ottla.metadata.users import check_user_name, make_credential, set_users
from ottla.net.sasl.scram import MIN_ITERATIONS, SCRAM_BY_NUMBER, SCRAMS, Scram

_HASHES_AT_ONCE = 2  # The other workers stay free for the disk.
MAX_WAITING_LOGINS = 256
_SALT_LETTERS = (string.digits + string.ascii_lowercase).encode()  # Java's salts are text.
_USUAL = Credential(_SALT_LETTERS[:26], MIN_ITERATIONS, b"", b"")


class TooBusy(Exception):
    """Not a verdict on the password."""


class Passwords:
    def __init__(self, host: Host, metadata: MetadataLog) -> None:
        self._host, self._metadata = host, metadata
        self._places = asyncio.Semaphore(_HASHES_AT_ONCE)
        self._waiting = 0

    def knows(self, user: str) -> bool:
        return user in self._metadata.image.users

    def credential(self, scram: Scram, user: str) -> Credential:
        """For an unknown user, one that looks like a real user's, the same on every broker, which no password fits."""
        image = self._metadata.image
        model = next((own[scram.number] for own in image.users.values() if scram.number in own), _USUAL)
        salt = hashlib.shake_256(image.decoy_key + f"{scram.name} {user}".encode()).digest(len(model.salt))
        if model.salt.isalnum():
            salt = bytes(_SALT_LETTERS[byte % len(_SALT_LETTERS)] for byte in salt)
        decoy = Credential(salt, model.iterations, secrets.token_bytes(scram.key_bytes), b"")
        return image.users.get(user, {}).get(scram.number, decoy)

    async def is_right(self, user: str, password: str) -> bool:
        """For PLAIN. A wrong password is hashed for each mechanism that anyone has, so all take as long."""
        users = self._metadata.image.users
        in_use = [number for number in SCRAM_BY_NUMBER if any(number in own for own in users.values())]
        if self._waiting >= MAX_WAITING_LOGINS:
            raise TooBusy
        self._waiting += 1
        try:
            async with self._places:
                for scram in map(SCRAM_BY_NUMBER.__getitem__, in_use):
                    stored = self.credential(scram, user)
                    hashed = await self._host.workers.run(
                        scram.salted_password, password, stored.salt, stored.iterations
                    )
                    if hmac.compare_digest(scram.keys(hashed).stored_key, stored.stored_key):
                        return True
        finally:
            self._waiting -= 1
        return False

    async def rule_to_create(self, user: str, password: str) -> Callable[[Draft], None]:
        """The rule leaves a user that exists as it is."""
        check_user_name(user)
        credentials = {}
        for scram in SCRAMS:
            salt = bytes(secrets.choice(_SALT_LETTERS) for _ in _USUAL.salt)
            hashed = await self._host.workers.run(scram.salted_password, password, salt, _USUAL.iterations)
            credentials[scram.number] = make_credential(scram, salt, _USUAL.iterations, hashed)

        def create(draft: Draft) -> None:
            if user not in draft.image.users:
                set_users(draft, {user: credentials}, self._host.random)

        return create
