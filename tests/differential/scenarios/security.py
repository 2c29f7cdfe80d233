"""Users, and the other security APIs on a broker that has neither SASL nor ACLs. tests/security compares denials."""

from msgspec.structs import replace

from ottla.net.sasl.scram import SCRAMS
from ottla.protocol import apis
from ottla.protocol.messages.acls import AclFilter, CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest
from ottla.protocol.messages.sasl import SaslAuthenticateRequest, SaslHandshakeRequest
from ottla.protocol.messages.scram_credentials import (
    AlterUserScramCredentialsRequest,
    CredentialDeletion,
    DescribeUserScramCredentialsRequest,
    UserName,
)
from tests.support.security import acl, any_acl, upsertion


def security_turned_off(pair):
    pair.ask(apis.SASL_HANDSHAKE, SaslHandshakeRequest("PLAIN"))
    pair.ask(apis.SASL_AUTHENTICATE, SaslAuthenticateRequest(b"\0a\0b"))
    pair.ask(apis.DESCRIBE_ACLS, DescribeAclsRequest(**any_acl()))
    pair.ask(apis.CREATE_ACLS, CreateAclsRequest([acl("a", "Read topic t")]))
    pair.ask(apis.DELETE_ACLS, DeleteAclsRequest([AclFilter(**any_acl())]))


def users(pair):
    def alter(deletions, upsertions, case=""):
        pair.ask(apis.ALTER_USER_SCRAM_CREDENTIALS, AlterUserScramCredentialsRequest(deletions, upsertions), case)
        pair.let_kafka_catch_up()
        pair.ask(apis.DESCRIBE_USER_SCRAM_CREDENTIALS, DescribeUserScramCredentialsRequest([UserName(name)]), case)

    good = upsertion(name := pair.name(), scram := pair.pick(*SCRAMS))
    for fault in ({"iterations": 4095}, {"iterations": 16385}, {"mechanism": 0}, {"name": ""}, {}):
        alter([], [replace(good, **fault)])
    pair.ask(apis.DESCRIBE_USER_SCRAM_CREDENTIALS, DescribeUserScramCredentialsRequest([UserName(name)] * 2))
    alter([CredentialDeletion(name, 3 - scram.number)], [])
    alter([CredentialDeletion(name, scram.number)], [])
    alter([], [upsertion(name, one) for one in SCRAMS], "both mechanisms")


SCENARIOS = (security_turned_off, users)
