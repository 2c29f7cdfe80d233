"""The bookkeeping of order and commits, against a model that looks at every record at every step."""

import random

import pytest

from ottla import ConsumerRecord
from ottla.apps.listeners.ledger import Ledger
from tests.support.effort import WHOLE


class Trial:
    """Jobs are numbered by their place in `records`."""

    def __init__(self, order, seed):
        self.order, self.random, self.ledger = order, random.Random(seed), Ledger(order)
        self.limit = self.random.choice([1, 1, 3, 10])
        self.records, self.running, self.storing = [], [], []
        self.started, self.released, self.finished = set(), set(), set()
        self.horizon = float("inf")

    def waits_for(self, number):
        key = self.records[number].key
        if self.order is None or (self.order == "key" and key is None):
            return set()
        return {other for other in range(number) if self.order == "partition" or self.records[other].key == key}

    def add(self):
        offset = (self.records[-1].offset if self.records else 0) + self.random.choice([1, 1, 5])
        key, value = self.random.choice([None, b"", b"a", b"a", b"b", b"c"]), bytes(self.random.randrange(9))
        self.records.append(ConsumerRecord("t", 0, offset, offset // 7, 0, key, value, [(b"h", None)]))
        self.ledger.add(self.records[-1])

    def take(self):
        expected = []
        for number in range(min(len(self.records), self.horizon)):
            if number not in self.started and self.waits_for(number) <= self.released | set(expected):
                expected.append(number)
        assert (self.ledger.next_due_ms is not None) == bool(expected)
        jobs = self.ledger.take(self.limit, 0)
        assert [job.record for job in jobs] == [self.records[number] for number in expected[: self.limit]]
        self.started.update(job.number for job in jobs)
        if jobs:
            self.running.append(jobs)

    def release(self):
        if self.running:
            self.storing.append(jobs := self.running.pop(self.random.randrange(len(self.running))))
            self.ledger.release(jobs)
            self.released.update(job.number for job in jobs)

    def finish(self):
        if self.storing:
            self.ledger.finish(jobs := self.storing.pop(self.random.randrange(len(self.storing))))
            self.finished.update(job.number for job in jobs)

    def check(self):
        prefix = min(set(range(len(self.records) + 1)) - self.finished)
        held = self.records[prefix:]
        assert self.ledger.position == (self.records[prefix - 1].next_position if prefix else None)
        assert len(self.ledger) == len(held)
        assert self.ledger.size_bytes == sum(len(record.key or b"") + len(record.value) + 1 for record in held)
        return prefix

    def run_out(self):
        while self.running or self.storing or self.ledger.next_due_ms is not None:
            self.random.choice([self.take, self.release, self.finish])()
            self.check()


@pytest.mark.parametrize("order", ["partition", "key", None])
@pytest.mark.parametrize("ending", ["runs out", "drains", "abandons"])
def test_jobs_start_in_order_and_only_the_finished_prefix_counts(order, ending):
    for seed in range(1000 if WHOLE else 30):
        trial = Trial(order, seed)
        for step in trial.random.choices([trial.add, trial.take, trial.release, trial.finish], [4, 3, 2, 2], k=80):
            step()
            trial.check()
        expected = len(trial.records)
        if ending != "runs out":
            trial.ledger.close()
            expected = trial.horizon = max(trial.started, default=-1) + 1
        if ending == "abandons" and trial.running:
            trial.ledger.abandon(jobs := trial.running.pop())
            expected = trial.horizon = jobs[0].number
        trial.run_out()
        assert trial.check() == expected, f"seed {seed}"
        if ending != "abandons":  # So nothing that was done is done again by the next owner.
            assert trial.finished == set(range(expected)), f"seed {seed}"
        if ending == "runs out":
            assert not trial.ledger._lanes


def test_job_is_not_taken_before_it_is_due():
    ledger = Ledger(None)
    for offset, due_ms in enumerate([10, 20]):
        ledger.add(ConsumerRecord("t", 0, offset, 0, 0, None, None, []), due_ms)
    assert (ledger.next_due_ms, ledger.take(5, 9)) == (10, [])
    assert [job.record.offset for job in ledger.take(5, 19)] == [0]
    assert ledger.next_due_ms == 20
