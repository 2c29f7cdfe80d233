"""The table of what this broker serves, and who may ask for it. ApiVersions advertises exactly these."""

import functools
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from ottla.broker.guards import cluster, configs, groups, offsets, records, topics, transactions
from ottla.broker.guards.permission import OPEN, Permission
from ottla.broker.handlers import (
    add_offsets_to_txn,
    add_partitions_to_txn,
    alter_client_quotas,
    alter_configs,
    alter_partition_reassignments,
    alter_user_scram_credentials,
    api_versions,
    consumer_group_describe,
    consumer_group_heartbeat,
    create_acls,
    create_partitions,
    create_topics,
    delete_acls,
    delete_groups,
    delete_records,
    delete_topics,
    describe_acls,
    describe_client_quotas,
    describe_cluster,
    describe_configs,
    describe_groups,
    describe_log_dirs,
    describe_producers,
    describe_topic_partitions,
    describe_transactions,
    describe_user_scram_credentials,
    elect_leaders,
    end_txn,
    fetch,
    find_coordinator,
    heartbeat,
    incremental_alter_configs,
    init_producer_id,
    join_group,
    leave_group,
    list_config_resources,
    list_groups,
    list_offsets,
    list_partition_reassignments,
    list_transactions,
    metadata,
    offset_commit,
    offset_delete,
    offset_fetch,
    offset_for_leader_epoch,
    produce,
    sasl_authenticate,
    sasl_handshake,
    sync_group,
    txn_offset_commit,
    write_txn_markers,
)
from ottla.broker.services import Call, Services
from ottla.protocol import apis
from ottla.protocol.api import Api


class Route(NamedTuple):
    api: Api[Any, Any]
    handle: Callable[[Services, Call, Any], Any]
    permission: Permission


def _served() -> list[Api[Any, Any]]:
    return [route.api for route in ROUTES.values()]


_TABLE = (
    Route(apis.PRODUCE, produce.handle, records.produce),
    Route(apis.FETCH, fetch.handle, records.fetch),
    Route(apis.LIST_OFFSETS, list_offsets.handle, records.list_offsets),
    Route(apis.METADATA, metadata.handle, topics.metadata),
    Route(apis.OFFSET_COMMIT, offset_commit.handle, offsets.offset_commit),
    Route(apis.OFFSET_FETCH, offset_fetch.handle, offsets.offset_fetch),
    Route(apis.FIND_COORDINATOR, find_coordinator.handle, groups.find_coordinator),
    Route(apis.JOIN_GROUP, join_group.handle, groups.join_group),
    Route(apis.HEARTBEAT, heartbeat.handle, groups.heartbeat),
    Route(apis.LEAVE_GROUP, leave_group.handle, groups.leave_group),
    Route(apis.SYNC_GROUP, sync_group.handle, groups.sync_group),
    Route(apis.DESCRIBE_GROUPS, describe_groups.handle, groups.describe_groups),
    Route(apis.LIST_GROUPS, list_groups.handle, groups.list_groups),
    Route(apis.SASL_HANDSHAKE, sasl_handshake.handle, OPEN),
    Route(apis.API_VERSIONS, functools.partial(api_versions.handle, served=_served), OPEN),
    Route(apis.CREATE_TOPICS, create_topics.handle, topics.create_topics),
    Route(apis.DELETE_TOPICS, delete_topics.handle, topics.delete_topics),
    Route(apis.DELETE_RECORDS, delete_records.handle, records.delete_records),
    Route(apis.INIT_PRODUCER_ID, init_producer_id.handle, transactions.init_producer_id),
    Route(apis.OFFSET_FOR_LEADER_EPOCH, offset_for_leader_epoch.handle, records.offset_for_leader_epoch),
    Route(apis.ADD_PARTITIONS_TO_TXN, add_partitions_to_txn.handle, transactions.add_partitions_to_txn),
    Route(apis.ADD_OFFSETS_TO_TXN, add_offsets_to_txn.handle, transactions.add_offsets_to_txn),
    Route(apis.END_TXN, end_txn.handle, transactions.end_txn),
    Route(apis.WRITE_TXN_MARKERS, write_txn_markers.handle, transactions.write_txn_markers),
    Route(apis.TXN_OFFSET_COMMIT, txn_offset_commit.handle, offsets.txn_offset_commit),
    Route(apis.DESCRIBE_ACLS, describe_acls.handle, cluster.describe_acls),
    Route(apis.CREATE_ACLS, create_acls.handle, cluster.create_acls),
    Route(apis.DELETE_ACLS, delete_acls.handle, cluster.delete_acls),
    Route(apis.DESCRIBE_CONFIGS, describe_configs.handle, configs.describe_configs),
    Route(apis.ALTER_CONFIGS, alter_configs.handle, configs.alter_configs),
    Route(apis.DESCRIBE_LOG_DIRS, describe_log_dirs.handle, cluster.describe_log_dirs),
    Route(apis.SASL_AUTHENTICATE, sasl_authenticate.handle, OPEN),
    Route(apis.CREATE_PARTITIONS, create_partitions.handle, topics.create_partitions),
    Route(apis.DELETE_GROUPS, delete_groups.handle, groups.delete_groups),
    Route(apis.ELECT_LEADERS, elect_leaders.handle, cluster.elect_leaders),
    Route(apis.INCREMENTAL_ALTER_CONFIGS, incremental_alter_configs.handle, configs.incremental_alter_configs),
    Route(
        apis.ALTER_PARTITION_REASSIGNMENTS, alter_partition_reassignments.handle, cluster.alter_partition_reassignments
    ),
    Route(apis.LIST_PARTITION_REASSIGNMENTS, list_partition_reassignments.handle, cluster.list_partition_reassignments),
    Route(apis.OFFSET_DELETE, offset_delete.handle, offsets.offset_delete),
    Route(apis.DESCRIBE_CLIENT_QUOTAS, describe_client_quotas.handle, cluster.describe_client_quotas),
    Route(apis.ALTER_CLIENT_QUOTAS, alter_client_quotas.handle, cluster.alter_client_quotas),
    Route(
        apis.DESCRIBE_USER_SCRAM_CREDENTIALS,
        describe_user_scram_credentials.handle,
        cluster.describe_user_scram_credentials,
    ),
    Route(apis.ALTER_USER_SCRAM_CREDENTIALS, alter_user_scram_credentials.handle, cluster.alter_user_scram_credentials),
    Route(apis.DESCRIBE_CLUSTER, describe_cluster.handle, cluster.describe_cluster),
    Route(apis.DESCRIBE_PRODUCERS, describe_producers.handle, records.describe_producers),
    Route(apis.DESCRIBE_TRANSACTIONS, describe_transactions.handle, transactions.describe_transactions),
    Route(apis.LIST_TRANSACTIONS, list_transactions.handle, transactions.list_transactions),
    Route(apis.CONSUMER_GROUP_HEARTBEAT, consumer_group_heartbeat.handle, groups.consumer_group_heartbeat),
    Route(apis.CONSUMER_GROUP_DESCRIBE, consumer_group_describe.handle, groups.consumer_group_describe),
    Route(apis.LIST_CONFIG_RESOURCES, list_config_resources.handle, configs.list_config_resources),
    Route(apis.DESCRIBE_TOPIC_PARTITIONS, describe_topic_partitions.handle, topics.describe_topic_partitions),
)
ROUTES: Mapping[int, Route] = MappingProxyType({route.api.key: route for route in _TABLE})
