"""The range assignor: each topic is cut into runs, so topics of one size and audience are partitioned alike."""

from ottla.groups.consumer.assignors.problem import Pausing, Problem, Shares, pools_of


def assign(problem: Problem) -> Pausing[Shares]:
    shares: Shares = [[] for _ in problem.previous]
    for pool in (yield from pools_of(problem)):
        for topic_id in pool.topic_ids:
            count = problem.partition_counts[topic_id]
            least, extra = divmod(count, len(pool.members))
            start = 0
            for place, member in enumerate(pool.members[:count]):
                end = start + least + (place < extra)
                shares[member] += [(topic_id, index) for index in range(start, end)]
                start = end
                yield
    return shares
