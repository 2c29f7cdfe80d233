"""confluent-kafka, kafka-python and our own client, by each protocol and mechanism, with ACLs on."""

import asyncio
import contextlib
from pathlib import Path

import confluent_kafka
import kafka
import msgspec
import pytest

from ottla import Admin, BrokerError, Consumer, InvalidUse, NotDelivered, Producer
from ottla.client.config import ClientConfig
from ottla.client.connection import Address, Connection
from ottla.client.errors import AuthenticationFailed, Disconnected, ProtocolMismatch, UntrustedCertificate
from ottla.client.options import resolve
from ottla.host import system_host
from ottla.protocol import apis
from ottla.protocol.messages.metadata import MetadataRequest, WantedTopic
from tests.security.own_client import WAYS, check_refusals, options_for, round_trip
from tests.support.brokers import MovableClock
from tests.support.security import PROTOCOLS, create_user, grant, jaas, password_of, port_of
from tests.support.wire import Wire

every_way = pytest.mark.parametrize(("protocol", "mechanism"), WAYS)


@pytest.fixture(scope="module", autouse=True)
def users(broker):
    with Wire(broker.port) as wire:
        create_user(wire, "alice")
        for user in ("alice", "CN=carol"):
            grant(wire, user, "Read topic test_*", "Write topic test_*", "Read group test_*")


@pytest.fixture
def topic(admin, request):
    admin.create_topic(name := request.node.name.replace("[", "-").replace("]", ""))
    return name


def address_of(broker, listener):
    return f"127.0.0.1:{port_of(broker, listener)}"


@every_way
def test_ours(broker, keys, topic, protocol, mechanism):
    round_trip(address_of(broker, protocol), topic, options_for(keys, protocol, mechanism))


@every_way
def test_confluent_kafka(broker, keys, topic, protocol, mechanism):
    options = {"bootstrap.servers": address_of(broker, protocol), "security.protocol": protocol}
    if protocol.endswith("SSL"):
        options |= {"ssl.ca.location": keys.trust}
    if mechanism:
        options |= {"sasl.mechanism": mechanism, "sasl.username": "alice", "sasl.password": password_of("alice")}
    else:
        options |= {"ssl.certificate.location": keys.client, "ssl.key.location": keys.client}
    producer = confluent_kafka.Producer(options)
    producer.produce(topic, b"hello")
    assert producer.flush(30) == 0
    with contextlib.closing(confluent_kafka.Consumer(options | {"group.id": topic, "fetch.wait.max.ms": 10})) as reader:
        reader.assign([confluent_kafka.TopicPartition(topic, 0, 0)])
        assert reader.poll(30).value() == b"hello"


@every_way
def test_kafka_python(broker, keys, topic, protocol, mechanism):
    options = {
        "bootstrap_servers": address_of(broker, protocol),
        "security_protocol": protocol,
        "ssl_cafile": keys.trust,
    }
    if mechanism:
        options |= {"sasl_mechanism": mechanism, "sasl_plain_username": "alice", "sasl_plain_password": "alice-secret"}
    else:
        options |= {"ssl_certfile": keys.client, "ssl_keyfile": keys.client}
    with contextlib.closing(kafka.KafkaProducer(**options)) as producer:
        assert producer.send(topic, b"hello").get(30).offset == 0
    reader = kafka.KafkaConsumer(topic, auto_offset_reset="earliest", fetch_max_wait_ms=10, **options)
    with contextlib.closing(reader):
        assert next(reader).value == b"hello"


def test_ours_says_why_it_is_not_let_in(broker, keys):
    check_refusals(keys, {protocol: port_of(broker, protocol) for protocol in PROTOCOLS})


def test_a_producer_and_a_consumer_report_a_wrong_password_and_a_missing_acl(broker, admin, keys):
    admin.create_topic("forbidden")
    address, good = address_of(broker, "SASL_SSL"), options_for(keys, "SASL_SSL")
    for options, kind, message in (
        (good | {"sasl_password": "wrong"}, AuthenticationFailed, "refused the user"),
        (good, BrokerError, "TOPIC_AUTHORIZATION_FAILED.*Ask for an ACL"),
    ):
        with pytest.raises((kind, NotDelivered), match=message) as caught, Producer(address, **options) as producer:
            producer.send("forbidden", b"a").result()
        assert isinstance(caught.value.__cause__ or caught.value, kind)
        with (
            pytest.raises(kind, match=message),
            Consumer(address, "forbidden", group_id="test_", **options) as consumer,
        ):
            consumer.poll(20)


