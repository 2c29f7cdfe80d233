"""The table of what this broker serves. ApiVersions advertises exactly these."""

import functools
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from ottla.broker.handlers import (
    add_offsets_to_txn,
    add_partitions_to_txn,
    alter_configs,
    alter_partition_reassignments,
    api_versions,
    consumer_group_describe,
    consumer_group_heartbeat,
    create_partitions,
    create_topics,
    delete_groups,
    delete_records,
    delete_topics,
    describe_cluster,
    describe_configs,
    describe_groups,
    describe_log_dirs,
    describe_producers,
    describe_topic_partitions,
    describe_transactions,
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


def _served() -> list[Api[Any, Any]]:
    return [route.api for route in ROUTES.values()]


_TABLE = (
    Route(apis.PRODUCE, produce.handle),
    Route(apis.FETCH, fetch.handle),
    Route(apis.LIST_OFFSETS, list_offsets.handle),
    Route(apis.METADATA, metadata.handle),
    Route(apis.OFFSET_COMMIT, offset_commit.handle),
    Route(apis.OFFSET_FETCH, offset_fetch.handle),
    Route(apis.FIND_COORDINATOR, find_coordinator.handle),
    Route(apis.JOIN_GROUP, join_group.handle),
    Route(apis.HEARTBEAT, heartbeat.handle),
    Route(apis.LEAVE_GROUP, leave_group.handle),
    Route(apis.SYNC_GROUP, sync_group.handle),
    Route(apis.DESCRIBE_GROUPS, describe_groups.handle),
    Route(apis.LIST_GROUPS, list_groups.handle),
    Route(apis.API_VERSIONS, functools.partial(api_versions.handle, served=_served)),
    Route(apis.CREATE_TOPICS, create_topics.handle),
    Route(apis.DELETE_TOPICS, delete_topics.handle),
    Route(apis.DELETE_RECORDS, delete_records.handle),
    Route(apis.INIT_PRODUCER_ID, init_producer_id.handle),
    Route(apis.OFFSET_FOR_LEADER_EPOCH, offset_for_leader_epoch.handle),
    Route(apis.ADD_PARTITIONS_TO_TXN, add_partitions_to_txn.handle),
    Route(apis.ADD_OFFSETS_TO_TXN, add_offsets_to_txn.handle),
    Route(apis.END_TXN, end_txn.handle),
    Route(apis.WRITE_TXN_MARKERS, write_txn_markers.handle),
    Route(apis.TXN_OFFSET_COMMIT, txn_offset_commit.handle),
    Route(apis.DESCRIBE_CONFIGS, describe_configs.handle),
    Route(apis.ALTER_CONFIGS, alter_configs.handle),
    Route(apis.DESCRIBE_LOG_DIRS, describe_log_dirs.handle),
    Route(apis.CREATE_PARTITIONS, create_partitions.handle),
    Route(apis.DELETE_GROUPS, delete_groups.handle),
    Route(apis.ELECT_LEADERS, elect_leaders.handle),
    Route(apis.INCREMENTAL_ALTER_CONFIGS, incremental_alter_configs.handle),
    Route(apis.ALTER_PARTITION_REASSIGNMENTS, alter_partition_reassignments.handle),
    Route(apis.LIST_PARTITION_REASSIGNMENTS, list_partition_reassignments.handle),
    Route(apis.OFFSET_DELETE, offset_delete.handle),
    Route(apis.DESCRIBE_CLUSTER, describe_cluster.handle),
    Route(apis.DESCRIBE_PRODUCERS, describe_producers.handle),
    Route(apis.DESCRIBE_TRANSACTIONS, describe_transactions.handle),
    Route(apis.LIST_TRANSACTIONS, list_transactions.handle),
    Route(apis.CONSUMER_GROUP_HEARTBEAT, consumer_group_heartbeat.handle),
    Route(apis.CONSUMER_GROUP_DESCRIBE, consumer_group_describe.handle),
    Route(apis.LIST_CONFIG_RESOURCES, list_config_resources.handle),
    Route(apis.DESCRIBE_TOPIC_PARTITIONS, describe_topic_partitions.handle),
)
ROUTES: Mapping[int, Route] = MappingProxyType({route.api.key: route for route in _TABLE})
