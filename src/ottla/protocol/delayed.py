"""The convention by which any client delays a record: the topics' names and settings, and the headers."""

DELAYED_PREFIX = "ottla.delayed."  # Clients write here.
PENDING_PREFIX = "ottla.pending."  # The scheduler keeps its state here.
DEAD_SUFFIX = "-dlt"

DELIVER_AT = b"ottla-deliver-at"
DELAY_MS = b"ottla-delay-ms"
ID = b"ottla-id"
CANCEL = b"ottla-cancel"
PARTITION = b"ottla-partition"
PARTITIONER = b"ottla-partitioner"
HEADERS = frozenset({DELIVER_AT, DELAY_MS, ID, CANCEL, PARTITION, PARTITIONER})

MAX_ID_BYTES = 1024
MAX_TIME_MS = 253_402_214_400_000  # In the year 9999, in every time zone.
MAX_TARGET_LENGTH = 249 - len(DELAYED_PREFIX) - len(DEAD_SUFFIX)

# Only the scheduler deletes from a delayed topic, once it has the records in its state.
KEEPING_CONFIGS = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}


def is_delayed_topic(name: str) -> bool:
    """A delayed topic's dead letters have its prefix, and must not be scheduled in their turn."""
    return name.startswith(DELAYED_PREFIX) and not name.endswith(DEAD_SUFFIX)


def target_problem(topic: str) -> str | None:
    """Why nothing is delivered to this topic. A writer must not borrow the scheduler's rights to reach its state."""
    if topic in ("", ".", ".."):
        return "that is no topic's name"
    if topic.startswith((DELAYED_PREFIX, PENDING_PREFIX)):
        return "it belongs to the scheduler"
    if topic.startswith("__"):
        return "a name that starts with __ is kept for the brokers' own topics"
    return None


def time_problem(time_ms: int) -> str | None:
    """Seconds would be read as a time in 1970, and the record delivered at once."""
    if 10**9 <= time_ms < 10**11:
        return "it looks like seconds since 1970, and must be milliseconds"
    if not 0 <= time_ms <= MAX_TIME_MS:
        return "it must be milliseconds since 1970, up to the year 9999"
    return None
