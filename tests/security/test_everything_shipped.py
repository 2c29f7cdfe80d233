"""Every command, script and kind of app, over SASL_SSL with ACLs on. Each feature has only what docs/acls.md lists."""

import contextlib
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import click
import javaproperties
import pytest

from ottla import Acl, Admin, App, Outbox, Producer
from ottla.cli.exits import Exit
from ottla.cli.scripts import run_script, script_names
from ottla.testing import Cluster, Security
from tests.security.own_client import options_for
from tests.support.operating import Operator
from tests.support.security import AUTHORIZER, jaas
from tests.support.waiting import wait_until
from tools.command_reference import contexts

PAGE = Path(__file__).parents[2] / "docs" / "acls.md"
USERS = ("nobody", "app", "redriver", "ingest", "sink", "sender", "watcher")
RUNS_UNTIL_STOPPED = {"scheduler", "console"}

# In order. After an arrow comes the exit code, where that is not 0.
COMMANDS = [
    "topics create swept --partitions 2",
    "topics list",
    "topics describe swept",
    "topics alter swept --partitions 3",
    "configs alter --topic swept retention.ms=-1",
    "configs describe --topic swept",
    "produce swept {folder}/lines.log",
    "consume swept --group swept --from-beginning --max-records 2",
    "export swept --output {folder}/export.jsonl",
    "import swept {folder}/export.jsonl",
    "ingest {folder}/lines.log --topic swept --once",
    "sink swept {folder}/sunk --once",
    "groups list",
    "groups describe swept",
    "groups reset swept --topic swept --to-earliest --yes",
    "groups delete swept --yes",
    "transactions list --all",
    "transactions abort absent --yes -> 4",
    "dlt list",
    "dlt redrive swept --yes",
    "delayed list",
    "delayed cancel swept absent -> 4",
    "doctor --topic swept --watch 10ms",
    "cluster status",
    "cluster rebalance --dry-run",
    "cluster drain 1 --dry-run -> 1",
    "cluster elect --yes",
    "cluster moves",
    "perf --records 20 --latency-records 2",
    "users create swept --password-file {folder}/password",
    "users password swept --password-file {folder}/password",
    "users list",
    "users delete swept --yes",
    "acls add swept --producer --topic swept",
    "acls list",
    "acls remove swept --yes",
    "quotas set --user swept --fetch 1MB",
    "quotas list",
    "quotas remove --user swept",
    "topics truncate swept --before-offset 0 --yes",
    "topics delete swept --yes",
]


@pytest.fixture(scope="module")
def cluster():
    with Cluster(security=Security(users=USERS, acls=[]), auto_create_topics_enable=False) as cluster:
        yield cluster


@pytest.fixture
def login(cluster, tmp_path):
    def write(user):
        lines = (f"{key}={value}\n" for key, value in cluster.client_properties(user, "java").items())
        (file := tmp_path / f"{user}.properties").write_text("".join(lines))
        return str(file)

    return write


@pytest.fixture
def acting_as(cluster, login):
    def operator(user):
        (ottla := Operator(cluster.bootstrap_servers)).environment["OTTLA_COMMAND_CONFIG"] = login(user)
        return ottla

    return operator


@pytest.fixture
def grant_as_documented(acting_as, caplog):
    """Runs the page's commands for a user. With them, nothing may be denied."""

    def grant(user):
        lines = re.findall(rf"^ottla (acls add {user} [^#\n]*)", PAGE.read_text(), re.MULTILINE)
        assert lines
        for line in lines:
            acting_as("admin")(line)

    yield grant
    assert not [record.getMessage() for record in caplog.get_records("call") if "denied" in record.getMessage()]


def test_the_sweep_has_every_command_that_talks_to_a_cluster():
    talking = {
        context.command_path.removeprefix("ottla ")
        for context in contexts()
        if not isinstance(context.command, click.Group) and "command_config" in [p.name for p in context.command.params]
    }
    assert {
        name for name in talking if not any(f"{line} ".startswith(f"{name} ") for line in COMMANDS)
    } <= RUNS_UNTIL_STOPPED


