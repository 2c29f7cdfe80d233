"""What a handler sends is there once, whatever happens to its transaction."""

import asyncio
import threading

import pytest

import ottla
from ottla.testing import Cluster
from tests.apps.listeners.site import Site
from tests.support.waiting import wait_until


def copier(site, calls, **options):
    app = site.app()

    @site.listener(app, exactly_once=True, **options)
    async def copy(number: int, out: ottla.Outbox):
        calls.append(number)
        out.send(site.out, number)
        assert number >= 0

    return app


def values(site):
    return [int(record.value) for record in site.read(site.out)]


def test_outputs_and_dead_letters_commit_with_the_offsets(any_site):
    site = any_site
    site.create()
    site.create(topic=site.out)
    with ottla.Producer(site.servers, transactional_id=site.group) as producer:
        for commits, batch in ((True, [b"1", b"-1", b"x", b"2"]), (False, [b"9"]), (True, [b"3"])):
            producer.begin_transaction()
            for value in batch:
                producer.send(site.topic, value)
            producer.flush()
            producer.commit_transaction() if commits else producer.abort_transaction()
    with copier(site, []):
        site.wait_for_commit(9)  # Past the last marker too, so that no lag is left.
    assert [record.value for record in site.wait_for(site.out, 3)] == [b"1", b"2", b"3"]
    assert [record.value for record in site.wait_for(site.dlt, 2)] == [b"-1", b"x"]


@pytest.mark.parametrize(
    ("api", "error"),
    [
        ("TxnOffsetCommit", "ILLEGAL_GENERATION"),
        ("Produce", "INVALID_PRODUCER_EPOCH"),
        ("EndTxn", "PRODUCER_FENCED"),
        ("EndTxn", None),
    ],
)
def test_transaction_that_fails_is_written_again_without_calling_the_handler(site, shared_cluster, api, error):
    calls = []
    site.create()
    site.create(topic=site.out)
    site.fill(range(20))
    fault = shared_cluster.fail_next(api, error) if error else shared_cluster.drop_next_reply(api)
    with fault, copier(site, calls):
        site.wait_for_commit(20)
    assert fault.hits == 1
    site.wait_for(site.out, 20)
    assert calls == values(site) == list(range(20))


def test_commit_that_took_effect_unbeknown_to_a_fenced_producer_is_not_repeated(site, shared_cluster):
    site.create()
    site.create(topic=site.out)
    site.fill([1])
    with shared_cluster.drop_next_reply("EndTxn"), shared_cluster.fail_next("EndTxn", "PRODUCER_FENCED") as fenced:
        with copier(site, []):
            site.wait_for_commit(1)
            site.fill([2])
            site.wait_for_commit(2)
        assert fenced.hits == 1
    site.wait_for(site.out, 2)
    assert values(site) == [1, 2]


def test_worker_that_has_been_replaced_cannot_commit(caplog):
    with Cluster(1) as cluster, Site(cluster.bootstrap_servers) as site:
        site.create()
        site.create(topic=site.out)
        site.fill([1])
        # It hears nothing from its coordinator, so that only the transaction's own check can stop it.
        zombie = site.app(heartbeat_interval_ms=100_000, session_timeout_ms=200_000, drain_timeout=0)
        entered, gate = threading.Event(), threading.Event()

        @site.listener(zombie, exactly_once=True)
        def stall(number: int, out: ottla.Outbox):
            entered.set()
            gate.wait()
            out.send(site.out, 666)

        def has_tried():
            return "UNKNOWN_MEMBER_ID" in caplog.text or 666 in values(site)

        with zombie:
            entered.wait(60)
            cluster.advance_clock(seconds=201)
            with copier(site, []):
                site.wait_for_commit(1)
                gate.set()
                wait_until(has_tried, "the zombie's attempt")
                site.fill([2])
                site.wait_for(site.out, 2)
        assert values(site) == [1, 2]


def test_second_process_on_the_same_partitions_stops_the_first(site):
    site.create()
    site.create(topic=site.out)
    site.fill([1])

    async def scene():
        first = asyncio.create_task(copier(site, [], partitions=[0]).serve())
        await asyncio.to_thread(site.wait_for_commit, 1)
        async with copier(site, [], partitions=[0]):
            for number in range(2, 1000):
                await asyncio.to_thread(site.fill, [number])
                await asyncio.to_thread(site.wait_for_commit, number)
                if first.done():
                    break
        with pytest.raises(ottla.ListenerFailed, match="Run only one"):
            await first
        return number

    last = asyncio.run(scene())
    site.wait_for(site.out, last)
    assert values(site) == list(range(1, last + 1))
