"""The uniform assignor: as even as the subscriptions allow, and a partition moves only to make it more even.

Members keep what they had, what is left goes to those who have least, and then those who have most give some up. With
unequal subscriptions that may take a chain: A passes a partition to B, which passes one of another topic to C. When no
chain leads to a member with two fewer than its first, no assignment is more even.
"""

import heapq
import itertools
from collections.abc import Iterable
from operator import itemgetter

from ottla.groups.consumer.assignors.problem import Pausing, Pool, Problem, Shares, pools_of
from ottla.groups.consumer.partitions import Partition

# How many members the search for chains may look at in all: a second or so. Past that, the balance reached must do.
MAX_SEARCH_STEPS = 10_000_000


def assign(problem: Problem) -> Pausing[Shares]:
    # The pools with the fewest takers have the least choice, so they go first.
    pools = sorted((yield from pools_of(problem)), key=lambda pool: len(pool.members))
    deal = _Deal(pools, len(problem.previous))
    kept = yield from deal.keep(problem)
    for number, pool in enumerate(pools):
        every = ((topic, index) for topic in pool.topic_ids for index in range(problem.partition_counts[topic]))
        yield from deal.hand_out(number, itertools.filterfalse(kept.__contains__, every))
    for number in range(len(pools)):
        yield from deal.level(number)
    if len(pools) > 1:
        yield from deal.pass_along_chains()
    return [list(itertools.chain.from_iterable(hand.values())) for hand in deal.hands]


class _Deal:
    """Who has what. A member gives up what it took last, so what it had before moves last."""

    def __init__(self, pools: list[Pool], member_count: int) -> None:
        self._pools = pools
        self._loads = [0] * member_count
        self._steps_left = MAX_SEARCH_STEPS
        self.hands: list[dict[int, list[Partition]]] = [{} for _ in range(member_count)]  # By member and pool.

    def keep(self, problem: Problem) -> Pausing[set[Partition]]:
        pool_of = {topic_id: number for number, pool in enumerate(self._pools) for topic_id in pool.topic_ids}
        kept: set[Partition] = set()
        for cohort in problem.cohorts:
            subscribed = set(cohort.topic_ids)
            for member in cohort.members:
                # By index first, so that a member that has too much gives up a part of each topic.
                for partition in sorted(problem.previous[member] - kept, key=itemgetter(1, 0)):
                    topic_id, index = partition
                    if topic_id in subscribed and 0 <= index < problem.partition_counts[topic_id]:
                        kept.add(partition)
                        self._give(member, pool_of[topic_id], partition)
                        yield
            yield
        return kept

    def hand_out(self, pool: int, partitions: Iterable[Partition]) -> Pausing[None]:
        lightest: list[tuple[int, int]] = []
        for partition in partitions:
            lightest = lightest or self._by_load(pool)
            load, member = lightest[0]
            heapq.heapreplace(lightest, (load + 1, member))
            self._give(member, pool, partition)
            yield
        yield

    def level(self, pool: int) -> Pausing[None]:
        """Moves the pool's partitions straight from its fullest holders to its emptiest subscribers."""
        lightest = self._by_load(pool)
        heaviest = sorted((-load, member) for load, member in lightest if pool in self.hands[member])
        while heaviest and self._loads[giver := heaviest[0][1]] - self._loads[taker := lightest[0][1]] > 1:
            self._move(giver, pool, taker)
            heapq.heapreplace(lightest, (self._loads[taker], taker))
            heapq.heappop(heaviest)
            if pool in self.hands[giver]:
                heapq.heappush(heaviest, (-self._loads[giver], giver))
            yield
        yield

    def pass_along_chains(self) -> Pausing[None]:
        unsettled = dict.fromkeys(range(len(self._loads)))
        settled_pools: set[int] = set()
        load = self._loads.__getitem__
        while unsettled and self._steps_left > 0:
            start = max(unsettled, key=load)
            if load(start) - min(map(load, unsettled)) <= 1:
                return
            self._steps_left -= len(unsettled)
            yield from self._relieve(start, unsettled, settled_pools)
            yield

    def _relieve(self, start: int, unsettled: dict[int, None], settled_pools: set[int]) -> Pausing[None]:
        """Passes a partition down the shortest chain. If there is none, nobody that it reaches has one either."""
        givers = {start: (start, 0)}  # For each member reached: from whom, and through which pool.
        reached, seen_pools = [start], set()
        for giver in reached:
            for pool in self.hands[giver]:
                if pool in seen_pools or pool in settled_pools:
                    continue
                seen_pools.add(pool)
                members = self._pools[pool].members
                self._steps_left -= len(members)
                taker = min(members, key=self._loads.__getitem__)
                if self._loads[start] - self._loads[taker] > 1:
                    givers[taker] = giver, pool
                    while taker != start:
                        self._move(*givers[taker], taker)
                        taker = givers[taker][0]
                    return
                found = [member for member in members if member not in givers and member in unsettled]
                givers.update(dict.fromkeys(found, (giver, pool)))
                reached += found
                yield
        settled_pools |= seen_pools
        for member in reached:
            del unsettled[member]

    def _by_load(self, pool: int) -> list[tuple[int, int]]:
        """The pool's subscribers, as a heap."""
        heap = [(self._loads[member], member) for member in self._pools[pool].members]
        heapq.heapify(heap)
        return heap

    def _give(self, member: int, pool: int, partition: Partition) -> None:
        self.hands[member].setdefault(pool, []).append(partition)
        self._loads[member] += 1

    def _move(self, giver: int, pool: int, taker: int) -> None:
        held = self.hands[giver][pool]
        self._give(taker, pool, held.pop())
        self._loads[giver] -= 1
        if not held:
            del self.hands[giver][pool]