@pytest.mark.slow
def test_every_command_works_for_the_admin_and_fails_cleanly_for_a_stranger(acting_as, tmp_path):
    (tmp_path / "lines.log").write_text("one\ntwo\n")
    (tmp_path / "password").write_text("new")
    admin, nobody, stranger = map(acting_as, ("admin", "nobody", "app"))
    file = Path(stranger.environment["OTTLA_COMMAND_CONFIG"])
    file.write_text(file.read_text().replace("app-secret", "hunter2"))
    for entry in COMMANDS:
        line, _, code = entry.format(folder=tmp_path).partition(" -> ")
        refusal = stranger(line, Exit.FAILED).output
        assert ("refused the user 'app'" in refusal, "hunter2" in refusal) == (True, False), line
        unprivileged = nobody(line, None)
        assert unprivileged.exit_code != Exit.UNREACHABLE, unprivileged.output
        result = admin(line, int(code or 0))
        assert "AUTHORIZATION" not in result.output, line


def test_every_script_works(cluster, login, monkeypatch, capfd):
    cluster.create_topic("scripted")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"hello\n")))
    lines = {
        "console-producer --topic scripted": "",
        "console-consumer --topic scripted --group scripted --from-beginning --max-messages 1": "hello",
        "simple-consumer-shell --topic scripted --partition 0 --no-wait-at-logend": "hello",
        "topics --list": "scripted",
        "configs --describe --entity-type users": "watcher",
        "consumer-groups --list": "scripted",
        "acls --add --allow-principal User:x --topic scripted": "Adding",
    }
    talking = {name for name in script_names() if not name.startswith("kafka-server-")}
    assert {f"kafka-{line.split()[0]}.sh" for line in lines} == talking
    for line, wanted in lines.items():
        tool, *flags = (
            f"{line} --bootstrap-server {cluster.bootstrap_servers} --command-config {login('admin')}".split()
        )
        assert run_script(f"kafka-{tool}.sh", flags) == 0, line
        assert wanted in capfd.readouterr().out, line


def test_a_listener_and_a_redrive_need_only_their_acls(cluster, acting_as, login, grant_as_documented):
    for topic in ("orders", "invoices"):
        cluster.create_topic(topic)
    for user in ("app", "redriver"):
        grant_as_documented(user)
    with Producer(cluster.bootstrap_servers, **cluster.client_options()) as producer:
        for value in (b"good", b"good", b"bad"):
            producer.send("orders", value)

    def bill(order: bytes, out: Outbox):
        if order == b"bad":
            raise ValueError(order)
        out.send("invoices", order)

    ways = [{"retry_topics": [0.01], "order": None}, {"dedupe_by": bytes, "dedupe_window": 60, "exactly_once": True}]
    for options, invoices, letters in zip(ways, (2, 3), (1, 2), strict=True):
        (app := App(config_file=login("app"))).listener("orders", group_id="billing", **options)(bill)
        with app:
            cluster.records("orders-dlt", at_least=letters, committed_only=True)
            assert len(cluster.records("invoices", at_least=invoices, committed_only=True)) == invoices
        if letters == 1:
            acting_as("admin")("groups reset billing --topic orders --to-earliest --yes")
    acting_as("redriver")("dlt redrive orders --yes")
    assert len(cluster.records("orders", committed_only=True)) == 5


def test_ingest_and_sink_need_only_their_acls(cluster, acting_as, grant_as_documented, tmp_path):
    cluster.create_topic("logs")
    (tmp_path / "shop.log").write_text("one\ntwo\n")
    for user, line in (("ingest", f"ingest {tmp_path}/shop.log --topic logs"), ("sink", f"sink logs {tmp_path}/out")):
        grant_as_documented(user)
        acting_as(user)(f"{line} --once")
    assert b"one\ntwo\n" in [file.read_bytes() for file in (tmp_path / "out").rglob("*") if file.is_file()]


def test_a_delayed_record_needs_only_its_acls(cluster, grant_as_documented):
    cluster.create_topic("reminders")
    grant_as_documented("sender")
    with Producer(cluster.bootstrap_servers, **cluster.client_options("sender")) as producer:
        producer.send("reminders", b"now", delay=0.01)
    assert cluster.records("reminders", at_least=1, committed_only=True)[0].value == b"now"


