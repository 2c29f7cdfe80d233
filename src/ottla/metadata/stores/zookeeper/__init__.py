"""The metadata store in ZooKeeper, for brokers on several machines. kazoo is imported only when a store opens."""

from ottla.metadata.stores.zookeeper.connect import parse_connect
from ottla.metadata.stores.zookeeper.store import ZooKeeperStore

__all__ = ["ZooKeeperStore", "parse_connect"]
