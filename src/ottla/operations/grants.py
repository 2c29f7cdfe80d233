"""The operations that a producer and a consumer need on each type of resource, and those that apply to it at all."""

PRODUCER = {"topic": ("write", "describe", "create"), "transactional_id": ("write", "describe")}
CONSUMER = {"topic": ("read", "describe"), "group": ("read",)}

_SETTINGS = ("describe_configs", "alter_configs")
APPLICABLE = {
    "topic": ("all", "read", "write", "create", "delete", "alter", "describe", *_SETTINGS),
    "group": ("all", "read", "delete", "describe", *_SETTINGS),
    "cluster": ("all", "create", "alter", "describe", "cluster_action", "idempotent_write", *_SETTINGS),
    "transactional_id": ("all", "write", "describe", "two_phase_commit"),
    "delegation_token": ("all", "describe"),
    "user": ("all", "create_tokens", "describe_tokens"),
}


def operations_for(resource_type: str, *, is_producer: bool, is_consumer: bool) -> list[str]:
    roles = [PRODUCER] * is_producer + [CONSUMER] * is_consumer
    return list(dict.fromkeys(operation for role in roles for operation in role.get(resource_type, ())))


def operation_named(text: str) -> str | None:
    """Takes any spelling: DescribeConfigs, describe-configs, DESCRIBE_CONFIGS."""
    letters = text.strip().lower().replace("_", "").replace("-", "")
    return next((one for known in APPLICABLE.values() for one in known if one.replace("_", "") == letters), None)
