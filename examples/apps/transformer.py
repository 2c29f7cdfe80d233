"""An exactly-once transformer: each payment gives two ledger entries, whatever is killed, and however often the
payment was sent.

ottla topics create payments --partitions 3
ottla run transformer:app -b localhost:9092
python transformer.py localhost:9092      # Sends 100 payments, each of them twice.

Read `ledger` with isolation_level="read_committed".
"""

import sys
from dataclasses import dataclass
from datetime import timedelta

import ottla

app = ottla.App()


@dataclass
class Payment:
    id: int
    payer: str
    payee: str
    cents: int


@app.listener(
    "payments",
    group_id="bookkeeping",
    concurrency=3,
    exactly_once=True,
    dedupe_by=lambda payment: payment.id,
    dedupe_window=timedelta(hours=1),
)
def book(payment: Payment, out: ottla.Outbox) -> None:
    out.send("ledger", {"payment": payment.id, "cents": -payment.cents}, key=payment.payer)
    out.send("ledger", {"payment": payment.id, "cents": payment.cents}, key=payment.payee)


if __name__ == "__main__":
    with ottla.Producer(sys.argv[1], key_serializer=str, value_serializer=Payment) as producer:
        for number in [*range(100), *range(100)]:
            payment = Payment(number, f"customer-{number % 7}", "shop", 100 + number)
            producer.send("payments", payment, key=payment.payer)  # Duplicates must meet in one partition.
    print("Sent 100 payments twice.")
