"""ACLs, users and quotas through the admin client, `ottla` and Kafka's scripts."""

import io
import os
import pty
import random
import subprocess
import sys

import pytest

from ottla import Acl, AclFilter, Admin, InvalidUse, QuotaEntity
from ottla.cli.exits import Exit
from ottla.net.sasl.scram import SCRAMS
from ottla.operations.grants import APPLICABLE
from tests.security.administering import SHA_256, SHA_512, can_log_in, check_acls, check_quotas, check_users
from tests.support.operating import Operator
from tests.support.scripting import Scripts
from tests.support.security import port_of


@pytest.fixture
def address(broker):
    return f"127.0.0.1:{broker.port}"


@pytest.fixture
def client(address):
    with Admin(address) as admin:
        yield admin
        admin.delete_acls([AclFilter()])
        for user in admin.describe_users():
            admin.delete_user(user)
        for entity, rates in admin.list_quotas().items():
            admin.alter_quotas(entity, dict.fromkeys(rates))


@pytest.fixture
def ottla(address, client):
    return Operator(address)


@pytest.fixture
def sh(address, client):
    return Scripts(address)


@pytest.fixture
def logs_in(broker):
    return lambda *login: can_log_in(port_of(broker, "SASL_PLAINTEXT"), *login)


def test_the_admin_client_keeps_acls_users_and_quotas(broker, client):
    check_acls(client)
    check_users(client, port_of(broker, "SASL_PLAINTEXT"))
    check_quotas(client)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda admin: admin.create_acls([Acl("alice", "read", "topic", "t")]), "as User:alice"),
        (lambda admin: admin.create_acls([Acl("User:a", "Read", "topic", "t")]), "one of all, read"),
        (lambda admin: admin.create_acls(Acl("User:a", "read", "topic", "t")), "takes a list"),
        (lambda admin: admin.create_acls([AclFilter()]), "is no ACL"),
        (lambda admin: admin.delete_acls([Acl(None, "read", "topic", "t")]), "neither a whole Acl"),
        (lambda admin: admin.delete_acls([Acl("User:a", "any", "topic", "t")]), "is no Operation"),
        (lambda admin: admin.set_password("a", ""), "empty"),
        (lambda admin: admin.set_password("a", b"hunter2"), "not text"),
        (lambda admin: admin.set_password("a", "hunter2", ["PLAIN"]), "SCRAM-SHA-256 or"),
        (lambda admin: admin.set_password("a", "hunter2", iterations=10**9), "4096 to 16384"),
        (lambda admin: admin.alter_quotas(QuotaEntity(""), {"producer_byte_rate": 1}), "with a name"),
        (lambda admin: admin.alter_quotas(QuotaEntity("a"), {"producer_byte_rate": float("nan")}), "above 0"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_sent(client, call, message):
    with pytest.raises(InvalidUse, match=message) as caught:
        call(client)
    assert "hunter2" not in str(caught.value)


def test_a_user_is_created_changed_and_deleted(ottla, logs_in):
    assert ottla("users create erin --mechanism scram-sha-256 --iterations 5000", input="one\n").output
    assert "exists" in ottla("users create erin", 1, input="other").stderr
    assert logs_in("erin", SHA_256, "one")
    assert "two" not in ottla("users password erin", input="two").output
    assert [logs_in("erin", SHA_256, word) for word in ("one", "two")] == [False, True]
    assert ottla.rows("users list")[1:] == [["erin", SHA_256, "5000"]]
    ottla("users delete erin", Exit.NOT_CONFIRMED)
    ottla("users delete erin --yes")
    assert ottla.json("users list") == []
    ottla("users delete erin --yes", Exit.NOT_FOUND)
    ottla("users password erin", Exit.NOT_FOUND, input="x")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_password_file_is_read_however_it_was_saved(ottla, logs_in, tmp_path, encoding):
    (file := tmp_path / "password").write_bytes("pä ss\r\n\r\n".encode(encoding))
    ottla(f"users create erin --password-file {file}")
    assert logs_in("erin", SHA_512, "pä ss")


@pytest.mark.parametrize("content", [b"", b"\n", b"hunter2\nmore", b"hunter2 \n", b"hunter2\xe4", b"hunter2" * 999])
def test_what_is_not_one_password_is_refused_and_not_shown(ottla, content):
    assert "hunter2" not in ottla("users create erin", 1, input=content).output
    assert ottla.json("users list") == []


def test_a_person_is_asked_twice_and_sees_nothing(ottla, logs_in):
    keyboard, terminal = pty.openpty()
    command = [sys.executable, "-m", "ottla", "users", "create", "erin", "-b", ottla.bootstrap]
    with subprocess.Popen(command, stdin=terminal, stderr=subprocess.PIPE, start_new_session=True) as child:
        for prompt in (b"New password for 'erin': ", b"\nOnce more: "):
            assert child.stderr.read(len(prompt)) == prompt
            os.write(keyboard, b"hunter2\n")
        child.stderr.read()
    os.write(terminal, b".")
    assert os.read(keyboard, 100) == b"."
    os.close(keyboard), os.close(terminal)
    assert logs_in("erin", SHA_512, "hunter2")


def test_acls_are_added_by_role_listed_where_they_bear_and_removed(ottla):
    ottla("acls add shop --producer -t orders --transactional-id 'shop-*'")
    ottla("acls add User:billing --consumer -t 'ord*' -g billing --host 10.0.0.0/8")
    assert ottla("acls add '*' --deny -o Delete,alter-configs -t '*'").stdout.count("Added: deny") == 2
    assert ottla.rows("acls list billing -t orders")[1:] == [
        ["User:*", "deny", "alter_configs", "topic", "*", "*"],
        ["User:*", "deny", "delete", "topic", "*", "*"],
        ["User:billing", "allow", "describe", "topic", "ord*", "10.0.0.0/8"],
        ["User:billing", "allow", "read", "topic", "ord*", "10.0.0.0/8"],
    ]
    assert "allow write on topic orders to User:shop" in ottla("acls remove shop", Exit.NOT_CONFIRMED).stderr
    assert [acl["operation"] for acl in ottla.json("acls remove shop -t orders -o create -y")] == ["create"]
    assert len(ottla.json("acls remove shop -y")) == 4
    ottla("acls remove '*' -y", Exit.NOT_FOUND)
    assert len(ottla.json("acls remove '*' --deny -y")) == 2
    assert {acl["principal"] for acl in ottla.json("acls list")} == {"User:billing"}


@pytest.mark.parametrize(
    "line",
    [
        "acls add a -t t",
        "acls add a --producer",
        "acls add '' -t t -o read",
        "acls add a -g g -o write",
        "acls add a -t t -o reed",
        "acls add a -t a,b -o read",
        "acls add a -t t -o read --host example.com",
        "acls add a --consumer -t t --cluster",
        "acls remove a -o read -y",
        "users create User:a",
        "quotas set --produce 1MB",
        "quotas set --user '' --produce 1MB",
        "quotas set --user a --produce 0",
        "quotas set --user a --default-user --fetch 1",
    ],
)
def test_a_command_that_would_not_do_what_was_meant_is_refused(ottla, line):
    ottla(line, Exit.USAGE)


def test_quotas_are_set_listed_and_removed(ottla, client):
    ottla("quotas set --user alice --produce 1MiB --fetch 2MB/s")
    ottla("quotas set --default-user --client-id app --fetch 512")
    assert [row[:2] for row in ottla.rows("quotas list")[1:]] == [["<default>", "app"], ["alice", "-"]]
    ottla("quotas remove --user alice --produce")
    ottla("quotas remove --user alice --produce", Exit.NOT_FOUND)
    ottla("quotas remove --default-user --client-id app")
    assert ottla.json("quotas list") == [{"user": "alice", "client_id": None, "quotas": {"consumer_byte_rate": 2e6}}]


def test_kafka_acls_removes_only_what_is_named_and_confirmed(sh, client, monkeypatch):
    sh("acls --add --allow-principal User:a --deny-principal User:b --operation Read --topic t")
    assert "--allow-principal" in sh("acls --remove --force --operation Write --topic t", 1).stderr
    for answer, code, left in (("", 1, 2), ("n\n", 0, 2), ("y\n", 0, 1)):
        monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
        sh("acls --remove --allow-principal User:a --operation Read --topic t", code)
        assert len(client.list_acls()) == left


def test_kafka_configs_sets_passwords_and_never_shows_one(sh, logs_in):
    sh(f"configs --alter --user erin --add-config '{SHA_256}=[iterations=8192,password=a=b,c],{SHA_512}=[password=d]'")
    assert logs_in("erin", SHA_256, "a=b,c")
    assert logs_in("erin", SHA_512, "d")
    for slip in ("SCRAM-SHA-1=[password=hunter2]", f"{SHA_256}=[pasword=hunter2]", f"{SHA_256}=[password=a hunter2]"):
        assert "hunter2" not in "".join(sh(f"configs --alter --user erin --add-config {slip}", 1)[1:])


def test_a_new_users_salt_looks_like_the_one_made_up_for_a_stranger(start_broker):
    broker = start_broker({"initial.user.name": "first", "initial.user.password": "x"})
    with Admin(f"127.0.0.1:{broker.port}") as admin:
        admin.set_password("erin", "x")
    real, decoy = (broker.broker.services.passwords.credential(SCRAMS[0], user) for user in ("erin", "absent"))
    assert (len(real.salt), real.salt.isalnum(), real.iterations) == (len(decoy.salt), True, decoy.iterations)


def test_random_acls_come_back_as_they_went_and_each_deletes_only_itself(client):
    pick = random.Random(11).choice
    acls = {
        Acl(
            pick(["User:*", "User:a", "User:CN=é,O=b"]),
            pick(APPLICABLE[kind := pick(list(APPLICABLE))]),
            kind,
            "" if kind == "cluster" else pick(["*", "t", "t-", "订 单"]),
            pick(["literal", "prefixed"]),
            pick(["allow", "deny"]),
            pick(["*", "::1"]),
        )
        for _ in range(200)
    }
    client.create_acls(acls)
    assert set(listed := client.list_acls()) == acls
    assert client.delete_acls(listed[::2]) == listed[::2]
    assert client.list_acls() == listed[1::2]
