"""The Java client and Kafka's tools against Ottla, and one Apache Kafka against our client and our guards."""

import base64
import re
import shlex
import subprocess
import time

import javaproperties
import pytest
from cryptography import x509

from ottla import Admin
from ottla.net.tls.options import BadTlsSetup, TlsOptions
from ottla.net.tls.stores import read_trusted
from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.acls import DescribeAclsRequest
from ottla.testing import Cluster, Security
from tests.differential.run import Reference
from tests.ecosystem.builds import PROGRAMS
from tests.ecosystem.driver import Driver
from tests.ecosystem.tools import Tools
from tests.security.administering import TOOL_LINES, check_acls, check_quotas, check_users
from tests.security.own_client import WAYS, check_refusals, options_for, round_trip
from tests.security.samples import DENIALS, fields, samples, set_scene
from tests.support.java import require_java
from tests.support.processes import HOST, free_ports
from tests.support.scripting import Scripts
from tests.support.security import PROTOCOLS, any_acl, create_user, grant, jaas, log_in, port_of, secured
from tests.support.waiting import wait_until
from tests.support.wire import Wire

pytestmark = pytest.mark.slow

# Users who are each allowed a part of what the samples ask.
PROFILES = {
    "nobody": [],
    "describer": ["Describe topic *", "Describe group *", "Describe transactional_id *", "Describe cluster"],
    "member": ["Read group g", "Read group modern", "Delete group other", "Write transactional_id x"],
    "reader": ["Read topic t", "DescribeConfigs topic t", "DescribeConfigs group g", "IdempotentWrite cluster"],
    "writer": ["Write topic *", "deny Describe topic t", "Create topic new*"],
    "peer": ["ClusterAction cluster", "DescribeConfigs cluster"],
}


def test_java_logs_in_by_each_mechanism_and_kafkas_tools_keep_users_and_acls(start_broker, keys, tmp_path):
    def run(tool, listener, *arguments):
        address = f"{HOST}:{port_of(broker, listener)}"
        code, *encoded = driver.call(tool, "--bootstrap-server", address, *" ".join(arguments).split())
        return int(code), base64.b64decode("".join(encoded)).decode()

    def config_for(protocol, mechanism):
        lines = [f"security.protocol={protocol}", "ssl.truststore.type=PEM", f"ssl.truststore.location={keys.trust}"]
        if mechanism:
            lines += [f"sasl.mechanism={mechanism}", f"sasl.jaas.config={jaas(mechanism, 'bob')}"]
        else:
            lines += ["ssl.keystore.type=PEM", f"ssl.keystore.location={keys.client}"]
        (file := tmp_path / "client.properties").write_text("\n".join(lines))
        return f"--command-config {file}"

    require_java()
    broker = start_broker({"connections.max.reauth.ms": 2000})
    (admin := broker.connect()).create_topic("t")
    with Driver(PROGRAMS["tools"](), tmp_path) as driver:
        for scram in ("SCRAM-SHA-256", "SCRAM-SHA-512"):
            assert (
                run("ConfigCommand", "PLAINTEXT", f"--alter --user bob --add-config {scram}=[password=bob-secret]")[0]
                == 0
            )
        users = "--allow-principal User:bob --allow-principal User:CN=carol"
        assert run("AclCommand", "PLAINTEXT", f"--add {users} --producer --topic t")[0] == 0
        listed = run("AclCommand", "PLAINTEXT", "--list --topic t --resource-pattern-type match")[1]
        assert "(principal=User:bob, host=*, operation=WRITE, permissionType=ALLOW)" in listed
        produce = "--topic t --record-size 10 --num-records"
        for count, (protocol, mechanism) in enumerate(WAYS, 1):
            _, output = run(
                "ProducerPerformance", protocol, config_for(protocol, mechanism), produce, "1 --throughput -1"
            )
            assert admin.list_offset("t").offset == count, output
        paced = "100 --throughput 10 --print-metrics"  # Its ten seconds begin before the login, and the session after.
        _, output = run("ProducerPerformance", protocol, config_for(protocol, mechanism), produce, paced)
        renewals = re.search(r"producer-metrics:successful-reauthentication-total\S+ +: (\S+)", output)
        assert float(renewals[1]) >= 1, output
        assert run("AclCommand", "PLAINTEXT", f"--remove --force {users} --producer --topic t")[0] == 0
        code, output = run("TopicCommand", protocol, config_for(protocol, mechanism), "--create --topic t")
        assert (code, "TopicAuthorizationException" in output or "ACLs do not allow" in output) == (1, True), output

        for protocol in ("SSL", "SASL_SSL"):
            with Cluster(security=Security(protocol, users={"bob": 'a"b'})) as cluster:
                cluster.create_topic("theirs")
                properties = cluster.client_properties("bob", "java")
                (file := tmp_path / "cluster.properties").write_text(javaproperties.dumps(properties))
                assert "theirs" in Tools(driver, cluster.bootstrap_servers)(f"topics --list --command-config {file}")

        theirs, ours = Tools(driver, f"{HOST}:{start_broker().port}"), Scripts(f"{HOST}:{start_broker().port}")
        for line in TOOL_LINES:  # Kafka's tools print in no fixed order.
            assert _lines(ours(line).stdout) == _lines(theirs(line)), line