def test_ours_checks_the_name_and_the_date_and_the_mechanism(start_broker, keys, tmp_path):
    def list_topics(listener, **options):
        with Admin(address_of(broker, listener), **options_for(keys, listener) | options) as admin:
            return admin.list_topics()

    path = tmp_path / "own.pem"
    elsewhere = keys.authority.issue(hosts=["elsewhere.example"]).save_pem(path)
    broker = start_broker({"ssl.keystore.location": elsewhere, "sasl.enabled.mechanisms": "SCRAM-SHA-256"})
    with pytest.raises(UntrustedCertificate, match="Dial a name that it is for"):
        list_topics("SSL")
    assert list_topics("SSL", ssl_endpoint_identification_algorithm="") == []
    keys.authority.issue(days=-1).save_pem(path)
    with pytest.raises(UntrustedCertificate, match=r"expired\. Renew it"):
        list_topics("SSL")
    with pytest.raises(ProtocolMismatch, match=r"does not offer PLAIN.*SCRAM-SHA-256"):
        list_topics("SASL_PLAINTEXT")


def test_ours_logs_in_again_on_the_same_connection_and_keeps_its_order(start_broker, keys):
    broker = start_broker({"connections.max.reauth.ms": 100_000})
    create_user(broker.connect(), "bob")

    async def converse():
        host = msgspec.structs.replace(system_host(), clock=MovableClock())
        config = ClientConfig(bootstrap_servers="", **options_for(keys, "SASL_SSL", "SCRAM-SHA-256", "bob"))
        connection = await Connection.open(host, Address("localhost", port_of(broker, "SASL_SSL")), config)
        with contextlib.closing(host.workers), contextlib.closing(connection.channel):
            for _ in range(3):
                host.clock.skip(70_000)
                broker.skip_clock(70_000)
                asked = [connection.start(apis.METADATA, MetadataRequest([WantedTopic(name=name)])) for name in "abc"]
                assert [(await one).topics[0].name for one in asked] == list("abc")
            create_user(broker.connect(), "bob", password="changed")
            host.clock.skip(70_000)
            with pytest.raises(Disconnected, match="logging in again failed"):
                await connection.call(apis.METADATA, MetadataRequest())

    asyncio.run(converse())


def test_a_java_clients_file_is_honoured_and_shows_no_secret(broker, keys, tmp_path):
    store = keys.authority.own.save_pkcs12(tmp_path / "trust.p12", "store-secret")
    (file := tmp_path / "client.properties").write_text(
        f"security.protocol=sasl_ssl\nsasl.mechanism=SCRAM-SHA-256\nsasl.jaas.config={jaas('SCRAM', 'alice')}\n"
        f"ssl.truststore.location={store}\nssl.truststore.password=store-secret\nssl.truststore.type=PKCS12\n"
        "ssl.protocol=TLSv1.2\nssl.enabled.protocols=TLSv1.2,TLSv1.1\nssl.endpoint.identification.algorithm=HTTPS\n"
    )
    with Admin(address_of(broker, "SASL_SSL"), config_file=file, ssl_truststore_location=Path(store)) as admin:
        assert admin.describe_cluster().brokers
    config = resolve(ClientConfig, "a:1", {"config_file": file})
    assert "-secret" not in f"{config} {config!r} {config.__rich_repr__()} {config.security}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ssl.cipher.suites=hunter2", "line 1: Ottla cannot honour the security setting ssl.cipher.suites"),
        ("sasl.login.callback.handler.class=hunter2", "cannot honour"),
        ("securty.protocol=SSL", "Did you mean security.protocol"),
        ("SECURITY_PROTOCOL=SSL", "Did you mean security.protocol"),
        ("sasl.mechanism=GSSAPI", "it must be one of"),
        ("sasl.username=a\nsasl.password=hunter2", "security_protocol is PLAINTEXT"),
        ("security.protocol=SASL_PLAINTEXT\nssl.ca.location=ca.pem", "Set that to SSL or SASL_SSL"),
        ("security.protocol=SASL_PLAINTEXT", "needs a user"),
        ("security.protocol=SASL_PLAINTEXT\nsasl.jaas.config=hunter2", "sasl_jaas_config cannot be used"),
        ("security.protocol=SSL\nssl.ca.location=/no/such.pem", "cannot read the trust store"),
    ],
)
def test_a_security_option_that_cannot_be_honoured_is_refused(tmp_path, text, message):
    (file := tmp_path / "client.properties").write_text(text)
    with pytest.raises(InvalidUse, match=message) as caught:
        resolve(ClientConfig, "a:1", {"config_file": file})
    assert "hunter2" not in str(caught.value)
