"""Sends objects as JSON. A type checker holds `send` to the serializers' types."""

import sys
from dataclasses import dataclass

import ottla


@dataclass
class Order:
    item: str
    cents: int


with ottla.Producer(sys.argv[1], key_serializer=str, value_serializer=Order) as orders:
    print(orders.send("typed-orders", Order("tea", 450), key="ada").result())

with ottla.Producer(sys.argv[1], value_serializer="json") as events:
    print(events.send("events", {"kind": "login", "tags": ["web"]}).result())
