"""The vocabulary of Kafka's ACLs, and the bit fields in which responses say what a client may do."""

import enum

CLUSTER_NAME = "kafka-cluster"  # The one resource of its type.
WILDCARD = "*"


class Operation(enum.IntEnum):
    ANY = 1  # Only in a filter, as in each enum here.
    ALL = 2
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
    CREATE_TOKENS = 13
    DESCRIBE_TOKENS = 14
    TWO_PHASE_COMMIT = 15


class ResourceType(enum.IntEnum):
    ANY = 1
    TOPIC = 2
    GROUP = 3
    CLUSTER = 4
    TRANSACTIONAL_ID = 5
    DELEGATION_TOKEN = 6
    USER = 7


class PatternType(enum.IntEnum):
    ANY = 1
    MATCH = 2  # In a filter: every ACL that bears on the resource of that name.
    LITERAL = 3
    PREFIXED = 4


class PermissionType(enum.IntEnum):
    ANY = 1
    DENY = 2
    ALLOW = 3


def _bits(*operations: Operation) -> int:
    return sum(1 << operation for operation in operations)


# Every operation that applies to each kind of resource. Without an authorizer, all are allowed.
_DESCRIBING = _bits(Operation.DESCRIBE, Operation.DESCRIBE_CONFIGS, Operation.ALTER_CONFIGS)
GROUP_OPERATIONS = _DESCRIBING | _bits(Operation.READ, Operation.DELETE)
TOPIC_OPERATIONS = GROUP_OPERATIONS | _bits(Operation.WRITE, Operation.CREATE, Operation.ALTER)
CLUSTER_OPERATIONS = _DESCRIBING | _bits(
    Operation.CREATE, Operation.ALTER, Operation.CLUSTER_ACTION, Operation.IDEMPOTENT_WRITE
)
