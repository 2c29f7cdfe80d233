"""`kafka-simple-consumer-shell.sh`, which Kafka had until 2.0."""

from ottla.cli.output import note, say
from ottla.cli.records.layouts import Layout
from ottla.cli.records.outlet import standard_outlet
from ottla.cli.records.receiving import Receiving, find_range, open_consumer
from ottla.cli.scripts.connecting import CLUSTER_FLAGS, target_of
from ottla.cli.scripts.flags import BadFlags, Flag, Given
from ottla.cli.scripts.formatters import FORMATTER_FLAGS, formatter_of
from ottla.cli.scripts.running import script
from ottla.cli.stopping import terminable
from ottla.cli.target import Target
from ottla.operations.reading import AtOffset, Start
from ottla.operations.topics import select_partitions

_EARLIEST, _LATEST = -2, -1
_INT32_MAX = 2**31 - 1


@script(
    "Prints the records of one partition, without a group.",
    *CLUSTER_FLAGS,
    *FORMATTER_FLAGS,
    Flag("topic", "The topic to read.", "TOPIC"),
    Flag("partition", "The partition to read. The default is 0.", "N"),
    Flag("offset", "Where to start: an offset, -2 for the beginning (the default), or -1 for the end.", "OFFSET"),
    Flag("max-messages", "Stop after this many records.", "N"),
    Flag("no-wait-at-logend", "Stop at the end of the partition."),
    Flag("print-offsets", "Print the next offset before each record."),
    Flag("replica", "The broker to read from, which must be the leader. -1 finds it.", "ID"),
    Flag("clientId", "The client's name in a broker's log.", "NAME"),
    Flag("fetchsize", "The most bytes in one fetch.", "BYTES"),
    Flag("max-wait-ms", "How long one fetch waits for records.", "MS"),
)
def main(given: Given) -> None:
    topic, partition = given.required("topic"), given.integer("partition", 0, _INT32_MAX) or 0
    offset, max_records = given.integer("offset", _EARLIEST), given.integer("max-messages", 0)
    start: Start = (
        "beginning" if offset is None or offset == _EARLIEST else "end" if offset == _LATEST else AtOffset(offset)
    )
    outlet = standard_outlet()
    layout = formatter_of(given, outlet)
    receiving = Receiving(outlet, _after_offsets(layout) if given.has("print-offsets") else layout, max_records)
    target = target_of(given)
    _check_replica(target, topic, partition, given.integer("replica", -1))
    chosen = {
        "client_id": given.value("clientId"),
        "max_partition_fetch_bytes": given.integer("fetchsize", 0, _INT32_MAX),
        "fetch_max_wait_ms": given.integer("max-wait-ms", 0, _INT32_MAX),
    }
    options = target.options(client_id="SimpleConsumerShell") | {name: one for name, one in chosen.items() if one}
    options |= {"group_id": None, "group_instance_id": None, "auto_offset_reset": "earliest"}
    ((place, (first, end)),) = find_range(target, (topic, (partition,)), start, "end", options).stretches.items()
    if isinstance(start, AtOffset) and first != offset:
        note(f"Warning: offset {offset} is out of range, so {place} is read from {first}.")
    with terminable(), open_consumer(options) as consumer:
        consumer.assign({place: first})
        if not given.has("no-wait-at-logend"):
            receiving.follow(consumer)
            return
        receiving.to_end(consumer, {place: end}, commits=False)
    if receiving.count != max_records:
        say(f"Terminating. Reached the end of partition ({topic}, {partition}) at offset {end}")


def _after_offsets(layout: Layout) -> Layout:
    return lambda record: b"next offset = %d\n" % (record.offset + 1) + layout(record)


def _check_replica(target: Target, topic: str, partition: int, replica: int | None) -> None:
    if replica not in (None, -1):
        (found,) = target.run(lambda admin: select_partitions(admin, {topic: [partition]})).values()
        if found.leader != replica:
            raise BadFlags(
                f"--replica {replica} does not lead {topic}-{partition}. Leave it out to read from the leader, "
                "or see that broker's own copy with `ottla log dump`."
            )
