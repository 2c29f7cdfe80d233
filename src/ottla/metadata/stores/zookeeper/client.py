"""kazoo, adapted so that it never blocks its caller and never gives up. No other module imports it.

kazoo tells neither the session timeout that the server granted, nor has it a way to abandon a silent server, so
`_Connection` reaches into its connection handler.
"""

import contextlib
import logging
import socket
import ssl
from collections.abc import Callable, Sequence
from typing import Any

from kazoo import exceptions
from kazoo.client import KazooClient
from kazoo.handlers.threading import SequentialThreadingHandler
from kazoo.protocol.connection import ConnectionHandler
from kazoo.protocol.states import KazooState, KeeperState
from kazoo.retry import KazooRetry
from kazoo.security import make_digest_acl

from ottla.metadata.stores.zookeeper.operations import Check, Create, Delete, Node, Operation, Set
from ottla.metadata.stores.zookeeper.protection import Protection
from ottla.net.tls.contexts import Contexts

Done = Callable[[Any, str | None], None]  # The answer, or why there is none. Called on any thread.

# What a multi reports when the nodes are not as it expected, for the operation at fault and for the others.
_UNMET = (
    exceptions.NoNodeError,
    exceptions.NodeExistsError,
    exceptions.BadVersionError,
    exceptions.NotEmptyError,
    exceptions.RolledBackError,
    exceptions.RuntimeInconsistency,
)
_CAUSES = {
    exceptions.ConnectionLoss: "the connection was lost",
    exceptions.ConnectionClosedError: "the connection was lost",
    exceptions.SessionExpiredError: "the session expired",
    exceptions.NoAuthError: "its access control lists forbid the request (see zookeeper.digest.username)",
}


class _Threads(SequentialThreadingHandler):  # type: ignore[misc]
    def __init__(self, connect_timeout_s: float, tls: Contexts | None) -> None:
        super().__init__()
        self._connect_timeout_s, self._tls = connect_timeout_s, tls
        self.tls_failure: str | None = None

    def create_connection(self, *arguments: Any, **options: Any) -> Any:
        """One dead host must not use up the whole session."""
        connection = super().create_connection(*arguments, **options | {"timeout": self._connect_timeout_s})
        if self._tls is None:
            return connection
        try:  # kazoo's own TLS reads only PEM files, and trusts the system's authorities besides.
            return self._tls.current().wrap_socket(connection, server_hostname=options["hostname"])
        except OSError as error:
            self.tls_failure = getattr(error, "verify_message", None) or str(error)
            raise

    def select(self, readers: list[Any], *arguments: Any) -> Any:
        """kazoo would wait for the socket while a reply that came with the last one lies decrypted."""
        if decrypted := [one for one in readers if isinstance(one, ssl.SSLSocket) and one.pending()]:
            return decrypted, [], []
        return super().select(readers, *arguments)

    def create_socket_pair(self) -> Any:
        """Each request writes a byte here to wake the connection's thread, which may not be reading."""
        reader, writer = super().create_socket_pair()
        writer.setblocking(False)
        return reader, writer


class _Connection(ConnectionHandler):  # type: ignore[misc]
    on_connected: Callable[[int, int], None]

    def _connect(self, *arguments: Any) -> Any:
        read_timeout_ms, connect_timeout_ms = super()._connect(*arguments)
        self.on_connected(self.client.client_id[0], round(read_timeout_ms * 3 / 2))
        return read_timeout_ms, connect_timeout_ms

    def _connect_attempt(self, *arguments: Any) -> Any:
        try:
            return super()._connect_attempt(*arguments)
        except Exception:  # A reply that kazoo cannot read would end its thread for good.
            self.client._session_callback(KeeperState.CONNECTING)
            return None

    def drop(self) -> None:
        if (connection := self._socket) is not None:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)  # Not through TLS, which another thread is using.


