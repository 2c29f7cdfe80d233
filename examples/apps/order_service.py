"""An order service: an order that is not paid within 30 minutes is cancelled.

ottla topics create order-events --partitions 3
ottla run order_service:app -b localhost:9092
python order_service.py localhost:9092     # Places three orders, and pays for two of them.
ottla delayed list                         # The third waits for its time-out.

An order's events share its key, so they meet in one partition, and the time-out is one of them. Only the first of its
payment and its time-out counts, also where they cross. Read `order-status` with isolation_level="read_committed".
"""

import sys
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

import ottla

PAYMENT_TIME = timedelta(minutes=30)

app = ottla.App()


@dataclass
class Event:
    order_id: str
    kind: Literal["placed", "paid", "timed out"]


@app.listener(
    "order-events",
    group_id="order-service",
    exactly_once=True,
    dedupe_by=lambda event: f"{event.order_id} {'opened' if event.kind == 'placed' else 'closed'}",
    dedupe_window=timedelta(days=7),
)
def follow(event: Event, out: ottla.Outbox) -> None:
    order_id = event.order_id
    if event.kind == "placed":
        out.send("order-events", Event(order_id, "timed out"), key=order_id, delay=PAYMENT_TIME, delay_id=order_id)
        out.send("order-status", "awaiting payment", key=order_id)
    elif event.kind == "paid":
        out.cancel_delayed("order-events", order_id)
        out.send("order-status", "paid", key=order_id)
    else:
        out.send("order-status", "cancelled", key=order_id)


if __name__ == "__main__":
    with ottla.Producer(sys.argv[1], key_serializer=str, value_serializer=Event) as producer:
        for order_id in ("order-1", "order-2", "order-3"):
            producer.send("order-events", Event(order_id, "placed"), key=order_id)
        for order_id in ("order-1", "order-3"):
            producer.send("order-events", Event(order_id, "paid"), key=order_id)
    print("Placed three orders, and paid for order-1 and order-3.")
