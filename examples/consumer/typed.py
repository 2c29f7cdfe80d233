"""Decodes values into a type, and sets aside a record that does not fit."""

import sys
from dataclasses import dataclass

import ottla

servers = sys.argv[1]


@dataclass
class Order:
    item: str
    amount: int


with ottla.Producer(servers) as producer:
    for value in (b'{"item": "tea", "amount": 2}', b'{"item": "jam"}', b'{"item": "rye", "amount": 1}'):
        producer.send("typed", value, partition=0)

with ottla.Consumer(servers, ["typed"], auto_offset_reset="earliest", value_deserializer=Order) as consumer:
    while True:
        try:
            for record in consumer.read_to_end():
                print(record.value)
            break
        except ottla.UndecodableRecord as error:
            print("skipping", error.record.value, "at offset", error.offset, "because:", error.__cause__)
            consumer.skip(error)
