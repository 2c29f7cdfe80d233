"""Work that reads whole topics: it is not repeated without need, and it does not wait for ever."""

import asyncio
import http.client
import itertools
import time
from types import SimpleNamespace

import pytest

import ottla
from ottla.apps.dead_letters import failure_headers
from ottla.client.records import ConsumerRecord
from ottla.console.attachment import Attachment
from ottla.console.failures import Refusal
from ottla.console.patience import patience
from ottla.console.readings import Readings
from ottla.operations import dead_letters as letter_operations
from ottla.operations import delayed
from ottla.testing import Cluster
from tests.console.serving import Served
from tests.console.staging import dead_letters


def counted_calls(monkeypatch, module, name):
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given, **named: calls.append(given) or real(*given, **named))
    return calls


def send_letter(producer, topic, message, partition=0):
    headers = failure_headers(ConsumerRecord(topic, 0, 0, 0, 1, None, b"v", []), ValueError(message), "billing")
    return producer.send(f"{topic}-dlt", b"v", headers=headers, partition=partition)


def test_dead_letters_are_read_again_only_when_they_have_changed(console, cluster, producer, monkeypatch):
    def waiting(answer):
        return [one["waiting"] for one in answer["topics"] if one["name"] == "quiet-dlt"]

    dead_letters(cluster, producer, "quiet", ["first"])
    console.until("/topics", lambda one: one["total"], q="quiet-dlt")  # A topic that is new to the sample is a change.
    console.get("/dead-letters")
    console.get("/dead-letters/quiet-dlt")
    reads = counted_calls(monkeypatch, letter_operations, "list_letters")
    assert waiting(console.get("/dead-letters")) == [1]
    assert len(console.get("/dead-letters/quiet-dlt")["letters"]) == 1
    assert not reads
    send_letter(producer, "quiet", "second").result()
    assert waiting(console.get("/dead-letters")) == [2]
    assert len(console.get("/dead-letters/quiet-dlt")["letters"]) == 2
    assert [topic.name for _, _, topic, _ in reads].count("quiet-dlt") == 2


def test_many_delayed_records_are_shown_as_last_read_until_one_is_cancelled(console, cluster, producer, monkeypatch):
    monkeypatch.setattr("ottla.console.readings._SMALL_OFFSETS", 0)
    monkeypatch.setattr("ottla.console.readings._OFFSETS_A_SECOND", 0.001)
    cluster.create_topic("many", 1)
    producer.send("many", b"v", delay=3600, delay_id="a").result()
    cluster.records("ottla.pending.many", at_least=1)  # The scheduler makes it, and a new topic is read at once.
    reads = counted_calls(monkeypatch, delayed, "list_pending")
    assert console.get("/delayed", topic="many")["as_of_ms"] is None
    for delay_id in "bc":
        producer.send("many", b"v", delay=3600, delay_id=delay_id).result()
    assert console.get("/delayed", topic="many")["count"] == 1
    with monkeypatch.context() as later:
        later.setattr("ottla.console.pages.time", SimpleNamespace(time_ns=lambda: 2**62, strftime=time.strftime))
        page = console.page("/delayed", topic="many")
    assert "This is how it was at" in page
    assert "Overdue" not in page  # It may have been delivered since.
    assert len(reads) == 1
    console.post("/delayed/cancel", topic="many", id="a")
    assert console.get("/delayed", topic="many")["count"] == 2


def test_a_large_topic_is_read_again_after_its_rest_and_few_answers_are_kept(cluster, producer, monkeypatch):
    monkeypatch.setattr("ottla.console.readings._SMALL_OFFSETS", 0)
    monkeypatch.setattr("ottla.console.readings._OFFSETS_A_SECOND", 1)
    monkeypatch.setattr("ottla.console.readings._MAX_KEPT", 1)
    cluster.create_topic("large", 1)
    now_s, numbers = [0.0], itertools.count(1)
    readings = Readings(lambda: now_s[0])

    async def read():
        return next(numbers)

    async def ask(question="q"):
        async with ottla.AsyncAdmin(cluster.bootstrap_servers) as admin:
            return (await readings.get(admin, question, ["large", "missing"], read)).found

    for now_s[0], expected in ((0, 1), (0.9, 1), (1, 2)):
        producer.send("large", b"v").result()
        assert asyncio.run(ask()) == expected
    assert [asyncio.run(ask(question)) for question in ("q", "other", "q")] == [2, 3, 4]


def test_the_pages_of_letters_hold_each_once_whichever_broker_answers_first(console, cluster, producer):
    cluster.create_topic("paged-dlt", 2, [1, 2])
    cluster.move_leader("paged-dlt", 0, to=1)
    cluster.move_leader("paged-dlt", 1, to=2)
    for number in range(60):
        send_letter(producer, "paged", str(number), number % 2)
    producer.flush()
    messages = []
    for page in (1, 2):
        cluster.delay_next("Fetch", ms=100, broker=page, client_id="ottla-console")
        messages.append([int(one["message"]) for one in console.get("/dead-letters/paged-dlt", page=page)["letters"]])
    assert sorted(messages[0] + messages[1]) == list(range(60))


def test_patience_lasts_for_as_long_as_there_is_progress(monkeypatch):
    monkeypatch.setattr("ottla.console.patience._PATIENCE_S", 0.1)
    steps = iter(range(30))  # One is taken at each look, so they outlast the patience three times over.

    async def stand_still():
        async with patience(lambda: next(steps, None), "Try later."):
            await asyncio.Event().wait()

    with pytest.raises(Refusal, match=r"no answer in 0\.1 s.*Try later"):
        asyncio.run(stand_still())
    assert not list(steps)


@pytest.mark.slow
def test_a_download_a_redrive_and_a_cancellation_give_up_on_a_lost_leader(monkeypatch, caplog):
    def begin_file(*given):
        """The first chunk may take its time. All that is waited for after it never comes."""
        monkeypatch.setattr("ottla.console.patience._PATIENCE_S", 1.5)
        return Attachment(*given)

    monkeypatch.setattr("ottla.console.app.Attachment", begin_file)
    with Cluster(2) as cluster, ottla.Producer(cluster.bootstrap_servers) as producer:
        cluster.create_topic("halves", 2, [1, 2])
        for partition in (0, 1):
            cluster.move_leader("halves", partition, to=partition + 1)
            producer.send("halves", b"v" * 100_000, partition=partition).result()
        dead_letters(cluster, producer, "stuck", ["no card"])
        producer.send("stuck", b"v", delay=3600, delay_id="a").result()
        with Served(cluster.bootstrap_servers) as console:
            console.get("")
            cluster.fail_next("Fetch", "NOT_LEADER_OR_FOLLOWER", times=None, broker=2, client_id="ottla-console")
            with pytest.raises(http.client.IncompleteRead):
                console.fetch("/topics/halves/download", start="oldest")
            assert "the download of halves.jsonl was broken off: There was no answer" in caplog.text
            assert "Traceback" not in caplog.text

            cluster.fail_next("Fetch", "NOT_LEADER_OR_FOLLOWER", times=None, broker=1, client_id="ottla-console")
            assert "lost its leader" in console.get("/topics/halves/download", 503)["error"]["message"]
            assert "Redrive again" in console.post("/dead-letters/stuck-dlt/redrive", 503)["error"]["message"]
            refusal = console.post("/delayed/cancel", 503, topic="stuck", id="a")
            assert "Nothing was cancelled" in refusal["error"]["message"]
