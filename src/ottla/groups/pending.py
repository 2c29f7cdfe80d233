"""Offsets that are in the log, and count only if their transaction commits (KIP-447)."""

import msgspec

from ottla.protocol.offsets_topic import OffsetCommitKey, OffsetCommitValue

Place = tuple[str, int]  # A topic and a partition.


class PendingOffsets(msgspec.Struct):
    """Of two offsets for one place, the later in the log counts, whichever commits last: compaction keeps that one."""

    # By group, place and producer id, in the order of the log. None where a later offset has overtaken it.
    groups: dict[str, dict[Place, dict[int, OffsetCommitValue | None]]] = {}
    _by_producer: dict[int, dict[tuple[str, Place], None]] = {}

    def places(self, group_id: str) -> list[Place]:
        """Where the group's offset is not stable."""
        return list(self.groups.get(group_id, ()))

    def has(self, group_id: str, place: Place) -> bool:
        return place in self.groups.get(group_id, ())

    def add(self, producer_id: int, key: OffsetCommitKey, value: OffsetCommitValue) -> None:
        place = (key.topic, key.partition)
        rivals = self.groups.setdefault(key.group, {}).setdefault(place, {})
        rivals.pop(producer_id, None)
        rivals[producer_id] = value
        self._by_producer.setdefault(producer_id, {})[key.group, place] = None

    def overtake(self, key: OffsetCommitKey) -> None:
        """For an offset that is committed or deleted outside any transaction."""
        if self.groups and (rivals := self.groups.get(key.group, {}).get((key.topic, key.partition))):
            rivals.update(dict.fromkeys(rivals))

    def end(self, producer_id: int, commits: bool) -> list[tuple[OffsetCommitKey, OffsetCommitValue]]:
        """Returns the offsets that now count."""
        committed = []
        for group_id, place in self._by_producer.pop(producer_id, ()):
            places = self.groups[group_id]
            rivals = places[place]
            if commits and (value := rivals[producer_id]) is not None:
                committed.append((OffsetCommitKey(group_id, *place), value))
                order = list(rivals)
                rivals.update(dict.fromkeys(order[: order.index(producer_id)]))
            del rivals[producer_id]
            if not rivals:
                del places[place]
            if not places:
                del self.groups[group_id]
        return committed
