"""The coordinator's rules, as transcripts and under instances whose requests are lost, repeated and late."""

import itertools
from random import Random

import pytest

from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import NOBODY, Identity
from ottla.protocol.transactions_topic import decode_key, decode_value, encode_key, encode_value
from ottla.transactions import rules
from ottla.transactions.rules import LAST_EPOCH
from ottla.transactions.state import COMMITTED, PREPARED, Status, Transaction, from_value, to_value


class Id:
    """One transactional id. Every state goes through its record, as after a failover."""

    def __init__(self, epoch=0):
        self.stored, self._new_id = Transaction(Identity(1, epoch), 1000, 0), itertools.count(2).__next__

    def _store(self, transaction):
        self.stored = from_value(decode_value(encode_value(to_value(transaction))))
        assert self.stored == transaction
        return self.stored.successor

    def init(self, claimed=NOBODY):
        return self._store(rules.init_producer(self.stored, claimed, 1000, 0, self._new_id))

    def add(self, producer, partition=("t", 0), version=2):
        self._store(rules.add_partitions(self.stored, producer, [partition], version, 0))

    def end(self, producer, commits):
        return self._store(rules.end_with_new_epoch(self.stored, producer, commits, 0, self._new_id))

    def time_out(self):
        self._store(rules.time_out(self.stored, 0))

    def complete(self):
        self._store(rules.complete(self.stored, 0))


def code_of(call, *arguments):
    with pytest.raises(Refusal) as raised:
        call(*arguments)
    return raised.value.code


def test_the_last_epoch_ends_under_the_old_producer_id_and_a_new_one_takes_over():
    one, old = Id(LAST_EPOCH), Identity(1, LAST_EPOCH)
    one.add(old)
    assert one.end(old, True) == one.end(old, True) == (2, 0)
    assert one.stored.producer == (1, LAST_EPOCH + 1)  # What the markers carry.
    assert code_of(one.add, Identity(2, 0)) == ErrorCode.CONCURRENT_TRANSACTIONS
    one.complete()
    assert one.end(old, True) == (2, 0)
    assert code_of(one.add, old) == ErrorCode.INVALID_PRODUCER_ID_MAPPING
    one.add(Identity(2, 0))


def test_nobody_is_given_the_epoch_that_fences_the_last():
    one, old = Id(LAST_EPOCH), Identity(1, LAST_EPOCH)
    one.add(old)
    one.time_out()
    one.complete()
    assert code_of(one.end, old, False) == code_of(one.add, Identity(1, LAST_EPOCH + 1)) == ErrorCode.PRODUCER_FENCED
    assert one.init() == (2, 0)
    another = Id(LAST_EPOCH)
    assert another.init(old) == another.init(old) == (2, 0)


def test_a_stale_instance_cannot_abort_its_successors_transaction():
    one, stale = Id(), Identity(1, 0)
    one.add(one.init())
    assert code_of(one.init, stale) == code_of(one.end, stale, False) == ErrorCode.PRODUCER_FENCED
    assert one.stored.status is Status.ONGOING


@pytest.mark.parametrize("status", list(Status)[:6], ids=lambda status: status.title)
def test_only_an_id_with_nothing_to_finish_expires(status):
    stored = Transaction(Identity(1, 0), 1000, updated_ms=100, status=status)
    assert not rules.has_expired(stored, 149, 50)
    assert rules.has_expired(stored, 150, 50) == (status.title in ("Empty", "CompleteCommit", "CompleteAbort"))


def test_a_key_of_another_kind_is_passed_over():
    assert (decode_key(encode_key("città")), decode_key(b"\0\1rest")) == ("città", None)


@pytest.mark.parametrize("seed", range(30))
def test_whatever_arrives_late_each_epoch_has_one_outcome_and_only_the_newest_instance_acts(seed):
    random = Random(seed)
    one = Id(random.choice([0, LAST_EPOCH - 5]))
    holders = {one.stored.producer: 0}  # Which instance was told each identity.
    outcomes, newest, commits_told = {}, 0, 0
    for _ in range(300):
        before = one.stored
        producer = list(holders)[-1] if random.random() < 0.6 else random.choice(list(holders)[-3:])
        action = random.choices(["new", "init", "add", "commit", "abort", "tick"], [1, 1, 6, 4, 1, 6])[0]
        try:
            if action == "tick":
                if before.status in PREPARED:
                    one.complete()
                elif before.status is Status.ONGOING and random.random() < 0.2:
                    one.time_out()
            elif action == "add":
                one.add(producer, ("t", random.randrange(3)))
                assert holders[producer] == newest
                assert producer not in outcomes
            elif action == "new":
                told = one.init()
                newest += 1
                if one.stored.status not in PREPARED:
                    assert told not in holders
                    holders[told] = newest
            else:
                told = one.init(producer) if action == "init" else one.end(producer, action == "commit")
                assert holders.setdefault(told, holders[producer]) == holders[producer] == newest
                assert told.epoch <= LAST_EPOCH or action == "init"
                if told.epoch > LAST_EPOCH:  # It is told to ask again, and not this.
                    del holders[told]
        except Refusal:
            assert one.stored is before
            continue
        if one.stored.status in PREPARED and before.status not in PREPARED:
            assert before.producer not in outcomes
            outcomes[before.producer] = one.stored.status in COMMITTED
            assert one.stored.producer == (before.producer.producer_id, before.producer.epoch + 1)
        if action == "commit":
            assert outcomes[producer]
            commits_told += 1
    assert commits_told
