"""Every known difference from Kafka. The test excuses what is listed here, and docs/compatibility.md shows it."""

import fnmatch
from typing import NamedTuple

from tests.differential.comparing import ABSENT, PRESENT

ANY = object()


class Sign(NamedTuple):
    """How a difference shows: the API, the scenario's case and the path in the reply, as patterns, and the values."""

    api: str
    case: str
    path: str
    kafka: object = ANY
    ottla: object = ANY

    def fits(self, mismatch):
        places = zip((mismatch.api, mismatch.case, mismatch.path), self[:3], strict=True)
        values = zip((mismatch.kafka, mismatch.ottla), self[3:], strict=True)
        return all(fnmatch.fnmatchcase(*place) for place in places) and all(b is ANY or a == b for a, b in values)


class Difference(NamedTuple):
    when: str
    kafka: str
    ottla: str
    reason: str
    signs: tuple[Sign, ...] = ()  # Empty where it takes timing, a fault or several brokers to see it.


def _code(api, case, kafka, ottla):
    return Sign(api, case, "*error_code", kafka, ottla)


def _missing(api, case, path):
    return Sign(api, case, path, PRESENT, ABSENT)


_ALTER = "IncrementalAlterConfigs"
_FITTING_CODE = "A code that names the fault is of more use, and clients retry neither."

