"""Creates a topic, changes it, looks at it and deletes it: python topics.py localhost:9092"""

import sys

import ottla

with ottla.Admin(sys.argv[1]) as admin:
    admin.create_topic("example-invoices", partitions=3, configs={"retention.ms": "86400000"})
    admin.create_partitions("example-invoices", total=6)
    admin.alter_configs("example-invoices", {"max.message.bytes": 65_536, "retention.ms": None})  # None: the default.

    for partition in admin.describe_topics(["example-invoices"])["example-invoices"].partitions:
        print(f"partition {partition.partition} is led by broker {partition.leader}")
    for setting in admin.describe_configs(["example-invoices"], ["max.message.bytes"])["example-invoices"].values():
        print(setting.name, [(synonym.source, synonym.value) for synonym in setting.synonyms])

    admin.delete_topic("example-invoices")
