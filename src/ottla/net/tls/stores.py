"""Reads keys and certificates from PEM and PKCS#12, and says what is wrong with those that cannot be used.

The format is told from the content: Java calls a PKCS#12 file JKS unless it is told otherwise, and so do settings.
"""

import os.path
import re
import shlex
import textwrap
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, pkcs12

from ottla.net.tls.options import BadTlsSetup, TlsOptions

_MAX_FILE_BYTES = 4 << 20
_JAVA_MAGIC = (b"\xfe\xed\xfe\xed", b"\xce\xce\xce\xce")  # JKS and JCEKS.
_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END \1-----", re.DOTALL)


class Identity(NamedTuple):
    key: PrivateKeyTypes
    chain: list[x509.Certificate]  # The key's own certificate first.

    def as_pem(self, password: bytes) -> bytes:
        locked = serialization.BestAvailableEncryption(password)
        key = self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, locked)
        return key + b"".join(certificate.public_bytes(Encoding.PEM) for certificate in self.chain)


class _Source(NamedTuple):
    name: str  # For messages.
    data: bytes

    @property
    def is_pem(self) -> bool:
        return "-----BEGIN " in self._text

    @property
    def _text(self) -> str:
        return self.data.replace(b"\0", b"").decode("ascii", "ignore")  # PEM is ASCII, also when saved as UTF-16.

    @property
    def is_cut_short(self) -> bool:
        return self._text.count("-----BEGIN ") > len(_BLOCK.findall(self._text))

    def blocks(self, label_end: str) -> list[bytes]:
        """Each laid out afresh, since a properties file turns line ends into spaces, or into nothing."""
        found = []
        for label, body in _BLOCK.findall(self._text):
            if label.endswith(label_end):
                has_headers = ":" in body  # An encrypted key in OpenSSL's old format.
                lines = body.strip().splitlines() if has_headers else textwrap.wrap("".join(body.split()), 64)
                found.append("\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----\n"]).encode())
        return found


def read_identity(options: TlsOptions) -> Identity | None:
    """The key that this side proves itself with, if one is set."""
    store = _file("ssl.keystore.location", options.ssl_keystore_location)
    key_source = _one_of(
        store, _file("ssl.key.location", options.ssl_key_location), _text("ssl.keystore.key", options.ssl_keystore_key)
    )
    chain_source = _one_of(
        store,
        _file("ssl.certificate.location", options.ssl_certificate_location),
        _text("ssl.keystore.certificate.chain", options.ssl_keystore_certificate_chain),
    )
    if key_source is None and chain_source is None:
        return None
    if key_source is None or chain_source is None:
        raise BadTlsSetup(
            "a key and its certificate go together. Set both ssl.key.location and ssl.certificate.location, or both "
            "ssl.keystore.key and ssl.keystore.certificate.chain."
        )
    if store is not None and not store.is_pem:
        key, chain = _pkcs12(store, options.ssl_keystore_password or options.ssl_key_password, "ssl.keystore.password")
    else:
        key = _pem_key(key_source, options.ssl_key_password or options.ssl_keystore_password)
        chain = _certificates(chain_source)
    if key is None:
        raise BadTlsSetup(f"{key_source.name} holds no private key. Is it the trust store? Give the file with the key.")
    own = [certificate for certificate in chain if certificate.public_key() == key.public_key()]
    if not own:
        raise BadTlsSetup(
            f"no certificate in {chain_source.name} is for the key in {key_source.name}. Give the pair that belong "
            "together."
        )
    return Identity(key, [own[0], *(certificate for certificate in chain if certificate not in own)])


