"""Which metadata store a broker's settings and folders call for."""

import os.path
from typing import TYPE_CHECKING

from ottla.broker.settings import Settings
from ottla.host import Host
from ottla.metadata.store import Store
from ottla.metadata.stores import sqlite
from ottla.net.tls.contexts import Contexts
from ottla.net.tls.options import BadTlsSetup, TlsOptions
from ottla.storage.errors import UnusableFolder
from ottla.storage.folders import DataFolders

if TYPE_CHECKING:
    from ottla.metadata.stores.zookeeper.protection import Protection


def choose_store(settings: Settings, host: Host, folders: DataFolders) -> Store:
    if settings.zookeeper_connect:
        from ottla.metadata.stores.zookeeper.store import ZooKeeperStore

        timeouts_ms = (settings.zookeeper_session_timeout_ms, settings.zookeeper_connection_timeout_ms)
        return ZooKeeperStore(settings.zookeeper_connect, *timeouts_ms, zookeeper_protection(settings))
    return sqlite.SqliteStore(_sqlite_path(settings, host, folders), host.workers, settings.broker_session_timeout_ms)


def zookeeper_protection(settings: Settings) -> "Protection":
    from ottla.metadata.stores.zookeeper.protection import Protection

    options = TlsOptions(
        ssl_keystore_location=settings.zookeeper_ssl_keystore_location,
        ssl_keystore_password=settings.zookeeper_ssl_keystore_password,
        ssl_truststore_location=settings.zookeeper_ssl_truststore_location,
        ssl_truststore_password=settings.zookeeper_ssl_truststore_password,
        ssl_endpoint_identification_algorithm=settings.zookeeper_ssl_endpoint_identification_algorithm,
    )
    try:
        tls = Contexts(options, is_server=False) if settings.zookeeper_ssl_client_enable else None
    except BadTlsSetup as error:
        raise BadTlsSetup(f"in the settings that begin with `zookeeper.`: {error}") from None
    name, password = settings.zookeeper_digest_username, settings.zookeeper_digest_password
    return Protection((name, password) if name and password else None, settings.zookeeper_set_acl, tls)


def _sqlite_path(settings: Settings, host: Host, folders: DataFolders) -> str:
    """A broker's own store stays in the folder where it was made, whatever the order of log.dirs."""
    if settings.metadata_store_path:
        return os.path.abspath(settings.metadata_store_path)
    for folder in folders.folders:
        names = host.disk.list_folder(folder.path) if host.disk.is_folder(folder.path) else []
        sqlite.refuse_if_retired(f"{folder.path}/{sqlite.FILE_NAME}")
        if sqlite.FILE_NAME in names:
            if folder.meta is None and "brokers" in names:
                raise UnusableFolder(
                    f"{folder.path} holds a cluster. Start it with: ottla cluster up --data-dir {folder.path}"
                )
            return f"{folder.path}/{sqlite.FILE_NAME}"
    if not folders.are_blank:
        raise UnusableFolder(
            f"{', '.join(folder.path for folder in folders.folders)}: there is data but no {sqlite.FILE_NAME}, which "
            "lists the topics. Restore it, or add the folder that holds it to log.dirs. A broker of a cluster needs "
            "its zookeeper.connect or metadata.store.path."
        )
    return f"{folders.folders[0].path}/{sqlite.FILE_NAME}"
