"""The rules for users' SCRAM credentials. Neither a password nor what would serve as one is ever stored."""

from collections.abc import Mapping
from random import Random

from ottla.metadata.changes import DecoyKeyChosen, Draft, UsersChanged
from ottla.metadata.image import Credential
from ottla.net.sasl.scram import MAX_ITERATIONS, MIN_ITERATIONS, SCRAM_BY_NUMBER, Scram
from ottla.protocol.errors import ErrorCode, Refusal

MAX_USERS = 50_000
_MAX_NAME_CHARACTERS = _MAX_SALT_BYTES = 1024


def scram_numbered(number: int) -> Scram:
    if number not in SCRAM_BY_NUMBER:
        raise Refusal(ErrorCode.UNSUPPORTED_SASL_MECHANISM, "Use 1 for SCRAM-SHA-256, or 2 for SCRAM-SHA-512.")
    return SCRAM_BY_NUMBER[number]


def check_user_name(name: str) -> None:
    if not 0 < len(name) <= _MAX_NAME_CHARACTERS or "\0" in name:
        message = f"A user's name has 1 to {_MAX_NAME_CHARACTERS} characters, none of them NUL."
        raise Refusal(ErrorCode.UNACCEPTABLE_CREDENTIAL, message)


def make_credential(scram: Scram, salt: bytes, iterations: int, salted_password: bytes) -> Credential:
    if not MIN_ITERATIONS <= iterations <= MAX_ITERATIONS:
        fault = f"Use {MIN_ITERATIONS} to {MAX_ITERATIONS} iterations."
    elif not 0 < len(salt) <= _MAX_SALT_BYTES:
        fault = f"Use a salt of 1 to {_MAX_SALT_BYTES} bytes."
    elif len(salted_password) != scram.key_bytes:
        fault = f"A salted password for {scram.name} has {scram.key_bytes} bytes."
    else:
        return Credential(salt, iterations, *scram.keys(salted_password))
    raise Refusal(ErrorCode.UNACCEPTABLE_CREDENTIAL, fault)


def set_users(draft: Draft, users: Mapping[str, dict[int, Credential]], random: Random) -> None:
    """Gives each exactly these credentials. One with none is deleted."""
    known = draft.image.users
    changed = {name: credentials for name, credentials in users.items() if credentials != known.get(name, {})}
    if len(known) + sum(name not in known for name in changed) > MAX_USERS:
        raise Refusal(ErrorCode.POLICY_VIOLATION, f"A cluster has at most {MAX_USERS} users. Delete some.")
    if changed:
        if not draft.image.decoy_key:
            draft.add(DecoyKeyChosen(random.randbytes(32)))
        draft.add(UsersChanged(changed))
