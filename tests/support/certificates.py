"""A certificate authority for tests, and the files in which people keep what one issues."""

import datetime
import ipaddress
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, pkcs12


def _locked(password: str | None) -> serialization.KeySerializationEncryption:
    return serialization.BestAvailableEncryption(password.encode()) if password else serialization.NoEncryption()


class Issued(NamedTuple):
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @property
    def certificate_pem(self) -> str:
        return self.certificate.public_bytes(Encoding.PEM).decode()

    def key_pem(self, password: str | None = None, form: PrivateFormat = PrivateFormat.PKCS8) -> str:
        return self.key.private_bytes(Encoding.PEM, form, _locked(password)).decode()

    def save_pem(self, path: Path, password: str | None = None) -> str:
        path.write_text(self.key_pem(password) + self.certificate_pem)
        return str(path)

    def save_pkcs12(self, path: Path, password: str | None = None) -> str:
        path.write_bytes(
            pkcs12.serialize_key_and_certificates(b"own", self.key, self.certificate, None, _locked(password))
        )
        return str(path)


class Authority:
    def __init__(self, name: str = "Test Authority") -> None:
        self._key, self._name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
        self.own = Issued(self._key, self._sign(self._name, self._key, 30, x509.BasicConstraints(True, None)))

    def issue(
        self, subject: str | x509.Name = "CN=broker", hosts: Sequence[str] = ("localhost", "127.0.0.1"), days: int = 30
    ) -> Issued:
        """With negative `days` it has expired."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = [x509.IPAddress(ipaddress.ip_address(one)) if one[0].isdigit() else x509.DNSName(one) for one in hosts]
        name = x509.Name.from_rfc4514_string(subject) if isinstance(subject, str) else subject
        return Issued(key, self._sign(name, key, days, x509.SubjectAlternativeName(names)))

    def save(self, path: Path) -> str:
        path.write_text(self.own.certificate_pem)
        return str(path)

    def _sign(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, days: int, extension: x509.ExtensionType
    ) -> x509.Certificate:
        now = datetime.datetime.now(datetime.UTC)
        validity = (now - datetime.timedelta(30), now + datetime.timedelta(days))
        builder = x509.CertificateBuilder(self._name, subject, key.public_key(), x509.random_serial_number(), *validity)
        is_critical = isinstance(extension, x509.BasicConstraints)
        return builder.add_extension(extension, is_critical).sign(self._key, hashes.SHA256())