class Client:
    """It connects and reconnects by itself. The callbacks run on kazoo's threads.

    `on_connected` takes the session's id and its timeout in milliseconds. Watches do not outlive a connection.
    """

    def __init__(
        self,
        servers: Sequence[str],
        session_timeout_ms: int,
        protection: Protection,
        on_connected: Callable[[int, int], None],
        on_disconnected: Callable[[], None],
        on_watch: Callable[[], None],
    ) -> None:
        timeout_s = session_timeout_ms / 1000
        silent = logging.Logger("kazoo", logging.CRITICAL)  # It would warn at every attempt to connect.
        self._threads = _Threads(timeout_s / max(2, len(servers)), protection.tls)
        digest = protection.digest
        self._acl = [make_digest_acl(*digest, all=True)] if digest else None
        self.closes_nodes = protection.closes_nodes
        identities = [("digest", ":".join(digest))] if digest else None
        self._kazoo = KazooClient(list(servers), timeout_s, handler=self._threads, logger=silent, auth_data=identities)
        retry = KazooRetry(max_tries=-1, delay=0.02, max_delay=0.25, interrupt=self._kazoo._stopped.is_set)
        self._connection = self._kazoo._connection = _Connection(self._kazoo, retry, silent)
        self._connection.on_connected = on_connected
        self._watch = lambda _: on_watch()
        self._kazoo.add_listener(lambda state: None if state == KazooState.CONNECTED else on_disconnected())
        self._kazoo.start_async()

    def sync(self, done: Done) -> None:
        _link(self._kazoo.sync_async("/"), done, lambda _: None)

    def get(self, path: str, done: Done) -> None:
        """A Node, or None."""
        _link(self._kazoo.get_async(path), done, lambda got: Node(got[0] or b"", got[1].version, got[1].ephemeralOwner))

    def children(self, path: str, watch: bool, done: Done) -> None:
        """Their names, or None if the node is missing."""
        _link(self._kazoo.get_children_async(path, self._watch if watch else None), done, list)

    def multi(self, chroot: str, operations: Sequence[Operation], done: Done) -> None:
        """True, or False if the nodes were not as the operations expect and nothing changed."""
        transaction, acl = self._kazoo.transaction(), self._acl if self.closes_nodes else None
        for operation in operations:
            match operation:
                case Create(path, data, is_ephemeral):
                    transaction.create(chroot + path, data, acl, ephemeral=is_ephemeral)
                case Set(path, data, version):
                    transaction.set_data(chroot + path, data, version)
                case Delete(path, version):
                    transaction.delete(chroot + path, version)
                case Check(path, version):
                    transaction.check(chroot + path, version)
        _link(transaction.commit_async(), done, _was_applied)

    def is_closed(self, path: str, done: Done) -> None:
        """Whether only this client's name may use the node; None if it is missing."""
        _link(self._kazoo.get_acls_async(path), done, lambda got: got[0] == self._acl)

    def close_node(self, path: str, done: Done) -> None:
        _link(self._kazoo.set_acls_async(path, self._acl), done, lambda _: None)

    @property
    def tls_failure(self) -> str | None:
        """Why a handshake last failed."""
        return self._threads.tls_failure

    def drop_connection(self) -> None:
        """Fails the requests under way, and moves on to the next server with the same session."""
        self._connection.drop()

    def close(self) -> None:
        """Ends the session. Blocks."""
        try:
            self._kazoo.stop()
        finally:
            self._kazoo.close()


def _was_applied(results: list[object]) -> bool:
    """kazoo returns a failed multi's errors as values."""
    errors = [result for result in results if isinstance(result, Exception)]
    for error in errors:
        if not isinstance(error, _UNMET):
            raise error
    return not errors


def _link(result: Any, done: Done, convert: Callable[[Any], object]) -> None:
    def finished(_: object) -> None:
        try:
            answer = convert(result.get_nowait())
        except exceptions.NoNodeError:
            done(None, None)
        except Exception as error:
            done(None, _CAUSES.get(type(error), f"it answered {type(error).__name__}"))
        else:
            done(answer, None)

    result.rawlink(finished)
