"""TLS listeners: the files that they read, the names that certificates give, and the bytes that pass."""

import os
import ssl
import subprocess
import sys
from random import Random

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat

from ottla.host.network import SystemNetwork
from ottla.net.tls.contexts import Contexts
from ottla.net.tls.options import BadTlsSetup, TlsOptions
from ottla.net.tls.principals import parse_rules, subject_of, user_name
from ottla.net.tls.stores import read_identity, read_trusted
from ottla.protocol import apis
from ottla.protocol.messages.metadata import MetadataRequest
from tests.support.certificates import Authority
from tests.support.security import grant, port_of, tls_wire
from tests.support.waiting import wait_until
from tests.support.wire import batch_of, fetch_request, produce_request, values_in


@pytest.fixture(scope="module")
def issued(keys):
    return keys.authority.issue()


def connect(broker, keys, identity):
    return tls_wire(port_of(broker, "SSL"), keys, identity)


def test_a_key_is_read_from_each_form_in_which_it_is_kept(issued, keys, tmp_path):
    def saved(text, encoding="ascii"):
        (path := tmp_path / f"{len(os.listdir(tmp_path))}.pem").write_bytes(text.encode(encoding))
        return str(path)

    key, chain = issued.key_pem(), keys.authority.own.certificate_pem + issued.certificate_pem
    old = issued.key_pem("pw", PrivateFormat.TraditionalOpenSSL)
    forms = [
        {"keystore_location": issued.save_pkcs12(tmp_path / "a.jks", "pw"), "keystore_password": "pw"},
        {"keystore_location": issued.save_pkcs12(tmp_path / "b.p12")},
        {"keystore_location": issued.save_pem(tmp_path / "c.pem", "pw"), "key_password": "pw"},
        {"keystore_location": saved(f"Bag Attributes\n{chain}{key}".replace("\n", "\r\n"), "utf-16")},
        {"keystore_location": saved(key + chain, "utf-8-sig"), "key_password": "not needed"},
        {"key_location": saved(old.replace("\n", "\r\n")), "certificate_location": saved(chain), "key_password": "pw"},
        *({"keystore_key": key.replace("\n", end), "keystore_certificate_chain": chain} for end in ("", " ", "\\n")),
    ]
    for form in forms:
        options = TlsOptions(**{f"ssl_{name}": value for name, value in form.items()})
        assert read_identity(options).chain[0] == issued.certificate, form
        Contexts(options, is_server=True)
    (tmp_path / "ca.der").write_bytes(der := issued.certificate.public_bytes(Encoding.DER))
    for path in (tmp_path / "ca.der", tmp_path / "b.p12", tmp_path / "c.pem"):
        assert read_trusted(TlsOptions(ssl_truststore_location=str(path))) == der


def test_a_key_that_cannot_be_used_is_refused_with_its_remedy(issued, keys, tmp_path):
    (tmp_path / "my store.jks").write_bytes(b"\xfe\xed\xfe\xed\0\0\0\2")
    (tmp_path / "empty").touch()
    store, locked = issued.save_pkcs12(tmp_path / "a.p12", "pw"), issued.save_pem(tmp_path / "a.pem", "pw")
    mistakes = {
        "keytool -importkeystore -srckeystore '.*my store.jks'": {"keystore_location": f"{tmp_path}/my store.jks"},
        "No such file": {"keystore_location": f"{tmp_path}/absent"},
        "neither PEM nor PKCS#12": {"keystore_location": f"{tmp_path}/empty"},
        "Set ssl.keystore.password": {"keystore_location": store, "keystore_password": "hunter2"},
        "Set ssl.key.password": {"keystore_location": locked, "key_password": "hunter2"},
        "no whole private key": {"keystore_location": keys.trust},
        "pair that belong together": {"key_location": keys.broker, "certificate_location": keys.client},
        "go together": {"key_location": keys.broker},
        "Save that in a file": {"keystore_location": issued.key_pem()},
        "both set": {"keystore_location": keys.broker, "keystore_key": issued.key_pem()},
        "needs a key": {},
        "whose certificates to trust": {"keystore_location": keys.broker, "client_auth": "required"},
    }
    for message, form in mistakes.items():
        with pytest.raises(BadTlsSetup, match=message) as caught:
            Contexts(TlsOptions(**{f"ssl_{name}": value for name, value in form.items()}), is_server=True)
        assert not any(secret in str(caught.value) for secret in ("hunter2", "PRIVATE"))


def test_a_subject_is_spelled_as_java_spells_it(keys):
    name = x509.Name.from_rfc4514_string("E=a@b,CN=Ann\\, B=C,O=Caf\u00e9,C=SE", {"E": x509.NameOID.EMAIL_ADDRESS})
    subject = subject_of(keys.authority.issue(name).certificate.public_bytes(Encoding.DER))
    assert subject == "1.2.840.113549.1.9.1=#1603614062,CN=Ann\\, B\\=C,O=Caf\u00e9,C=SE"


