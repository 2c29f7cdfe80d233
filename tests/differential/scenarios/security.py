"""Users, quotas and the other security APIs, on a broker without SASL or ACLs. tests/security compares denials."""

from msgspec.structs import replace

from ottla.net.sasl.scram import SCRAMS
from ottla.protocol import apis
from ottla.protocol.messages.acls import AclFilter, CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest
from ottla.protocol.messages.client_quotas import AlterClientQuotasRequest, DescribeClientQuotasRequest, QuotaFilter
from ottla.protocol.messages.sasl import SaslAuthenticateRequest, SaslHandshakeRequest
from ottla.protocol.messages.scram_credentials import (
    AlterUserScramCredentialsRequest,
    CredentialDeletion,
    DescribeUserScramCredentialsRequest,
    UserName,
)
from tests.support.quotas import alteration, entity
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


def quotas(pair):
    def alter(*entries, validate_only=False, case=""):
        pair.ask(apis.ALTER_CLIENT_QUOTAS, AlterClientQuotasRequest(list(entries), validate_only), case)
        pair.let_kafka_catch_up()

    def describe(*components, strict=False):
        pair.ask(apis.DESCRIBE_CLIENT_QUOTAS, DescribeClientQuotasRequest(list(components), strict))

    user, exact = entity(user=(name := pair.name())), QuotaFilter("user", 0, name)
    for rate in (0, -1, 1.5, 1e19, 2**63, 1000, None, None):
        alter(alteration(user, producer_byte_rate=rate))
        describe(exact)
    alter(alteration(user, consumer_byte_rate=5), validate_only=True)
    alter(alteration(user, no_such_rate=5))
    for parts in ([], entity(user=""), entity(team="a"), entity(user=name, ip="127.0.0.1")):
        alter(alteration(parts, producer_byte_rate=5))
    alter(alteration(both := entity(user=name, client_id=None), consumer_byte_rate=7))
    for strict in (False, True):
        for others in ([], *([QuotaFilter("client-id", *match)] for match in ((0, "c"), (1,), (2,)))):
            describe(exact, *others, strict=strict)
    for bad in (
        ("team", 2),
        ("", 2),
        ("user", 2),
        ("ip", 2),
        ("client-id", 0),
        ("client-id", 1, "c"),
        ("client-id", 9),
    ):
        describe(exact, QuotaFilter(*bad))
    alter(alteration(both, consumer_byte_rate=None))
    alter(alteration(user, request_percentage=50), validate_only=True, case="other quotas")


SCENARIOS = (security_turned_off, users, quotas)
