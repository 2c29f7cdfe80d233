"""Lists users, and sets and deletes their SCRAM credentials. A password is hashed here, and is never sent."""

import functools
import secrets
import string
from collections.abc import Iterable

from ottla.client.admin import arguments
from ottla.client.admin.dispatch import change, read
from ottla.client.admin.results import Results, admit, settle
from ottla.client.admin.routes import to_any, to_controller
from ottla.client.cluster import Cluster
from ottla.client.connection import Connection
from ottla.client.errors import BrokerError, InvalidUse, check
from ottla.net.sasl.scram import MAX_ITERATIONS, MIN_ITERATIONS, SCRAM_BY_NAME, SCRAM_BY_NUMBER, SCRAMS, Scram
from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.scram_credentials import (
    AlterUserScramCredentialsRequest,
    CredentialDeletion,
    CredentialUpsertion,
    DescribeUserScramCredentialsRequest,
    UserName,
)

Iterations = dict[str, int]  # By mechanism.

# As Java's, and the one that a broker makes up for an unknown user: another shape would show that a user exists.
_SALT_LETTERS, _SALT_LENGTH = (string.digits + string.ascii_lowercase).encode(), 26


async def describe(cluster: Cluster, names: Iterable[str] | None, partial: bool) -> Results[str, Iterations]:
    goal = "describe users"

    async def ask(connection: Connection, asked: list[str] | None) -> Results[str, Iterations]:
        request = DescribeUserScramCredentialsRequest(None if asked is None else [UserName(name) for name in asked])
        response = await connection.call(apis.DESCRIBE_USER_SCRAM_CREDENTIALS, request)
        check(response.error_code, f"cannot {goal}", response.error_message)
        results = Results[str, Iterations]()
        for user in sorted(response.results, key=lambda user: user.user):
            if admit(results, user.user, user.error_code, f"user {user.user!r}", user.error_message):
                known = (info for info in user.credential_infos if info.mechanism in SCRAM_BY_NUMBER)
                results[user.user] = dict(
                    sorted((SCRAM_BY_NUMBER[one.mechanism].name, one.iterations) for one in known)
                )
        return results

    async def ask_for_all(connection: Connection, asked: list[None]) -> Results[None, Results[str, Iterations]]:
        return Results([(None, await ask(connection, None))])

    if names is None:
        return (await read(cluster, goal, [None], to_any, ask_for_all))[None]
    return await read(cluster, goal, arguments.names(names, "a user's name"), to_any, ask, partial)


async def set_password(
    cluster: Cluster, name: str, password: str, mechanisms: Iterable[str] | None, iterations: int
) -> None:
    scrams, goal = _scrams(mechanisms), f"set the password of user {name!r}"
    if not isinstance(password, str) or not password or any(c == "\0" or "\ud800" <= c <= "\udfff" for c in password):
        raise InvalidUse(f"cannot {goal}: it is empty, or is not text. Choose another.")
    if not isinstance(iterations, int) or not MIN_ITERATIONS <= iterations <= MAX_ITERATIONS:
        raise InvalidUse(f"cannot {goal} with {iterations!r} iterations. Use {MIN_ITERATIONS} to {MAX_ITERATIONS}.")
    upsertions = []
    for scram in scrams:
        salt = bytes(secrets.choice(_SALT_LETTERS) for _ in range(_SALT_LENGTH))
        salted = await cluster.host.workers.run(functools.partial(scram.salted_password, password, salt, iterations))
        upsertions.append(CredentialUpsertion(name, scram.number, iterations, salt, salted))
    try:
        await _alter(cluster, goal, name, AlterUserScramCredentialsRequest(upsertions=upsertions))
    except BrokerError as error:
        if error.code != ErrorCode.DUPLICATE_RESOURCE:
            raise
        for one in upsertions:  # Apache Kafka takes one of a user's credentials at a time.
            await _alter(cluster, goal, name, AlterUserScramCredentialsRequest(upsertions=[one]))


async def delete(cluster: Cluster, name: str, mechanisms: Iterable[str] | None) -> None:
    """Tries each mechanism: a broker that was asked which the user has might not know of the newest."""
    scrams, misses = _scrams(mechanisms), []
    for scram in scrams:
        request = AlterUserScramCredentialsRequest([CredentialDeletion(name, scram.number)])
        try:
            await _alter(cluster, f"delete user {name!r}", name, request)
        except BrokerError as error:
            if error.code != ErrorCode.RESOURCE_NOT_FOUND:
                raise
            misses.append(scram.name)
    if len(misses) == len(scrams):
        message = f"It has no credential for {' or '.join(misses)}. Check the name."
        raise BrokerError(ErrorCode.RESOURCE_NOT_FOUND, f"user {name!r}", message)


async def _alter(cluster: Cluster, goal: str, name: str, request: AlterUserScramCredentialsRequest) -> None:
    async def ask(connection: Connection, asked: list[str]) -> Results[str, None]:
        results = Results[str, None]()
        for one in (await connection.call(apis.ALTER_USER_SCRAM_CREDENTIALS, request)).results:
            settle(results, one.user, one.error_code, f"cannot {goal}", one.error_message)
        return results

    await change(cluster, goal, [arguments.text(name, "a user's name")], to_controller, ask)


def _scrams(mechanisms: Iterable[str] | None) -> list[Scram]:
    if mechanisms is None:
        return list(SCRAMS)
    if not (names := arguments.names(mechanisms, "a mechanism")) or set(names) - SCRAM_BY_NAME.keys():
        raise InvalidUse(f"a stored credential is for {' or '.join(SCRAM_BY_NAME)}. Name one of them, or both.")
    return [SCRAM_BY_NAME[name] for name in names]
