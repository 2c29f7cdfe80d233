"""What the admin client must do with the ACLs, users and quotas of any broker, be it Ottla or Kafka."""

import functools

import pytest

from ottla import Acl, AclFilter, BrokerError, QuotaEntity
from ottla.protocol.errors import ErrorCode
from tests.support.security import log_in
from tests.support.waiting import wait_until
from tests.support.wire import Wire

SHA_256, SHA_512 = "SCRAM-SHA-256", "SCRAM-SHA-512"


def check_acls(admin):
    literal, prefixed, everything, cluster = acls = [
        Acl("User:dora", "read", "topic", "kept-1"),
        Acl("User:dora", "describe_configs", "topic", "kept-", "prefixed", "deny", "10.0.0.7"),
        Acl("User:dora", "all", "transactional_id", "*"),
        Acl("User:dora", "idempotent_write", "cluster"),
    ]

    def hers(**fields):
        return set(admin.list_acls(AclFilter(principal="User:dora", **fields)))

    assert list(admin.create_acls(acls)) == acls
    wait_until(lambda: hers() == set(acls), "the ACLs")
    assert hers(resource_type="topic", name="kept-1", pattern="match") == {literal, prefixed}
    assert hers(permission="deny") == {prefixed}
    mixed = admin.create_acls([literal, bad := Acl("User:dora", "alter", "cluster", "other")], partial=True)
    assert (list(mixed), mixed.errors[bad].code) == ([literal], ErrorCode.INVALID_REQUEST)
    assert admin.delete_acls([literal, Acl("User:dora", "read", "topic", "absent")]) == [literal]
    assert set(admin.delete_acls([AclFilter(principal="User:dora")])) == {prefixed, everything, cluster}
    wait_until(lambda: not hers(), "the ACLs to go")


def check_users(admin, sasl_port):
    logs_in = functools.partial(can_log_in, sasl_port)
    name, password = "dora,=é", "pä ss,=\\"
    admin.set_password(name, password, iterations=5000)
    wait_until(lambda: admin.describe_users().get(name) == {SHA_256: 5000, SHA_512: 5000}, "the user")
    admin.set_password("dora", password)
    wait_until(lambda: logs_in("dora", SHA_256, password) and logs_in("dora", SHA_512, password), "a login")
    admin.set_password("dora", "second", [SHA_512])
    wait_until(lambda: logs_in("dora", SHA_512, "second"), "the new password")
    assert not logs_in("dora", SHA_512, password)
    admin.delete_user(name, [SHA_256])
    wait_until(lambda: admin.describe_users([name]) == {name: {SHA_512: 5000}}, "one credential to go")
    for user in (name, "dora"):
        admin.delete_user(user)
    wait_until(lambda: admin.describe_users(["dora"], partial=True).errors, "the user to go")
    with pytest.raises(BrokerError) as caught:
        admin.delete_user(name)
    assert caught.value.code == ErrorCode.RESOURCE_NOT_FOUND


def check_quotas(admin):
    default = QuotaEntity.DEFAULT
    entities = [QuotaEntity("dora"), QuotaEntity(None, default), QuotaEntity(default, "app")]
    rates = {"consumer_byte_rate": 2**40, "producer_byte_rate": 2**41}
    admin.alter_quotas(QuotaEntity("only-checked"), rates, validate_only=True)
    for entity in entities:
        admin.alter_quotas(entity, rates)
    wait_until(lambda: admin.list_quotas() == dict.fromkeys(entities, rates), "the quotas")
    with pytest.raises(BrokerError, match=r"user dora.*INVALID_REQUEST"):
        admin.alter_quotas(entities[0], {"speed": 1})
    for entity in entities:
        admin.alter_quotas(entity, dict.fromkeys(rates))
    wait_until(lambda: not admin.list_quotas(), "the quotas to go")


def can_log_in(port, user, mechanism, password):
    with Wire(port) as wire:
        return not log_in(wire, user, mechanism, password).error_code


_ACLS = "acls --allow-principal User:a"
TOOL_LINES = [
    f"{_ACLS} --add --producer --idempotent --topic t --transactional-id x",
    f"{_ACLS} --add --producer --consumer --topic t --group g",
    f"{_ACLS} --add --deny-principal User:b --deny-host 10.0.0.1 --topic p --resource-pattern-type prefixed",
    f"{_ACLS} --add --operation describeconfigs --operation Alter --cluster",
    "acls --list",
    "acls --list --topic post --resource-pattern-type match",
    "acls --list --principal User:b",
    f"{_ACLS} --remove --force --consumer --topic t --group g",
    "acls --remove --force --topic p --resource-pattern-type any",
    "acls --list",
    "acls --remove --force --topic t --cluster --transactional-id x",
    "acls --list",
    "configs --alter --user u --add-config SCRAM-SHA-256=[iterations=8192,password=p]",
    "configs --alter --user u --add-config producer_byte_rate=1024",
    "configs --alter --user-defaults --add-config consumer_byte_rate=123456780",
    "configs --alter --client c --add-config consumer_byte_rate=10000000",
    "configs --alter --user u --client-defaults --add-config consumer_byte_rate=5",
    "configs --describe --user u",
    "configs --describe --user nobody",
    "configs --describe --entity-type users",
    "configs --describe --user-defaults",
    "configs --describe --entity-type clients",
    "configs --describe --entity-type users --entity-type clients",
    "configs --alter --user u --delete-config SCRAM-SHA-256",
    "configs --alter --user u --delete-config producer_byte_rate",
    "configs --alter --user-defaults --delete-config consumer_byte_rate",
    "configs --alter --client c --delete-config consumer_byte_rate",
    "configs --alter --user u --client-defaults --delete-config consumer_byte_rate",
    "configs --describe --entity-type users",
]
