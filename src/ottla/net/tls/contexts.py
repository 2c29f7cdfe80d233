"""Makes OpenSSL's contexts from the settings, and makes them again when their files change."""

import contextlib
import logging
import os
import ssl
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ottla.net.tls.options import BadTlsSetup, TlsOptions

if TYPE_CHECKING:
    from ottla.net.tls.stores import Identity

logger = logging.getLogger(__name__)

_VERSIONS = {"TLSv1.2": ssl.TLSVersion.TLSv1_2, "TLSv1.3": ssl.TLSVersion.TLSv1_3}
_CLIENT_AUTH = {"none": ssl.CERT_NONE, "requested": ssl.CERT_OPTIONAL, "required": ssl.CERT_REQUIRED}


class Contexts:
    """Each new connection gets what the files hold now. Files that cannot be used leave the last context in force."""

    def __init__(self, options: TlsOptions, *, is_server: bool) -> None:
        self._options, self._is_server = options, is_server
        self._stamps = self._look()
        self._context = self._make()

    def current(self) -> ssl.SSLContext:
        if (stamps := self._look()) != self._stamps:
            self._stamps = stamps
            try:
                self._context = self._make()
            except BadTlsSetup as error:
                logger.warning("keeping the earlier TLS certificates: %s", error)
            else:
                logger.info("reloaded %s", ", ".join(self._options.files))
        return self._context

    def _look(self) -> list[object]:
        return [_stamp(os.path.expanduser(path)) for path in self._options.files]

    def _make(self) -> ssl.SSLContext:
        from ottla.net.tls import stores  # cryptography takes longer to import than a broker takes to start.

        options, is_server = self._options, self._is_server
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_server else ssl.PROTOCOL_TLS_CLIENT)
        if not (versions := [_VERSIONS[name] for name in options.ssl_enabled_protocols if name in _VERSIONS]):
            raise BadTlsSetup("ssl.enabled.protocols has neither TLSv1.2 nor TLSv1.3. Add one of them.")
        context.minimum_version, context.maximum_version = min(versions), max(versions)
        context.options |= ssl.OP_NO_RENEGOTIATION | ssl.OP_NO_TICKET
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in Java, any certificate in the store is trusted.
        identity, trusted = stores.read_identity(options), stores.read_trusted(options)
        if is_server:
            _check_server(options, identity, trusted)
            context.verify_mode, context.num_tickets = _CLIENT_AUTH[options.ssl_client_auth], 0
        else:
            context.check_hostname = options.ssl_endpoint_identification_algorithm.lower() not in ("", "none")
        try:
            if trusted is not None:
                context.load_verify_locations(cadata=trusted)
            elif not is_server:
                context.load_default_certs()
            if identity is not None:
                password = os.urandom(32).hex().encode()
                with _as_file(identity.as_pem(password)) as path:
                    context.load_cert_chain(path, password=password)
        except OSError as error:
            cause = getattr(error, "reason", None) or error
            raise BadTlsSetup(f"OpenSSL does not accept the key or a certificate ({cause}). Make new ones.") from None
        return context


def _check_server(options: TlsOptions, identity: "Identity | None", trusted: bytes | None) -> None:
    if identity is None:
        raise BadTlsSetup(
            "TLS needs a key and a certificate. Set ssl.keystore.location to a PEM or PKCS#12 file that has both."
        )
    if trusted is None and options.ssl_client_auth != "none":
        raise BadTlsSetup(
            "ssl.client.auth is on, and nothing says whose certificates to trust. Set ssl.truststore.location."
        )
    if (end := identity.chain[0].not_valid_after_utc).timestamp() < time.time():
        logger.warning("the TLS certificate expired on %s, and clients will refuse it. Replace its file.", end.date())


def _stamp(path: str) -> object:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextlib.contextmanager
def _as_file(data: bytes) -> Iterator[str]:
    """Python gives OpenSSL a key only by a file's name. One in memory works where no folder can be written to."""
    if hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd"):
        with open(os.memfd_create("tls"), "wb", buffering=0) as file:
            file.write(data)
            yield f"/proc/self/fd/{file.fileno()}"
        return
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        with open(path := os.path.join(folder, "identity.pem"), "wb") as file:
            file.write(data)
        yield path
