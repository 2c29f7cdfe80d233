"""The sticky deal: as even as the subscriptions allow, and a partition moves only to make it more even."""

from collections.abc import Mapping

from ottla.client.records import TopicPartition


def deal_stickily(
    topics: Mapping[str, frozenset[str]], counts: Mapping[str, int], owners: Mapping[TopicPartition, str]
) -> dict[str, list[TopicPartition]]:
    """`topics` is each member's subscription, and `owners` who had what."""
    takers = {topic: [member for member in topics if topic in topics[member]] for topic in sorted(counts)}
    deal = _Deal(list(topics), takers)
    # By number first, so that a member that has too much gives up a part of each topic.
    every = [TopicPartition(topic, number) for topic in takers if takers[topic] for number in range(counts[topic])]
    free = []
    for place in sorted(every, key=lambda place: place.partition):
        if place in owners and place.topic in topics[owners[place]]:
            deal.give(owners[place], place)
        else:
            free.append(place)
    for place in sorted(free, key=lambda place: len(takers[place.topic])):  # Those with the least choice go first.
        deal.give(deal.lightest(place.topic), place)
    deal.level()
    return {member: sorted(hand) for member, hand in deal.hands.items()}


class _Deal:
    """Who has what. A member gives up what it took last, so what it had before moves last."""

    def __init__(self, members: list[str], takers: Mapping[str, list[str]]) -> None:
        self._takers = takers
        self._loads = dict.fromkeys(members, 0)
        self.hands: dict[str, dict[TopicPartition, None]] = {member: {} for member in members}

    def lightest(self, topic: str) -> str:
        return min(self._takers[topic], key=self._loads.__getitem__)

    def give(self, member: str, place: TopicPartition) -> None:
        self.hands[member][place] = None
        self._loads[member] += 1

    def level(self) -> None:
        unsettled = list(self.hands)
        while unsettled:
            fullest = max(unsettled, key=self._loads.__getitem__)
            if self._loads[fullest] - min(self._loads.values()) <= 1:
                return
            if not self._relieve(fullest):
                unsettled.remove(fullest)

    def _relieve(self, start: str) -> bool:
        """Passes a partition to a member with two fewer: directly, or through members that each pass one on."""
        sources: dict[str, tuple[str, TopicPartition]] = {}
        reached, seen_topics = [start], set()
        for giver in reached:
            for place in reversed(self.hands[giver]):
                if place.topic in seen_topics:
                    continue
                seen_topics.add(place.topic)
                found = [member for member in self._takers[place.topic] if member != start and member not in sources]
                sources |= dict.fromkeys(found, (giver, place))
                reached += found
                if self._loads[start] - self._loads[taker := self.lightest(place.topic)] > 1:
                    while taker != start:
                        source, moved = sources[taker]
                        del self.hands[source][moved]
                        self._loads[source] -= 1
                        self.give(taker, moved)
                        taker = source
                    return True
        return False
