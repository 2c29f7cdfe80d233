"""The admin client for callers that block."""

import weakref
from typing import Unpack

from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.bridge import Wrapper, blocking
from ottla.client.config import ClientOptions
from ottla.client.options import Servers


class Admin(Wrapper[AsyncAdmin]):
    """AsyncAdmin on a thread of its own. Any number of threads may share one."""

    def __init__(self, bootstrap_servers: Servers = None, **options: Unpack[ClientOptions]) -> None:
        super().__init__("admin client", lambda: AsyncAdmin(bootstrap_servers, **options))
        self._close = weakref.finalize(self, self._bridge.abandon, self._core.close)

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._close()

    @property
    def bootstrap_servers(self) -> str:
        return self._core.bootstrap_servers

    ping = blocking(AsyncAdmin.ping)
    describe_cluster = blocking(AsyncAdmin.describe_cluster)
    identify_brokers = blocking(AsyncAdmin.identify_brokers)
    describe_log_dirs = blocking(AsyncAdmin.describe_log_dirs)
    list_topics = blocking(AsyncAdmin.list_topics)
    describe_topics = blocking(AsyncAdmin.describe_topics)
    create_topic = blocking(AsyncAdmin.create_topic)
    create_topics = blocking(AsyncAdmin.create_topics)
    create_partitions = blocking(AsyncAdmin.create_partitions)
    delete_topic = blocking(AsyncAdmin.delete_topic)
    delete_topics = blocking(AsyncAdmin.delete_topics)
    describe_configs = blocking(AsyncAdmin.describe_configs)
    list_configured_groups = blocking(AsyncAdmin.list_configured_groups)
    alter_configs = blocking(AsyncAdmin.alter_configs)
    alter_many_configs = blocking(AsyncAdmin.alter_many_configs)
    list_groups = blocking(AsyncAdmin.list_groups)
    describe_groups = blocking(AsyncAdmin.describe_groups)
    delete_groups = blocking(AsyncAdmin.delete_groups)
    list_group_offsets = blocking(AsyncAdmin.list_group_offsets)
    alter_group_offsets = blocking(AsyncAdmin.alter_group_offsets)
    delete_group_offsets = blocking(AsyncAdmin.delete_group_offsets)
    list_offsets = blocking(AsyncAdmin.list_offsets)
    list_timestamps = blocking(AsyncAdmin.list_timestamps)
    delete_records = blocking(AsyncAdmin.delete_records)
    elect_leader = blocking(AsyncAdmin.elect_leader)
    elect_leaders = blocking(AsyncAdmin.elect_leaders)
    list_eligible_leaders = blocking(AsyncAdmin.list_eligible_leaders)
    reassign = blocking(AsyncAdmin.reassign)
    reassign_partitions = blocking(AsyncAdmin.reassign_partitions)
    list_reassignments = blocking(AsyncAdmin.list_reassignments)
    list_transactions = blocking(AsyncAdmin.list_transactions)
    describe_transactions = blocking(AsyncAdmin.describe_transactions)
    describe_producers = blocking(AsyncAdmin.describe_producers)
    fence_producer = blocking(AsyncAdmin.fence_producer)
    abort_transaction = blocking(AsyncAdmin.abort_transaction)
    list_acls = blocking(AsyncAdmin.list_acls)
    create_acls = blocking(AsyncAdmin.create_acls)
    delete_acls = blocking(AsyncAdmin.delete_acls)
    describe_users = blocking(AsyncAdmin.describe_users)
    set_password = blocking(AsyncAdmin.set_password)
    delete_user = blocking(AsyncAdmin.delete_user)
    list_quotas = blocking(AsyncAdmin.list_quotas)
    alter_quotas = blocking(AsyncAdmin.alter_quotas)