def read_trusted(options: TlsOptions) -> bytes | None:
    """The certificates that vouch for the other side, as DER, if any are set."""
    source = _one_of(
        _file("the trust store", options.ssl_truststore_location),
        _text("ssl.truststore.certificates", options.ssl_truststore_certificates),
    )
    if source is None:
        return None
    if source.is_pem:
        certificates = _certificates(source)
    else:
        try:
            certificates = [x509.load_der_x509_certificate(source.data)]
        except ValueError:
            certificates = _pkcs12(source, options.ssl_truststore_password, "ssl.truststore.password")[1]
    if not certificates:
        raise BadTlsSetup(f"{source.name} holds no certificate. Give the one of the authority that you trust.")
    return b"".join(certificate.public_bytes(Encoding.DER) for certificate in certificates)


def _one_of(*sources: _Source | None) -> _Source | None:
    given = [source for source in sources if source is not None]
    if len(given) > 1:
        raise BadTlsSetup(f"{given[0].name} and {given[1].name} are both set. Remove one of them.")
    return given[0] if given else None


def _text(setting: str, value: str | None) -> _Source | None:
    if value and "-----BEGIN " not in value:
        raise BadTlsSetup(f"{setting} is not PEM text. Give it the text from -----BEGIN on, not a file's name.")
    return _Source(setting, value.replace("\\n", "\n").encode()) if value else None


def _file(setting: str, path: str | None) -> _Source | None:
    if not path:
        return None
    if "-----BEGIN " in path:
        raise BadTlsSetup(f"{setting} is given as PEM text. Save that in a file, and give the file's name.")
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = file.read(_MAX_FILE_BYTES)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise BadTlsSetup(f"cannot read {setting} ({path}): {cause}. Check the path, and who may read it.") from None
    if data.startswith(_JAVA_MAGIC):
        converted = shlex.quote(f"{os.path.splitext(path)[0].removesuffix('.p12')}.converted.p12")
        raise BadTlsSetup(
            f"{setting} ({path}) is in Java's JKS format. Convert it, and give the new file instead: keytool "
            f"-importkeystore -srckeystore {shlex.quote(path)} -destkeystore {converted} -deststoretype PKCS12"
        )
    return _Source(f"{setting} ({path})", data)


def _pkcs12(
    source: _Source, password: str | None, setting: str
) -> tuple[PrivateKeyTypes | None, list[x509.Certificate]]:
    try:
        key, own, others = pkcs12.load_key_and_certificates(source.data, password.encode() if password else None)
    except (ValueError, UnsupportedAlgorithm) as error:
        if "password" in str(error).lower():
            raise BadTlsSetup(f"cannot open {source.name}: the password is wrong or missing. Set {setting}.") from None
        raise BadTlsSetup(f"{source.name} is neither PEM nor PKCS#12, or is damaged. Export it again.") from None
    return key, [own, *others] if own else others


def _pem_key(source: _Source, password: str | None) -> PrivateKeyTypes:
    if not (blocks := source.blocks("PRIVATE KEY")):
        raise BadTlsSetup(
            f"{source.name} holds no whole private key in PEM. Give the key with its BEGIN and END lines; if it is in "
            "a file of its own, use ssl.key.location and ssl.certificate.location."
        )
    is_locked = b"ENCRYPTED" in blocks[0]
    try:
        return serialization.load_pem_private_key(blocks[0], password.encode() if password and is_locked else None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        if is_locked:
            advice = "the password is wrong or missing. Set ssl.key.password"
        else:
            advice = "it is damaged, or of a kind that TLS does not use. Export it again"
        raise BadTlsSetup(f"cannot read the key in {source.name}: {advice}.") from None


def _certificates(source: _Source) -> list[x509.Certificate]:
    try:
        found = [x509.load_pem_x509_certificate(block) for block in source.blocks("CERTIFICATE")]
    except ValueError:
        raise BadTlsSetup(f"a certificate in {source.name} is damaged. Export it again.") from None
    if not found:
        raise BadTlsSetup(f"{source.name} holds no whole certificate in PEM. Give it with its BEGIN and END lines.")
    if source.is_cut_short:  # As while it is being written. Part of a chain would be refused by every client.
        raise BadTlsSetup(f"{source.name} has a BEGIN line without its END line. Copy the whole of it again.")
    return found
