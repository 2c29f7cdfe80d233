"""What can go wrong for a client, and what to do about it."""

from collections.abc import Container, Iterator

from ottla.client.records import ConsumerRecord, Position, TopicPartition
from ottla.errors import OttlaError
from ottla.protocol.errors import ErrorCode

_RETRIABLE = frozenset(
    {
        ErrorCode.LEADER_NOT_AVAILABLE,
        ErrorCode.NOT_LEADER_OR_FOLLOWER,
        ErrorCode.REQUEST_TIMED_OUT,
        ErrorCode.BROKER_NOT_AVAILABLE,
        ErrorCode.REPLICA_NOT_AVAILABLE,
        ErrorCode.NETWORK_EXCEPTION,
        ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
        ErrorCode.COORDINATOR_NOT_AVAILABLE,
        ErrorCode.NOT_COORDINATOR,
        ErrorCode.NOT_ENOUGH_REPLICAS,
        ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
        ErrorCode.NOT_CONTROLLER,
        ErrorCode.KAFKA_STORAGE_ERROR,
        ErrorCode.FENCED_LEADER_EPOCH,
        ErrorCode.UNKNOWN_LEADER_EPOCH,
        ErrorCode.OFFSET_NOT_AVAILABLE,
        ErrorCode.UNSTABLE_OFFSET_COMMIT,
        ErrorCode.THROTTLING_QUOTA_EXCEEDED,
        ErrorCode.REBOOTSTRAP_REQUIRED,
        # The broker may not have heard of a new topic yet.
        ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
        ErrorCode.UNKNOWN_TOPIC_ID,
        ErrorCode.INCONSISTENT_TOPIC_ID,
    }
)
_NAMES = {code.value: code.name for code in ErrorCode}
_ADVICE: dict[int, str] = {
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION: "Check the topic's name and its number of partitions, or create it.",
    ErrorCode.UNKNOWN_TOPIC_ID: "Check that the topic has not been deleted.",
    ErrorCode.LEADER_NOT_AVAILABLE: "Start the brokers that hold the partition.",
    ErrorCode.NOT_ENOUGH_REPLICAS: "Start the brokers that hold the partition, or lower min.insync.replicas.",
    ErrorCode.MESSAGE_TOO_LARGE: "Send less in one batch, or raise the topic's max.message.bytes.",
    ErrorCode.TOPIC_ALREADY_EXISTS: "Choose another name, or delete that topic first.",
    ErrorCode.UNKNOWN_MEMBER_ID: "The group has live members, which alone may commit. Stop them, or use another group.",
    ErrorCode.FENCED_INSTANCE_ID: "Another consumer has taken this group_instance_id. Give each its own.",
    ErrorCode.UNRELEASED_INSTANCE_ID: "Stop the consumer that has this group_instance_id, or let its session end.",
    ErrorCode.INCONSISTENT_GROUP_PROTOCOL: "Name an assignor of the other members in partition_assignment_strategy.",
    ErrorCode.INVALID_SESSION_TIMEOUT: "Keep session_timeout_ms within the broker's group.*.session.timeout.ms.",
    ErrorCode.OFFSET_METADATA_TOO_LARGE: "Shorten the metadata, or raise the broker's offset.metadata.max.bytes.",
    ErrorCode.TOPIC_AUTHORIZATION_FAILED: "Ask for an ACL on the topic for this user. The broker logs what it denied.",
    ErrorCode.GROUP_AUTHORIZATION_FAILED: "Ask for an ACL on the group for this user. The broker logs what it denied.",
    ErrorCode.CLUSTER_AUTHORIZATION_FAILED: "Ask for an ACL on the cluster, or for a producer Write on any topic.",
    ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "Ask for an ACL on the transactional id for this user.",
    ErrorCode.SECURITY_DISABLED: "Set authorizer.class.name on every broker.",
    ErrorCode.KAFKA_STORAGE_ERROR: "See that broker's log.",
}


class ClientError(OttlaError):
    """The root of the clients' errors."""

    is_retriable = False

    def __reduce__(self) -> tuple[object, ...]:
        """For a pool of processes. By default pickle passes the message to `__init__`, and some kinds take others."""
        return Exception.__new__, (type(self), *self.args), vars(self)


class InvalidUse(ClientError):
    """An option or a call that cannot work."""


