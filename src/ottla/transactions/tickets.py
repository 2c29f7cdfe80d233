"""Notices a marker that overtakes a write while the coordinator is being asked about it (KIP-890)."""

from ottla.replication.partition import Partition


class Ticket:
    """Taken before the question. The answer is good only while the ticket is."""

    __slots__ = ("_leadership", "is_void", "partition", "producer_id")

    def __init__(self, partition: Partition, producer_id: int) -> None:
        self.partition, self.producer_id = partition, producer_id
        self._leadership = partition.leadership
        self.is_void = False

    @property
    def is_good(self) -> bool:
        return not self.is_void and self.partition.leadership is self._leadership


class Tickets:
    """There are as many as writes that wait for a coordinator, which connections bound."""

    def __init__(self) -> None:
        self.held: dict[tuple[Partition, int], list[Ticket]] = {}

    def take(self, partition: Partition, producer_id: int) -> Ticket:
        self.held.setdefault((partition, producer_id), []).append(ticket := Ticket(partition, producer_id))
        return ticket

    def give_back(self, ticket: Ticket) -> None:
        key = (ticket.partition, ticket.producer_id)
        self.held[key].remove(ticket)
        if not self.held[key]:
            del self.held[key]

    def void(self, partition: Partition, producer_id: int) -> None:
        for ticket in self.held.get((partition, producer_id), ()):
            ticket.is_void = True
