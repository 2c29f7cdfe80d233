"""DescribeUserScramCredentials: each user's mechanisms, and never a salt or a key."""

from collections import Counter

from ottla.broker.services import Call, Services
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.scram_credentials import (
    CredentialInfo,
    DescribedUser,
    DescribeUserScramCredentialsRequest,
    DescribeUserScramCredentialsResponse,
)


def handle(
    broker: Services, call: Call, request: DescribeUserScramCredentialsRequest
) -> DescribeUserScramCredentialsResponse:
    users, response = broker.image.users, DescribeUserScramCredentialsResponse()
    for name, mentions in Counter([user.name for user in request.users or ()] or list(users)).items():
        if mentions > 1:
            user = DescribedUser(name, ErrorCode.DUPLICATE_RESOURCE, "The request names this user more than once.")
        elif name not in users:
            user = DescribedUser(name, ErrorCode.RESOURCE_NOT_FOUND, "There is no such user.")
        else:
            infos = [CredentialInfo(number, users[name][number].iterations) for number in sorted(users[name])]
            user = DescribedUser(name, credential_infos=infos)
        response.results.append(user)
    return response
