"""Producer ids, and the idempotent writes that they allow."""

import pytest

from ottla.protocol import apis
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest
from tests.support.wire import batch_of


def write(wire, sequence, count=1, epoch=0, producer_id=7):
    batch = batch_of(*[b"v"] * count, producer_id=producer_id, producer_epoch=epoch, base_sequence=sequence)
    result = wire.produce("t", batch)
    return result.error_code, result.base_offset


def test_every_call_gets_a_fresh_id_at_epoch_zero_also_after_a_restart(broker):
    ids = []
    for _ in range(2):
        wire = broker.restart().connect()
        for version in apis.INIT_PRODUCER_ID.versions:
            response = wire.call(apis.INIT_PRODUCER_ID, InitProducerIdRequest(None, -5, 0, 3), version)
            assert (response.error_code, response.producer_epoch) == (0, 0)
            ids.append(response.producer_id)
    assert len(set(ids)) == 12
    assert min(ids) >= 0


def test_an_empty_transactional_id_or_half_an_identity_is_refused(wire):
    requests = [InitProducerIdRequest(""), InitProducerIdRequest(None, 0, 5, -1), InitProducerIdRequest(None, 0, -1, 3)]
    assert [wire.call(apis.INIT_PRODUCER_ID, request).error_code for request in requests] == [42] * 3


@pytest.mark.parametrize("restarts", [False, True])
def test_only_the_last_five_batches_may_be_retried(broker, wire, restarts):
    wire.create_topic("t")
    wire.produce("t", batch_of(b"another's"))
    assert [write(wire, sequence, 2) for sequence in range(0, 12, 2)] == [(0, n) for n in range(1, 13, 2)]
    if restarts:
        wire = broker.restart().connect()
    assert [write(wire, sequence, 2) for sequence in range(2, 12, 2)] == [(0, n) for n in range(3, 13, 2)]
    older, gap, overlap, other_length = (0, 2), (13, 1), (11, 2), (10, 1)
    assert [write(wire, *wrong) for wrong in (older, gap, overlap, other_length)] == [(45, -1)] * 4
    assert write(wire, 12) == (0, 13)


def test_an_unknown_producer_may_start_anywhere_unless_nothing_was_ever_written(wire):
    wire.create_topic("t")
    assert [write(wire, 5), write(wire, 0), write(wire, 5, producer_id=8)] == [(45, -1), (0, 0), (0, 1)]


def test_a_higher_epoch_starts_at_zero_and_fences_the_lower(broker, wire):
    wire.create_topic("t")
    assert [write(wire, 0), write(wire, 1, epoch=1), write(wire, 0, epoch=1)] == [(0, 0), (45, -1), (0, 1)]
    assert write(wire, 1) == (47, -1)
    assert write(broker.restart().connect(), 1) == (47, -1)


def test_sequences_wrap_around(wire):
    wire.create_topic("t")
    wire.produce("t", batch_of(b"another's"))
    assert [write(wire, 2**31 - 1, 2), write(wire, 1), write(wire, 2**31 - 1, 2)] == [(0, 1), (0, 3), (0, 1)]
