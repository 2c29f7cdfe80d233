"""Three ways to a partition: by key, by number, and by a function of your own."""

import sys

import ottla


def express_first(topic: str, key: bytes | None, partition_count: int) -> int | None:
    """None spreads a record as if it had no key."""
    return 0 if key == b"express" else None


with ottla.Admin(sys.argv[1]) as admin:
    admin.create_topic("parcels", partitions=6)

with ottla.Producer(sys.argv[1], partitioner="crc32") as producer:
    partitions = producer.partitions_for("parcels")
    print("as librdkafka would:", producer.send("parcels", b"a", key=b"berlin").partition)
    print("the last:", producer.send("parcels", b"b", partition=partitions[-1]).partition)

with ottla.Producer(sys.argv[1], partitioner=express_first, keyless_partitioner="round_robin") as producer:
    print("express:", producer.send("parcels", b"c", key=b"express").partition)

with ottla.Admin(sys.argv[1]) as admin:
    admin.delete_topic("parcels")
