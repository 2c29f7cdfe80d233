"""AlterUserScramCredentials. A user takes all of its changes or none."""

from ottla.broker.services import Call, Services
from ottla.metadata.changes import Draft
from ottla.metadata.image import Credential
from ottla.metadata.users import check_user_name, make_credential, scram_numbered, set_users
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.scram_credentials import (
    AlteredUser,
    AlterUserScramCredentialsRequest,
    AlterUserScramCredentialsResponse,
    CredentialDeletion,
    CredentialUpsertion,
)

_Alteration = CredentialDeletion | CredentialUpsertion


async def handle(
    broker: Services, call: Call, request: AlterUserScramCredentialsRequest
) -> AlterUserScramCredentialsResponse:
    wanted: dict[str, list[_Alteration]] = {}
    alterations: list[_Alteration] = [*request.deletions, *request.upsertions]
    for alteration in alterations:
        wanted.setdefault(alteration.name, []).append(alteration)

    def decide(draft: Draft) -> list[AlteredUser]:
        results, users = [], {}
        for name, own in wanted.items():
            try:
                check_user_name(name)
                users[name] = _altered(draft.image.users.get(name, {}), own)
                results.append(AlteredUser(name))
            except Refusal as refusal:
                results.append(AlteredUser(name, refusal.code, str(refusal)))
        set_users(draft, users, broker.host.random)
        return results

    try:
        return AlterUserScramCredentialsResponse(0, await broker.commit(decide))
    except Refusal as refusal:
        return AlterUserScramCredentialsResponse(0, [AlteredUser(name, refusal.code, str(refusal)) for name in wanted])


def _altered(before: dict[int, Credential], alterations: list[_Alteration]) -> dict[int, Credential]:
    if len({one.mechanism for one in alterations}) < len(alterations):
        raise Refusal(ErrorCode.DUPLICATE_RESOURCE, "The request changes one credential of this user more than once.")
    after = dict(before)
    for one in alterations:
        scram = scram_numbered(one.mechanism)
        if isinstance(one, CredentialUpsertion):
            after[scram.number] = make_credential(scram, one.salt, one.iterations, one.salted_password)
        elif after.pop(scram.number, None) is None:
            raise Refusal(ErrorCode.RESOURCE_NOT_FOUND, f"The user has no credential for {scram.name}.")
    return after
