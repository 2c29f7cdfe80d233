"""Finds, before a broker is started, what would make its start fail after others had begun to change the metadata."""

import errno
import socket
from collections.abc import Iterable

from ottla.cli.cluster.folder import HOST, ClusterError, Place
from ottla.host.disk import SystemDisk
from ottla.storage.folder import DataFolder


class InUse(ClusterError):
    """Another process has a broker's folder or port."""


def check_places(places: Iterable[Place]) -> None:
    for place in places:
        folder = DataFolder(SystemDisk(), str(place.data_dir))
        if folder.meta is not None:
            if (lock := SystemDisk().try_lock(f"{folder.path}/.lock")) is None:
                raise InUse(f"{folder.path} is in use by another broker. Stop that one, or pass another --data-dir.")
            lock.release()
        try:
            socket.create_server((HOST, place.port)).close()
        except OSError as error:
            problem = f"broker {place.broker_id} cannot listen on {place.address}"
            if error.errno == errno.EADDRINUSE:
                raise InUse(f"{problem}: the port is in use. Stop what holds it, or pass --port.") from None
            raise ClusterError(f"{problem}: {error.strerror}. Pass another --port.") from None