def test_the_first_rule_that_matches_the_whole_subject_gives_the_name():
    rules = parse_rules(r"RULE:^CN=(.*?),OU=a\/b$/$1\/x/U, RULE:CN=(?<n>\w+),O=(\w+)/${n}@$2/L,RULE:CN=z/zed/")
    subjects = ["CN=Ann,OU=a/b", "CN=Ann,O=Acme", "CN=z", "CN=zz"]
    assert [user_name(rules, subject) for subject in subjects] == ["ANN/X", "ann@acme", "zed", None]


def test_a_certificate_is_a_principal_and_a_stranger_gets_no_further(start_broker, keys, tmp_path, caplog):
    broker = start_broker({"ssl.principal.mapping.rules": "RULE:^CN=(c.*)$/$1/U"})
    (admin := broker.connect()).create_topic("t")
    grant(admin, "CAROL", "Write topic t")
    with connect(broker, keys, keys.client) as wire:
        assert (wire.produce("t", batch_of(b"a")).error_code, wire.fetch("t", 0).error_code) == (0, 29)
    forged = Authority().issue("CN=carol").save_pem(tmp_path / "forged.pem")
    for identity in (None, forged, keys.broker):
        with connect(broker, keys, identity) as wire, pytest.raises((ssl.SSLError, ConnectionError)):
            wire.call(apis.METADATA, MetadataRequest())
    wait_until(lambda: caplog.text.count("refused 127.0.0.1 on the listener SSL") == 3, "three lines in the log", 20)


def test_a_chain_that_is_cut_short_is_refused(issued, keys, tmp_path):
    whole = issued.key_pem() + issued.certificate_pem + keys.authority.own.certificate_pem
    (path := tmp_path / "cut.pem").write_text(whole[:-100])
    with pytest.raises(BadTlsSetup, match="without its END line"):
        read_identity(TlsOptions(ssl_keystore_location=str(path)))


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_locked_key_in_the_old_format_is_read_with_any_line_ends(issued, tmp_path, line_end):
    text = issued.key_pem("secret", PrivateFormat.TraditionalOpenSSL) + issued.certificate_pem
    (path := tmp_path / "old.pem").write_text(text, "utf-8-sig", newline=line_end)
    identity = read_identity(TlsOptions(ssl_keystore_location=str(path), ssl_key_password="secret"))
    assert identity.chain == [issued.certificate]


def test_large_replies_reach_a_slow_reader_whole_and_never_by_sendfile(broker, admin, keys, monkeypatch):
    admin.create_topic("large")
    grant(admin, "CN=carol", "All topic large")
    monkeypatch.setattr(SystemNetwork, "send_file", None)
    values = [Random(seed).randbytes(900_000) for seed in range(4)]
    with connect(broker, keys, keys.client) as wire:
        assert [wire.produce("large", batch_of(value)).base_offset for value in values] == [0, 1, 2, 3]
        for _ in range(4):  # More than the sockets hold.
            wire.send(apis.FETCH, fetch_request("large", 0, partition_max_bytes=8 << 20), 12)
        assert all(values_in(wire.receive().responses[0].partitions[0].records) == values for _ in range(4))


def test_what_a_client_sent_before_it_left_is_written(broker, admin, keys):
    admin.create_topic("parting")
    grant(admin, "CN=carol", "Write topic parting")
    with connect(broker, keys, keys.client) as wire:
        request = produce_request("parting", batch_of(b"a"), acks=0)
        wire.socket.sendall(b"".join(wire.frame(apis.PRODUCE, request, 12, replies=False) for _ in range(500)))
    wait_until(lambda: admin.list_offset("parting").offset == 500, "every record", 20)


def test_a_replaced_certificate_is_used_without_a_restart_unless_it_is_broken(start_broker, keys, tmp_path, caplog):
    def subject():
        with connect(broker, keys, keys.client) as wire:
            return subject_of(wire.socket.getpeercert(binary_form=True))

    path = tmp_path / "own.pem"
    broker = start_broker({"listener.name.ssl.ssl.keystore.location": keys.authority.issue("CN=old").save_pem(path)})
    with connect(broker, keys, keys.client) as earlier:
        path.write_text("half a file")
        assert [subject(), subject()] == ["CN=old"] * 2
        assert caplog.text.count("keeping the earlier TLS certificates") == 1
        keys.authority.issue("CN=new").save_pem(path)
        assert subject() == "CN=new"
        assert earlier.call(apis.METADATA, MetadataRequest()).brokers


def test_a_plaintext_broker_does_not_import_cryptography(tmp_path):
    program = (
        "import sys; from tests.support.brokers import ThreadBroker\n"
        "with ThreadBroker(sys.argv[1]) as broker: broker.connect().create_topic('t')\n"
        "assert 'ottla.broker.security.gate' in sys.modules and 'cryptography' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
