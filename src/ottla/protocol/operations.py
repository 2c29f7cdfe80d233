"""Kafka's ACL operations, and the bit fields in which responses say which of them a client may perform."""

import enum


class Operation(enum.IntEnum):
    READ = 3
    WRITE = 4
    CREATE = 5
    DELETE = 6
    ALTER = 7
    DESCRIBE = 8
    CLUSTER_ACTION = 9
    DESCRIBE_CONFIGS = 10
    ALTER_CONFIGS = 11
    IDEMPOTENT_WRITE = 12


def _bits(*operations: Operation) -> int:
    return sum(1 << operation for operation in operations)


# Every operation that applies to each kind of resource. Without an authorizer, all are allowed.
_DESCRIBING = _bits(Operation.DESCRIBE, Operation.DESCRIBE_CONFIGS, Operation.ALTER_CONFIGS)
GROUP_OPERATIONS = _DESCRIBING | _bits(Operation.READ, Operation.DELETE)
TOPIC_OPERATIONS = GROUP_OPERATIONS | _bits(Operation.WRITE, Operation.CREATE, Operation.ALTER)
CLUSTER_OPERATIONS = _DESCRIBING | _bits(
    Operation.CREATE, Operation.ALTER, Operation.CLUSTER_ACTION, Operation.IDEMPOTENT_WRITE
)
