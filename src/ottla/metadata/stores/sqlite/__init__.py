"""The metadata store as one SQLite file, shared by the brokers of one machine. Not for network file systems."""

from ottla.metadata.stores.sqlite.locks import write_lock_holder
from ottla.metadata.stores.sqlite.retirement import refuse_if_retired
from ottla.metadata.stores.sqlite.store import SqliteStore

__all__ = ["FILE_NAME", "SqliteStore", "refuse_if_retired", "write_lock_holder"]

FILE_NAME = "metadata.db"
