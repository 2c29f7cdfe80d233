"""The requests that move replicas and change settings, each for one partition or resource."""

from ottla.protocol import apis
from ottla.protocol.messages.alter_partition_reassignments import (
    AlterPartitionReassignmentsRequest,
    PartitionToReassign,
    TopicToReassign,
)
from ottla.protocol.messages.describe_configs import ConfigResource, DescribeConfigsRequest
from ottla.protocol.messages.incremental_alter_configs import (
    ConfigChange,
    IncrementalAlterConfigsRequest,
    ResourceToAlter,
)
from ottla.protocol.messages.list_partition_reassignments import ListPartitionReassignmentsRequest


def resource(kind, name, *changes):
    """A change is a key, an operation and a value."""
    return ResourceToAlter(kind, name, [ConfigChange(*change) for change in changes])


def alter(wire, kind, name, *changes, version=None, validate_only=False):
    request = IncrementalAlterConfigsRequest([resource(kind, name, *changes)], validate_only)
    return wire.call(apis.INCREMENTAL_ALTER_CONFIGS, request, version).responses[0]


def described(wire, kind, name, *keys):
    """Each key's value and source."""
    request = DescribeConfigsRequest([ConfigResource(kind, name, list(keys))])
    return {c.name: (c.value, c.config_source) for c in wire.call(apis.DESCRIBE_CONFIGS, request).results[0].configs}


def reassign(wire, topic, replicas, partition=0, version=None, **options):
    """Returns the error code."""
    topics = [TopicToReassign(topic, [PartitionToReassign(partition, replicas)])]
    request = AlterPartitionReassignmentsRequest(topics=topics, **options)
    return wire.call(apis.ALTER_PARTITION_REASSIGNMENTS, request, version).responses[0].partitions[0].error_code


def moving(wire, topics=None):
    """The replicas, those being added and those being removed, by topic and partition."""
    response = wire.call(apis.LIST_PARTITION_REASSIGNMENTS, ListPartitionReassignmentsRequest(topics=topics))
    return {
        (topic.name, one.partition_index): (one.replicas, one.adding_replicas, one.removing_replicas)
        for topic in response.topics
        for one in topic.partitions
    }
