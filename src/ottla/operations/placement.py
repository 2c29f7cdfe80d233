"""Decides where replicas should be: over as many racks as possible, then evenly, then with the fewest moves. No I/O."""

import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Mapping

from ottla.client.admin.descriptions import Brokers
from ottla.client.records import TopicPartition
from ottla.operations.errors import OperationError
from ottla.operations.quantities import counted

Assignment = Mapping[TopicPartition, Brokers]
Racks = Mapping[int, str | None]  # The brokers that may take replicas. One without a rack is a rack of its own.

_Holders = dict[TopicPartition, list[int]]
_CHOICES = 32  # How many equally cheap partitions are compared for the spread of their topics.


def rebalanced(current: Assignment, racks: Racks) -> dict[TopicPartition, Brokers]:
    """Evens out the replicas, and then the preferred leaders. Brokers that are not in `racks` end up with none."""
    leaving = {broker for replicas in current.values() for broker in replicas} - racks.keys()
    holders = _replaced(current, racks, leaving, mends_racks=True)
    _Balance(current, holders, racks, _keeping_racks(racks, holders)).run()
    return _with_even_leaders(current, holders, racks, lambda place: True)


def drained(current: Assignment, racks: Racks, leaving: Collection[int]) -> dict[TopicPartition, Brokers]:
    """Moves the replicas of those brokers, and no others."""
    racks = {broker: rack for broker, rack in racks.items() if broker not in leaving}
    holders = _replaced(current, racks, leaving, mends_racks=False)
    keeps_racks = _keeping_racks(racks, holders)

    def targets(place: TopicPartition, source: int) -> Iterable[int]:
        return () if source in current[place] else keeps_racks(place, source)

    _Balance(current, holders, racks, targets).run()
    return _with_even_leaders(current, holders, racks, lambda place: current[place][0] in leaving)


def _rack(racks: Racks, broker: int) -> str | int:
    return racks.get(broker) or broker


def _replaced(current: Assignment, racks: Racks, leaving: Collection[int], mends_racks: bool) -> _Holders:
    """Makes the moves that cannot be avoided, each to the emptiest broker that will do."""
    loads = Counter(broker for replicas in current.values() for broker in replicas)
    every_rack, holders = {_rack(racks, broker) for broker in racks}, {}
    for place, replicas in current.items():
        kept = [broker for broker in replicas if broker not in leaving]
        while mends_racks:
            used = Counter(_rack(racks, broker) for broker in kept)
            crowded = [broker for broker in kept if used[_rack(racks, broker)] > 1]
            if not crowded or len(every_rack - used.keys()) <= len(replicas) - len(kept):
                break
            kept.remove(max(crowded, key=loads.__getitem__))
        loads.subtract(set(replicas) - set(kept))
        while len(kept) < len(replicas):
            taken = {_rack(racks, broker) for broker in kept}
            if not (free := [(_rack(racks, one) in taken, loads[one], one) for one in racks if one not in kept]):
                raise OperationError(
                    f"{place} has {counted(len(replicas), 'replica')}, and only {counted(len(kept), 'broker')} "
                    "would be left for them. Start another broker first."
                )
            kept.append(min(free)[2])
            loads[kept[-1]] += 1
        holders[place] = kept
    return holders


def _keeping_racks(racks: Racks, holders: _Holders) -> Callable[[TopicPartition, int], Iterable[int]]:
    def targets(place: TopicPartition, source: int) -> Iterable[int]:
        others = {_rack(racks, broker) for broker in holders[place] if broker != source}
        is_spare = _rack(racks, source) in others
        return [one for one in racks if one not in holders[place] and (is_spare or _rack(racks, one) not in others)]

    return targets


def _with_even_leaders(
    current: Assignment, holders: _Holders, racks: Racks, may_change: Callable[[TopicPartition], bool]
) -> dict[TopicPartition, Brokers]:
    """Another order copies nothing."""
    before = {place: replicas[:1] for place, replicas in current.items()}
    leaders = {place: [first if first in holders[place] else holders[place][-1]] for place, (first,) in before.items()}

    def targets(place: TopicPartition, source: int) -> Iterable[int]:
        return [one for one in holders[place] if one != source and one in racks] if may_change(place) else ()

    _Balance(before, leaders, racks, targets).run()
    ordered = {}
    for place, (leader,) in leaders.items():
        rest = dict.fromkeys(one for one in (*current[place], *holders[place]) if one in holders[place])
        ordered[place] = (leader, *(one for one in rest if one != leader))
    return ordered


class _Balance:
    """Evens out `holders` in place, as a minimum-cost flow between brokers, by successive shortest paths.

    A hop takes one replica from a broker to another. It costs 1 if it adds to the replicas that have to be copied,
    and -1 if it takes one back home. Racks may bar the direct hop, so a path can lead through other brokers.
    """

    def __init__(
        self,
        original: Assignment,
        holders: _Holders,
        brokers: Iterable[int],
        targets: Callable[[TopicPartition, int], Iterable[int]],
    ) -> None:
        self._original = original
        self._holders = holders
        self._targets = targets
        self._loads = dict.fromkeys(sorted(brokers), 0)
        self._topic_loads = Counter[tuple[str, int]]()
        # From each broker: by target and cost, the partitions that could make the hop.
        self._hops: dict[int, dict[tuple[int, int], dict[TopicPartition, None]]] = defaultdict(dict)
        for place in sorted(holders, key=lambda place: place.partition):  # Topics take turns.
            self._count(place, 1)

    def run(self) -> None:
        while path := self._best_path():
            for source, target, cost in path:
                place = max(
                    itertools.islice(self._hops[source][target, cost], _CHOICES),
                    key=lambda one: self._topic_loads[one.topic, source] - self._topic_loads[one.topic, target],
                )
                self._count(place, -1)
                self._holders[place][self._holders[place].index(source)] = target
                self._count(place, 1)

    def _count(self, place: TopicPartition, step: int) -> None:
        home = self._original[place]
        for source in self._holders[place]:
            if source not in self._loads:
                continue
            self._loads[source] += step
            self._topic_loads[place.topic, source] += step
            hops = self._hops[source]
            for target in self._targets(place, source):
                hop = (target, (source in home) - (target in home))
                if step > 0:
                    hops.setdefault(hop, {})[place] = None
                else:
                    del hops[hop][place]
                    if not hops[hop]:
                        del hops[hop]

    def _best_path(self) -> list[tuple[int, int, int]]:
        """One that evens the loads, or else leaves them as even and saves a copy. Empty if there is none."""
        loads = self._loads
        for load in sorted(set(loads.values()), reverse=True)[:-1]:
            reached, came = self._shortest_paths([broker for broker in loads if loads[broker] == load])
            gains = [(loads[one], way, one) for one, way in reached.items() if (loads[one] + 1, way[0]) < (load, 0)]
            if gains:
                path, target = [], min(gains)[2]
                while target in came:
                    source, cost = came[target]
                    path.append((source, target, cost))
                    target = source
                return path
        return []

    def _shortest_paths(self, sources: list[int]) -> tuple[dict[int, tuple[int, int]], dict[int, tuple[int, int]]]:
        """Each broker's cost and number of hops, and its last hop. With the fewest hops, none spoils another."""
        reached, queue = dict.fromkeys(sources, (0, 0)), deque(sources)
        came: dict[int, tuple[int, int]] = {}
        while queue:
            source = queue.popleft()
            total, length = reached[source]
            for target, cost in self._hops[source]:
                if target not in reached or (total + cost, length + 1) < reached[target]:
                    reached[target], came[target] = (total + cost, length + 1), (source, cost)
                    queue.append(target)
        return reached, came
