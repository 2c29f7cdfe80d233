"""Sets a group's offset, works out its lag, and deletes what it has read: python offsets.py localhost:9092"""

import sys

import ottla

partition = ottla.TopicPartition("example-clicks", 0)

with ottla.Admin(sys.argv[1]) as admin:
    admin.create_topic(partition.topic, partitions=1)
    with ottla.Producer(sys.argv[1]) as producer:
        for number in range(10):
            producer.send(partition.topic, b"click %d" % number)

    admin.alter_group_offsets("example-counters", {partition: 7})
    committed = admin.list_group_offsets(["example-counters"])["example-counters"][partition].offset
    print("lag:", admin.list_offsets([partition], "latest")[partition] - committed)
    print("the log now starts at", admin.delete_records({partition: committed})[partition])

    admin.delete_groups(["example-counters"])
    admin.delete_topic(partition.topic)
