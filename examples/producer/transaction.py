"""Two records count together or not at all."""

import sys

import ottla


def transfer(cents: int) -> None:
    with producer.transaction():
        producer.send("ledger", -cents, key=b"ada")
        if cents > 1000:
            raise ValueError(f"{cents} is over the limit")
        producer.send("ledger", cents, key=b"grace")


with ottla.Producer(sys.argv[1], transactional_id="teller-1", value_serializer=int) as producer:
    for amount in (300, 5000):
        try:
            transfer(amount)
            print("committed:", amount)
        except ValueError as error:
            print("aborted:", error)
