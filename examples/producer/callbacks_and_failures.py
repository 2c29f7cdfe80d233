"""Hears of each outcome through a callback. A failure that nobody hears of is raised by flush."""

import sys

import ottla


def report(delivery: ottla.Delivery) -> None:
    print(delivery.exception() or delivery.result())


TOO_LARGE = bytes(2 << 20)  # For the broker, though this producer allows it.

with ottla.Producer(sys.argv[1], max_request_size=4 << 20) as producer:
    producer.send("uploads", b"small", on_delivery=report)
    producer.send("uploads", TOO_LARGE, on_delivery=report)
    producer.flush()

    producer.send("uploads", TOO_LARGE)
    try:
        producer.flush()
    except ottla.NotDelivered as error:
        print(error)