@pytest.mark.slow
def test_a_scheduler_and_an_app_run_as_processes_with_users_of_their_own(tmp_path):
    acls = [
        *(Acl("User:scheduler", "all", "topic", prefix, "prefixed") for prefix in ("ottla.delayed.", "ottla.pending.")),
        Acl("User:scheduler", "write", "topic", "due"),
        Acl("User:scheduler", "read", "group", "ottla.scheduler"),
        Acl("User:scheduler", "write", "transactional_id", "ottla.scheduler.", "prefixed"),
        Acl("User:app", "read", "topic", "due"),
        Acl("User:app", "read", "group", "g"),
        Acl("User:app", "write", "topic", "done"),
    ]
    (tmp_path / "relay.py").write_text(
        "import ottla\napp = ottla.App(config_file='app.properties')\n@app.listener('due', group_id='g')\n"
        "def relay(value: bytes, out: ottla.Outbox): out.send('done', value)"
    )
    security = Security(users=["scheduler", "app"], acls=acls)
    with Cluster(security=security, delay_scheduler_enable=False) as cluster, contextlib.ExitStack() as running:
        for topic in ("due", "done"):
            cluster.create_topic(topic)
        with Producer(cluster.bootstrap_servers, **cluster.client_options()) as producer:
            producer.send("due", b"late", delay=0.01)
        for user, line in (("scheduler", "scheduler --command-config scheduler.properties"), ("app", "run relay.py")):
            (tmp_path / f"{user}.properties").write_text(javaproperties.dumps(cluster.client_properties(user)))
            process = running.enter_context(
                subprocess.Popen([sys.executable, "-m", "ottla", *line.split()], cwd=tmp_path)
            )
            running.callback(process.kill)
        assert cluster.records("done", at_least=1, timeout=90)[0].value == b"late"


def test_looking_needs_only_its_acls(cluster, acting_as, grant_as_documented):
    cluster.create_topic("watched")
    acting_as("admin")("groups reset watched --topic watched --to-latest --yes")
    grant_as_documented("watcher")
    for line in ("topics describe watched", "groups describe watched", "transactions list", "cluster status"):
        acting_as("watcher")(line)
    acting_as("watcher")("doctor --topic watched --watch 10ms", None)


@pytest.mark.slow
def test_variables_secure_a_broker_whose_health_shows_and_whose_log_has_no_secret(keys, tmp_path):
    variables = {
        "KAFKA_LISTENERS": "SASL_SSL://127.0.0.1:0",
        "KAFKA_SSL_KEYSTORE_LOCATION": keys.authority.issue().save_pkcs12(tmp_path / "broker.p12", "store-secret"),
        "KAFKA_SSL_KEYSTORE_PASSWORD": "store-secret",
        "KAFKA_SSL_KEYSTOR_PASSWORD": "misspelt-secret",
        "KAFKA_SSL_TRUSTSTORE_LOCATION": keys.trust,
        "KAFKA_INITIAL_USER_NAME": "admin",
        "KAFKA_INITIAL_USER_PASSWORD": "admin-secret",
        "KAFKA_LISTENER_NAME_SASL__SSL_SCRAM___SHA___512_SASL_JAAS_CONFIG": jaas("SCRAM-SHA-512", "admin"),
        "KAFKA_AUTHORIZER_CLASS_NAME": AUTHORIZER,
        "KAFKA_SUPER_USERS": "User:admin",
    }
    health, log = tmp_path / "health", tmp_path / "log"
    command = [sys.executable, "-m", "ottla", "serve", f"--data-dir={tmp_path}/data", f"--health-file={health}"]
    with log.open("w") as out, subprocess.Popen(command, env=os.environ | variables, stdout=out, stderr=out) as broker:
        try:
            wait_until(lambda: "ready on" in log.read_text() or broker.poll() is not None, "the broker")
            ready = re.search(r"ready on \S*?(127.0.0.1:\d+)", log.read_text())
            assert ready, log.read_text()
            with Admin(ready[1], **options_for(keys, "SASL_SSL", "SCRAM-SHA-512", "admin")) as admin:
                (broker_id,) = (one.broker_id for one in admin.describe_cluster().brokers)
                described = repr(admin.describe_configs([broker_id]))
            wait_until(health.exists, "the health file")
        finally:
            broker.terminate()
    assert "ssl.keystore.password" in described
    assert "-secret" not in log.read_text() + described
