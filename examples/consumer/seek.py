"""Reads without a group: a range of offsets, from a time, and after a pause."""

import sys
from datetime import UTC, datetime, timedelta

import ottla

servers = sys.argv[1]
now = datetime.now(UTC)
place = ottla.TopicPartition("temperatures", 0)

with ottla.Producer(servers) as producer:
    for hours in range(9, -1, -1):
        timestamp = round((now - timedelta(hours=hours)).timestamp() * 1000)
        producer.send("temperatures", b"%d hours ago" % hours, partition=0, timestamp=timestamp)

with ottla.Consumer(servers, value_deserializer=str) as consumer:
    consumer.assign({place: 2})
    print("offsets 2 to 4:", [record.value for record in consumer.read_to_end({place: 5})])

    consumer.seek_to_time(now - timedelta(minutes=90))
    print("the last 90 minutes:", [record.value for record in consumer.read_to_end()])

    consumer.seek_to_beginning()
    consumer.pause(place)
    print("while paused:", consumer.poll(0.1), "with a lag of", consumer.lag()[place])
    consumer.resume(place)
    print("resumed:", len(consumer.poll()), "records")