class Unreachable(ClientError):
    """No connection could be made, so nothing was sent."""

    is_retriable = True


class Disconnected(ClientError):
    """The connection ended with a request in flight, which may or may not have been carried out."""

    is_retriable = True


class AuthenticationFailed(ClientError):
    """The broker did not let this client in, as after a wrong password. Nothing else was sent."""


class UntrustedCertificate(AuthenticationFailed):
    """This client does not trust the broker's certificate, or the broker does not trust this client's."""


class ProtocolMismatch(AuthenticationFailed):
    """The listener has another `security_protocol` or `sasl_mechanism` than this client."""


class UnsupportedBroker(ClientError):
    """The broker has no version of a request in common with this client."""


class BrokerError(ClientError):
    """A broker answered with one of Kafka's error codes."""

    def __init__(self, code: int, subject: object, message: str | None = None) -> None:
        parts = (f"{subject}: {_NAMES.get(code, f'error {code}')}.", message, _ADVICE.get(code))
        super().__init__(" ".join(filter(None, parts)))
        self.code = code
        self.broker_message = message
        self.is_retriable = code in _RETRIABLE


class TimedOut(ClientError):
    """The retries ran out of time. The message gives the last cause."""


class NotDelivered(ClientError):
    """The record is not in the log, and never will be."""


class OutcomeUnknown(ClientError):
    """The record or change may have been stored, or may yet be."""


class TransactionAborted(ClientError):
    """None of the transaction's records or offsets will count. The producer can run it again."""


class ProducerFenced(ClientError):
    """A newer producer has this transactional id, or the broker has ended a transaction that took too long."""


class OffsetOutOfRange(ClientError):
    """The log no longer has the consumer's position, or it has none, and `auto_offset_reset` is `none`."""

    def __init__(self, partition: TopicPartition, offset: int | None) -> None:
        cause = "no position to start from" if offset is None else f"no offset {offset}"
        super().__init__(f"{partition} has {cause}. Seek, or set auto_offset_reset to earliest or latest.")
        self.partition = partition


class LogTruncated(ClientError):
    """Records that the consumer has read are gone from the log. `divergence` is where the two part."""

    def __init__(self, partition: TopicPartition, offset: int, divergence: Position) -> None:
        super().__init__(
            f"{partition} has lost the records from offset {divergence.offset} to {offset - 1}, which were already "
            "read, as after an unclean election. Seek to this error's `divergence` to read what replaced them."
        )
        self.partition = partition
        self.divergence = divergence


class CorruptRecords(ClientError):
    """A batch fails its checksum or cannot be parsed. `next_offset` is past it."""

    def __init__(self, partition: TopicPartition, offset: int, next_offset: int) -> None:
        super().__init__(f"the batch at offset {offset} of {partition} is damaged. Seek to {next_offset} to skip it.")
        self.partition = partition
        self.next_offset = next_offset


class UndecodableRecord(ClientError):
    """A deserializer failed, with this error's `__cause__`. `record` has the bytes."""

    def __init__(self, record: ConsumerRecord[bytes, bytes], part: str, cause: Exception) -> None:
        super().__init__(
            f"the {part} at offset {record.offset} of {record.topic_partition} cannot be decoded: "
            f"{type(cause).__name__}: {cause}. Correct {part}_deserializer, or pass this error to skip()."
        )
        self.record = record
        self.partition = record.topic_partition
        self.offset = record.offset
        self.next_offset = record.offset + 1
        self.__cause__ = cause


class Evicted(ClientError):
    """The consumer was not polled in time, and has left its group. The next poll joins again."""


class CommitFailed(ClientError):
    """The partitions are no longer this consumer's. Their new owner starts at the last commit that succeeded."""


def check(code: int, subject: object, message: str | None = None) -> None:
    if code:
        raise BrokerError(code, subject, message)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error itself, and then each that led to it."""
    while error is not None:
        yield error
        error = error.__cause__


def broker_error(error: BaseException) -> BrokerError | None:
    """The broker's answer that is this error or led to it, as it does to a producer's."""
    return next((cause for cause in causes(error) if isinstance(cause, BrokerError)), None)


def has_code(error: BaseException, codes: Container[int]) -> bool:
    return (answer := broker_error(error)) is not None and answer.code in codes
