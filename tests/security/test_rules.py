"""The indexed rules agree with a plain reading of the ACLs, and so do the filters."""

import ipaddress
import itertools
from random import Random

import pytest

from ottla.broker.security.rules import Asker, Rules
from ottla.metadata.acls import find_acls
from ottla.metadata.image import Acl
from ottla.protocol.messages.acls import AclFilter
from ottla.protocol.operations import Operation, PatternType, PermissionType, ResourceType
from tests.support.effort import share_or_whole
from tests.support.security import any_acl

NAMES = ["a", "ab", "abc", "b", "*", "ottla.", "ottla.delayed.a", "ottla.pending.a", "ottla.delayed.ottla.pending.b"]
# Each host of an ACL, with the addresses that it stands for.
HOSTS = {
    "*": ["10.0.0.1", "10.0.1.1", "::1"],
    "10.0.0.1": ["10.0.0.1"],
    "10.0.1.0/24": ["10.0.1.1"],
    "0:0:0:0:0:0:0:1": ["::1"],
    "a.name": [],
}
ASKED = ["READ", "WRITE", "CREATE", "DESCRIBE", "ALTER_CONFIGS", "DESCRIBE_CONFIGS"]
KINDS = [ResourceType.TOPIC, ResourceType.GROUP]
ALSO_BY = {"DESCRIBE": {"READ", "WRITE", "DELETE", "ALTER"}, "DESCRIBE_CONFIGS": {"ALTER_CONFIGS"}}


def random_acls(random):
    pick = random.choice
    return [
        Acl(
            *(pick(KINDS), pick(NAMES), pick([PatternType.LITERAL, PatternType.PREFIXED])),
            *(pick(["User:a", "User:b", "User:*"]), pick(["*", "*", *HOSTS])),
            Operation[pick([*ASKED, "ALL", "ALL", "WRITE", "DELETE", "ALTER"])],
            pick([PermissionType.ALLOW] * 3 + [PermissionType.DENY]),
        )
        for _ in range(random.randrange(14))
    ]


def bearing_on(acls, kind, name):
    return [
        acl
        for acl in acls
        if acl.resource_type == kind
        and (name.startswith(acl.resource_name) if acl.pattern_type == 4 else acl.resource_name in (name, "*"))
    ]


def acls_allow(acls, if_none, user, address, operation, kind, name):
    if not (found := bearing_on(acls, kind, name)):
        return if_none
    own = [acl for acl in found if acl.principal in (user, "User:*") and address in HOSTS[acl.host]]
    denied = {acl.operation.name for acl in own if acl.permission_type == PermissionType.DENY}
    allowed = {acl.operation.name for acl in own if acl.permission_type == PermissionType.ALLOW}
    return not denied & {operation, "ALL"} and bool(allowed & {operation, "ALL", *ALSO_BY.get(operation, ())})


def model_allows(*question):
    *context, operation, kind, name = question
    if (operation, kind) == ("WRITE", ResourceType.TOPIC) and name.startswith(("ottla.delayed.", "ottla.pending.")):
        return acls_allow(*question) and model_allows(*context, operation, kind, name[len("ottla.delayed.") :])
    return acls_allow(*question)


@pytest.mark.parametrize("if_none", [False, True])
def test_rules_agree_with_the_model(if_none):
    verdicts = set()
    for seed in range(share_or_whole(60, 3000)):
        rules = Rules(acls := random_acls(Random(seed)), if_none)
        for address in HOSTS["*"]:
            asker, context = Asker("User:a", ipaddress.ip_address(address)), (acls, if_none, "User:a", address)
            for operation, kind, name in itertools.product(ASKED, KINDS, [*NAMES, "abcd", "z", ""]):
                verdicts.add(expected := model_allows(*context, operation, kind, name))
                assert rules.allows(asker, Operation[operation], kind, name) == expected, (seed, operation, name)
            names = [*(name + end for name in NAMES for end in ("", "z") if name + end != "*"), "z"]
            some = any(acls_allow(*context, "WRITE", ResourceType.TOPIC, name) for name in names)
            assert rules.allows_some_topic(asker, Operation.WRITE) == some, seed
    assert verdicts == {False, True}


def test_a_match_filter_finds_the_acls_that_bear_on_a_name():
    for seed, name in itertools.product(range(50), NAMES):
        acls = random_acls(Random(seed))
        wanted = AclFilter(**any_acl(resource_type_filter=2, resource_name_filter=name, pattern_type_filter=2))
        assert find_acls(acls, wanted) == bearing_on(acls, ResourceType.TOPIC, name)
