"""Topic names: which are the cluster's own, and the refusal of one that is not legal."""

from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.ids import is_legal_topic_name

OFFSETS_TOPIC = "__consumer_offsets"
TRANSACTIONS_TOPIC = "__transaction_state"
INTERNAL_TOPICS = frozenset({OFFSETS_TOPIC, TRANSACTIONS_TOPIC})


def check_topic_name(name: str) -> None:
    if not is_legal_topic_name(name):
        message = (
            f"{name!r} is no topic name: use 1 to 249 ASCII letters, digits, '.', '_' and '-', but not '.' or '..'."
        )
        raise Refusal(ErrorCode.INVALID_TOPIC_EXCEPTION, message)
