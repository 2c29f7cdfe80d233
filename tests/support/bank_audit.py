"""Compares what a bank's tellers were told with what its ledger holds, and names each broken promise."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.support.history import Anomaly

ACCOUNTS = 24


class Posting(NamedTuple):
    """One half of a transfer, as a record of the ledger."""

    order: int
    account: int
    amount: int
    attempt: int  # The transaction that wrote it.


def postings_of(order: int, attempt: int) -> tuple[Posting, Posting]:
    """An order's number says what it is for. Its two accounts are neighbours, so they are in different partitions."""
    account, amount = order * 7 % ACCOUNTS, order % 100 + 1
    return Posting(order, account, -amount, attempt), Posting(order, (account + 1) % ACCOUNTS, amount, attempt)


@dataclass
class Books:
    """What the clients were told."""

    placed: dict[int, tuple[int, int]] = field(default_factory=dict)  # Each order's partition and offset.
    committed: dict[int, list[int]] = field(default_factory=dict)  # The orders of each attempt that was confirmed.
    failed: set[int] = field(default_factory=set)  # The attempts that were aborted, fenced or abandoned.
    audited: set[Posting] = field(default_factory=set)  # All that read_committed showed during the run.


def audit(books: Books, ledger: Sequence[Posting], offsets: Mapping[int, int]) -> list[Anomaly]:
    """`offsets` are those that the tellers' group has committed. No transaction may be open."""
    transfers: dict[tuple[int, int], Counter[Posting]] = defaultdict(Counter)
    for posting in ledger:
        transfers[posting.order, posting.attempt][posting] += 1
    applied = Counter(order for order, _ in transfers)
    consumed = {order for order, (index, offset) in books.placed.items() if offset < offsets.get(index, 0)}
    confirmed = {(order, attempt) for attempt, orders in books.committed.items() for order in orders}
    total = sum(posting.amount for posting in ledger)
    findings = {
        "total changed": [total] if total else [],
        "torn": [transfer for transfer, found in transfers.items() if found != Counter(postings_of(*transfer))],
        "applied twice": [order for order, times in applied.items() if times > 1],
        "commit lost": confirmed - transfers.keys(),
        "aborted read": {posting for posting in (*ledger, *books.audited) if posting.attempt in books.failed},
        "withdrawn": books.audited - set(ledger),
        "offset without output": consumed - applied.keys(),
        "output without offset": (applied.keys() & books.placed.keys()) - consumed,
    }
    return [Anomaly(kind, "the bank", sorted(found)[:5]) for kind, found in findings.items() if found]