KNOWN = {
    "Writing": (
        Difference(
            "A batch cannot be decompressed, has an unknown codec, or has an LZ4 frame with linked blocks",
            "error -1",
            "error 87",
            _FITTING_CODE,
            tuple(_code("Produce", case, -1, 87) for case in ("undecodable", "unknown codec", "linked frames")),
        ),
        Difference("A partition's records are null", "never answers", "error 87", "Every request gets an answer."),
        Difference(
            "Bytes follow the batch, or its records are not numbered in order",
            "drops the bytes; renumbers the records",
            "error 87",
            "Batches are stored as they came, and no client sends these.",
            tuple(_code("Produce", case, 0, 87) for case in ("trailing bytes", "offset deltas")),
        ),
        Difference(
            "A batch inflates past `max.decompressed.batch.bytes` (64 MiB)",
            "takes it",
            "error 10",
            "A batch is inflated in memory, which must have a bound.",
        ),
        Difference(
            "`acks` is invalid and the topic is unknown",
            "error 3",
            "error 21",
            "Both are true, and only 3 would be retried in vain.",
            (_code("Produce", "acks and unknown topic", 3, 21),),
        ),
        Difference(
            "A write is refused",
            "gives the log's start with some errors",
            "gives -1",
            "Clients read it only with error 59, which neither broker sends.",
            (Sign("Produce", "*", "*.log_start_offset", 0, -1),),
        ),
        Difference(
            "A batch is a retry, on a topic with `CreateTime`",
            "gives the batch's own time as its append time",
            "gives -1, as for the first attempt",
            "A retry gets the answer that the original got.",
            (Sign("Produce", "retry", "*.log_append_time_ms", ANY, -1),),
        ),
        Difference(
            "A request names a partition twice",
            "writes only the last batch, and answers once",
            "writes and answers both",
            "No batch is dropped in silence.",
            (Sign("Produce", "partition twice", "*.partition_responses*", ABSENT, PRESENT),),
        ),
        Difference(
            "The first batch ever written to a partition has a sequence above 0",
            "takes it",
            "error 45",
            "Otherwise a producer's first batch can be lost (KAFKA-15591).",
            (_code("Produce", "first sequence", 0, 45),),
        ),
    ),
    "Reading": (
        Difference(
            "The isolation level is neither 0 nor 1, or a size limit is negative",
            "error -1",
            "reads uncommitted; takes the limit as 0",
            "No client sends these, and a check would cost every fetch.",
            (
                _code("Fetch", "isolation level", -1, 0),
                _code("ListOffsets", "isolation level", -1, 0),
                _code("Fetch", "negative limit", -1, 0),
            ),
        ),
        Difference(
            "A partition returns no records",
            "the list of aborted transactions is empty for an unknown one, and null if its first batch did not fit",
            "the reverse",
            "Clients treat the two alike.",
            (
                Sign("Fetch", "*", "*.aborted_transactions", [], None),
                Sign("Fetch", "*", "*.aborted_transactions", None, []),
            ),
        ),
        Difference(
            "The current leader epoch is below -1",
            "error 74 from ListOffsets, though not from Fetch",
            "takes it as -1",
            "One rule serves every API.",
            (_code("ListOffsets", "epoch below -1", 74, 0),),
        ),
        Difference(
            "A consumer fetches from a follower, without `replica.selector.class` or outside the ISR",
            "serves it",
            "error 6, naming the leader",
            "That follower's high watermark may be far behind.",
        ),
    ),
    "Topics": (
        Difference(
            "An admin request has a timeout of 0 or less",
            "error 7, and changes nothing",
            "error 7, and makes the change",
            'Clients written for Kafka on ZooKeeper mean "start, but do not wait".',
            (_code("Metadata", "after no time", 3, 0),),
        ),
        Difference(
            "Metadata names some topics by id and some by name",
            "ignores the names",
            "answers both",
            "Nothing that is asked is passed over.",
            (Sign("Metadata", "ids and names", ".topics*", ABSENT, PRESENT),),
        ),
        Difference(
            "Metadata version 10 or 11 names a topic by id",
            "error 42, and no brokers",
            "error 42, with the brokers",
            "The error is the topic's alone.",
            tuple(Sign("Metadata", "ids too early", path) for path in (".brokers*", ".cluster_id", ".controller_id")),
        ),
        Difference(
            "There are fewer brokers than an internal topic's replication factor",
            "error 15 until there are enough",
            "creates it with fewer replicas, and adds more as brokers join",
            "One broker works with no settings.",
        ),
    ),
    "Settings": (
        Difference(
            "A topic asks for tiered storage, preallocation, a dead-letter queue or a longer `file.delete.delay.ms`",
            "accepts it",
            "error 40",
            "Ottla lacks these, and ignores no setting in silence.",
            tuple(_code(_ALTER, case, 0, 40) for case in ("missing feature", "long delay")),
        ),
        Difference(
            "Those topic settings are described",
            "gives a broker's setting as a synonym",
            "gives none",
            "Ottla has no such broker settings.",
            tuple(
                _missing("DescribeConfigs", "*", f"*.synonyms?log.{key}?")
                for key in ("remote.copy.lag.*", "local.retention.*", "preallocate")
            ),
        ),
        Difference(
            "A request changes a broker setting that is neither a topic's default nor a throttle",
            "accepts those for threads, connections, listeners and the cleaner, and any unknown key",
            "error 42; describes those that it has as read-only",
            "Most tune the JVM. The others are read from the file.",
            (
                _code(_ALTER, "tuning", 0, 42),
                _code(_ALTER, "unknown to brokers", 0, 42),
                Sign("DescribeConfigs", "tuning", "*.read_only", False, True),
                _missing("DescribeConfigs", "tuning", "*"),
            ),
        ),
        Difference(
            "A value for all brokers is out of range, and the broker that is asked has its own",
            "may accept it",
            "error 42",
            "It would apply to the other brokers.",
            (_code(_ALTER, "hidden", 0, 42),),
        ),
        Difference(
            "The cluster's `min.insync.replicas` is deleted",
            "error 40",
            "returns to the value in the controller's file",
            "The brokers still agree on one value.",
            (_code(_ALTER, "minimum deleted", 40, 0),),
        ),
        Difference(
            "A request changes the settings of another broker",
            "error 42",
            "makes the change",
            "They are in the metadata, so they can change even while that broker is down.",
        ),
        Difference(
            "A change has an unknown operation",
            "error -1",
            "error 42",
            _FITTING_CODE,
            (_code(_ALTER, "unknown operation", -1, 42),),
        ),
        Difference(
            "A group's settings are described or changed",
            "has more, mostly for share and streams groups",
            "has the consumer's session timeout and heartbeat interval; error 40 for others",
            "Those groups are not served, and assignment does not wait for an interval.",
            (_missing("DescribeConfigs", "all of a group", "*"),),
        ),
        Difference(
            "A broker's loggers are described or changed",
            "has one for each Java class",
            "has `root`, which is read-only",
            "The broker has one log, at one level.",
            (Sign("DescribeConfigs", "loggers", "*.configs*"),),
        ),
        Difference(
            "A subscription to client metrics is described or changed",
            "keeps it",
            "describes it as empty; error 42 for a change",
            "Client telemetry is not served.",
            (_missing("DescribeConfigs", "client metrics", "*"), _code(_ALTER, "client metrics", 0, 42)),
        ),
    ),
    "Groups and transactions": (
        Difference(
            "Every offset in a new group's first commit is refused",
            "keeps the group until the next check for expired offsets",
            "has no such group",
            "Nothing of it is stored.",
            (_code("DeleteGroups", "after a refused commit", 0, 69),),
        ),
        Difference(
            "A commit has a stale member epoch, and metadata that is too long",
            "error 12",
            "error 113",
            "Both are true. The member is checked first, as in a classic group.",
            (_code("OffsetCommit", "stale and too long", 12, 113),),
        ),
        Difference(
            "A member leaves a consumer group",
            "is Assigning until another member's next heartbeat",
            "works out the new assignment at once",
            "The result is the same, and is ready for that heartbeat.",
            (Sign("ConsumerGroupDescribe", "after a member left", ".groups*"),),
        ),
        Difference(
            "A group's record is larger than `__consumer_offsets` takes",
            "error -1, or 28 for a commit",
            "error 10, or 28 for a commit",
            _FITTING_CODE,
        ),
        Difference(
            "A transactional request arrives while the last transaction's markers are being written",
            "error 51 at once",
            "waits up to a second for them",
            "It saves the producer a pause and a retry.",
        ),
        Difference(
            "A transaction ends, and its coordinator's partition has no follower",
            "writes CompleteCommit or CompleteAbort at once",
            "puts that record off for up to 100 ms, and leaves it out if the id's next record comes first",
            "It saves an append. After a crash the markers are written again, which readers do not notice.",
        ),
        Difference(
            "InitProducerId gives a stale epoch while a transaction is open",
            "aborts the transaction, then refuses",
            "only refuses",
            "A fenced producer must not be able to abort its successor's work.",
            (Sign("DescribeTransactions", "after a stale epoch", ".transaction_states*"),),
        ),
        Difference(
            "A transaction outlasts its timeout",
            "aborts it at the next check, every ten seconds",
            "aborts it at once",
            "Readers of committed records wait no longer than they must.",
        ),
    ),
    "Security": (
        Difference(
            "A quota is set on `request_percentage`, `controller_mutation_rate` or `connection_creation_rate`",
            "enforces it",
            "error 42",
            "Ottla has only the two byte rates, and stores no quota that it would not enforce.",
            (_code("AlterClientQuotas", "other quotas", 0, 42),),
        ),
        Difference(
            "Connections, the members of a group or the memory for requests have no limit set",
            "has none",
            "has a high one ([limits.md](limits.md))",
            "One client should not be able to exhaust a broker.",
            (Sign("DescribeConfigs", "tuning", "*value", "2147483647", "50000"),),
        ),
        Difference(
            "A connection is past `max.connections`",
            "leaves it waiting",
            "closes it",
            "The client can try another broker at once.",
        ),
        Difference(
            "One request changes both of a user's SCRAM credentials",
            "error 92",
            "changes both, or neither",
            "A password can be changed in one step.",
            (Sign("*UserScramCredentials", "both mechanisms", "*"),),
        ),
        Difference(
            "A client logs in by PLAIN as a user that the JAAS setting does not list",
            "refuses it",
            "checks the stored SCRAM credentials",
            "Such users can be managed without a restart.",
        ),
        Difference(
            "An unknown user begins a SCRAM login",
            "refuses at once",
            "refuses after the proof, as for a wrong password",
            "Strangers cannot learn which users exist.",
        ),
        Difference(
            "A key store's file is replaced",
            "reads it when its setting is altered",
            "reads it for the next connection; error 42 for altering the setting",
            "Renewing a certificate needs no second step.",
        ),
        Difference(
            "With ACLs on, a fetch session is continued on another connection, or after the ACLs changed",
            "serves it",
            "error 70, and the client starts a new session",
            "A session holds only what its user may read.",
        ),
        Difference(
            "Members with different permissions subscribe to one pattern",
            "matches the topics that one of them may describe",
            "matches those that all may",
            "No member learns of a topic that is hidden from it.",
        ),
    ),
    "The cluster": (
        Difference(
            "A client asks what is served",
            "lists more APIs and features",
            "lists those on this page",
            "See [Not served](#not-served).",
            (_missing("ApiVersions", "versions", "*"),),
        ),
        Difference(
            "A client asks which levels of `group.version` and `transaction.version` are supported",
            "from 0",
            "only the level in force",
            "Features cannot be turned off.",
            (Sign("ApiVersions", "versions", ".supported_features*"),),
        ),
    ),
}
SIGNS = [sign for differences in KNOWN.values() for difference in differences for sign in difference.signs]