def _lines(output):
    return sorted(line.strip(" ") for line in output.splitlines() if line.strip())


def test_the_command_that_converts_a_jks_file_works(keys, tmp_path):
    require_java()
    store = ["-keystore", jks := str(tmp_path / "trust store.jks"), "-storetype", "JKS", "-storepass", "secret"]
    subprocess.run(["keytool", "-importcert", "-noprompt", "-file", keys.trust, *store], check=True)
    with pytest.raises(BadTlsSetup, match="JKS") as caught:
        read_trusted(TlsOptions(ssl_truststore_location=jks))
    command = shlex.split(str(caught.value).rpartition(": ")[2])
    subprocess.run([*command, "-srcstorepass", "secret", "-deststorepass", "secret"], check=True)
    converted = TlsOptions(ssl_truststore_location=command[-3], ssl_truststore_password="secret")
    assert x509.load_der_x509_certificate(read_trusted(converted)) == keys.authority.own.certificate


def refusals(port, scene):
    """For each user, sample and version: where the response denies something, and the operations that it reports."""
    found = {}
    for user in PROFILES:
        with Wire(port) as wire:
            assert not log_in(wire, user).error_code
            for number, sample in enumerate(samples(scene)):
                for version in sample.versions:
                    response = wire.call(sample.api, sample.request, version)
                    codes = {one for one in fields(response, "error_code") if one[1] in DENIALS}
                    operations = {one for one in fields(response, "authorized_operations") if one[1] >= 0}
                    is_empty = sample.listing and sample.is_refused(response)
                    found[user, sample.api.name, number, version] = (codes, operations, is_empty)
    return found


def test_kafka_lets_our_client_in_and_denies_what_ottla_denies(start_broker, keys, tmp_path):
    """One test, so that parallel workers do not each start a Kafka."""
    require_java()
    kafka, users = Reference(tmp_path / "kafka"), ("alice", *PROFILES)
    ports = dict(zip(PROTOCOLS, [kafka.port, *free_ports(3)], strict=True))
    settings = secured(keys, users, ports.values()) | {"listener.name.sasl_ssl.connections.max.reauth.ms": 8000}
    settings["listeners"] += f",CONTROLLER://{HOST}:{kafka.controller_port}"
    protocols = ",".join(["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in PROTOCOLS)])
    kafka.settings |= settings | {"listener.security.protocol.map": protocols}
    ottla = start_broker(secured(keys, users))
    with kafka, Wire(kafka.port) as wire:
        scenes = []
        for admin in (wire, ottla.connect()):
            scenes.append(set_scene(admin))
            create_user(admin, "alice")
            for user, rules in PROFILES.items():
                grant(admin, user, *rules) if rules else None
        for user in ("alice", "CN=carol"):
            grant(wire, user, "All topic own-*", "Read group own-*")
        last = DescribeAclsRequest(**any_acl(principal_filter="User:CN=carol"))
        wait_until(lambda: len(wire.call(apis.DESCRIBE_ACLS, last).resources) == 2, "Kafka to act on the ACLs")

        theirs = refusals(ports["SASL_PLAINTEXT"], scenes[0])
        ours = refusals(port_of(ottla, "SASL_PLAINTEXT"), scenes[1])
        differences = {key: (theirs[key], ours[key]) for key in theirs if theirs[key] != ours[key]}
        assert not differences, "\n".join(f"{key}: {both}" for key, both in differences.items())
        assert (
            sum(ErrorCode.TOPIC_AUTHORIZATION_FAILED in dict(codes).values() for codes, _, _ in theirs.values()) > 100
        )

        for number, (protocol, mechanism) in enumerate(WAYS):
            wire.create_topic(topic := f"own-{number}")
            round_trip(f"{HOST}:{ports[protocol]}", topic, options_for(keys, protocol, mechanism))
        check_refusals(keys, ports)
        with Admin(f"{HOST}:{kafka.port}") as admin:
            check_acls(admin)
            check_users(admin, ports["SASL_PLAINTEXT"])
            check_quotas(admin)
        with Admin(f"{HOST}:{ports['SASL_SSL']}", **options_for(keys, "SASL_SSL", "SCRAM-SHA-512")) as admin:
            admin.list_topics()
            connections, began_s = dict(admin._core._cluster._connections), time.monotonic()
            wait_until(lambda: admin.list_topics() and time.monotonic() > began_s + 8.5, "a session to pass", 60, 0.05)
            assert not any(one.channel.is_closed for one in connections.values())
