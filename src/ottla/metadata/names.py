"""Topic names: which are legal, and which are the cluster's own."""

import re

from ottla.protocol.errors import ErrorCode, Refusal

OFFSETS_TOPIC = "__consumer_offsets"
TRANSACTIONS_TOPIC = "__transaction_state"
INTERNAL_TOPICS = frozenset({OFFSETS_TOPIC, TRANSACTIONS_TOPIC})

_LEGAL = re.compile(r"[a-zA-Z0-9._-]{1,249}")


def is_legal_topic_name(name: str) -> bool:
    """A name becomes a folder's, so this also keeps a client inside the data folder."""
    return _LEGAL.fullmatch(name) is not None and name not in (".", "..")


def check_topic_name(name: str) -> None:
    if not is_legal_topic_name(name):
        message = (
            f"{name!r} is no topic name: use 1 to 249 ASCII letters, digits, '.', '_' and '-', but not '.' or '..'."
        )
        raise Refusal(ErrorCode.INVALID_TOPIC_EXCEPTION, message)
