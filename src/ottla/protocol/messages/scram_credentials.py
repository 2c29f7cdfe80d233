"""DescribeUserScramCredentials and AlterUserScramCredentials (KIP-554). `net/sasl/scram.py` numbers the mechanisms."""

from ottla.protocol.schema import Int8, Int16, Int32, Message


class UserName(Message):
    name: str = ""


class DescribeUserScramCredentialsRequest(Message):
    users: list[UserName] | None = None  # None, or none, stands for all.


class CredentialInfo(Message):
    mechanism: Int8 = 0
    iterations: Int32 = 0


class DescribedUser(Message):
    user: str = ""
    error_code: Int16 = 0
    error_message: str | None = None
    credential_infos: list[CredentialInfo] = []


class DescribeUserScramCredentialsResponse(Message):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    results: list[DescribedUser] = []


class CredentialDeletion(Message):
    name: str = ""
    mechanism: Int8 = 0


class CredentialUpsertion(Message):
    name: str = ""
    mechanism: Int8 = 0
    iterations: Int32 = 0
    salt: bytes = b""
    salted_password: bytes = b""


class AlterUserScramCredentialsRequest(Message):
    deletions: list[CredentialDeletion] = []
    upsertions: list[CredentialUpsertion] = []


class AlteredUser(Message):
    user: str = ""
    error_code: Int16 = 0
    error_message: str | None = None


class AlterUserScramCredentialsResponse(Message):
    throttle_time_ms: Int32 = 0
    results: list[AlteredUser] = []
