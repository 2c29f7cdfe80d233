"""The JSON API, against a live cluster."""

import csv
import io
import json
import re
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from ottla import TopicPartition
from ottla.console.config import ClusterConfig, StoreConfig
from ottla.console.routes import ACTIONS, DOWNLOADS, PAGES
from ottla.protocol.batch import Record
from ottla.protocol.markers import Identity
from ottla.testing import Cluster
from tests.console.serving import Served
from tests.console.staging import FIRST_MS, dead_letters, fill
from tests.support.brokers import ThreadBroker
from tests.support.processes import free_ports
from tests.support.scenes import open_transaction


@pytest.fixture(scope="module", autouse=True)
def orders(cluster, producer, admin):
    fill(cluster, producer, "orders")
    admin.alter_group_offsets("../a b?", {TopicPartition("orders", 0): 4, TopicPartition("orders", 1): 10})


def numbers(answer):
    return [json.loads(record["value"]["data"])["n"] for record in answer["records"]]


def test_the_overview_and_the_lists_show_the_cluster(console):
    overview = console.until("", lambda one: one["lag"] == 6)
    assert [one["broker"]["state"] for one in overview["brokers"]] == ["up"] * 3
    assert overview["furthest_behind"] == [["../a b?", 6]]
    (row,) = console.get("/topics", q="ORDERS")["items"]
    assert (row["partitions"], row["records"], row["lag"]) == (2, 20, 6)
    assert not console.get("/topics", q="__")["items"]
    assert console.get("/topics", q="__consumer", internal=1)["total"] == 1
    group = console.get("/group", id="../a b?")
    assert [(one["committed_offset"], one["lag"]) for one in group["partitions"]["items"]] == [(4, 6), (10, 0)]


def test_a_topic_is_created_altered_grown_truncated_and_deleted(console, admin, cluster):
    console.post("/topics", name="life", partitions="2", settings="retention.ms = 5000000\r\n")
    assert console.get("/topics/life/settings")[0]["value"] == "5000000"
    console.post("/topics/life/settings", name="retention.ms")
    assert admin.describe_configs(["life"])["life"]["retention.ms"].source != "topic"
    console.post("/topics/life/partitions", total=3)
    for value in ("null", "b", "c"):
        console.post("/topics/life/records", value=value, key="null", partition=2)
    assert [one.key + one.value for one in cluster.records("life")] == [b"nullnull", b"nullb", b"nullc"]
    assert [cut["records"] for cut in console.get("/topics/life/truncation", offset=2)] == [0, 0, 2]
    console.post("/topics/life/truncation", before={"2": 2})
    assert [one.value for one in cluster.records("life")] == [b"c"]
    console.post("/topics/life/delete", 400, confirm="lif")
    console.post("/topics/__consumer_offsets/delete", 400, confirm="__consumer_offsets")
    console.post("/topics/life/delete", confirm="life")
    assert "life" not in admin.list_topics()


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"limit": 3}, [19, 18, 17]),
        ({"start": "oldest", "limit": 3}, [0, 1, 2]),
        ({"start": "offset", "at": 9}, [18, 19]),
        ({"start": "time", "at": FIRST_MS + 16_500}, [17, 18, 19]),
        ({"partition": 1, "limit": 2}, [19, 17]),
        ({"key": "k1"}, [1]),
        ({"text": "U3", "header": "odd=1"}, [13, 3]),
        ({"field": "user.name=u4", "start": "oldest"}, [4, 9, 14, 19]),
    ],
)
def test_records_are_browsed_and_searched(console, query, expected):
    assert numbers(console.get("/topics/orders/records", **query)) == expected


def test_the_cursors_give_each_record_once(console, cluster, producer):
    fill(cluster, producer, "cursors", 7)
    answer = first = console.get("/topics/cursors/records", limit=3)
    seen = numbers(answer)
    while answer["rest"]:
        seen += numbers(answer := console.get("/topics/cursors/records", limit=3, rest=answer["rest"]))
    assert seen == [6, 5, 4, 3, 2, 1, 0]
    assert not console.get("/topics/cursors/records", after=first["after"])["records"]
    console.post("/topics/cursors/records", value='{"n": 7}', encoding="json")
    assert numbers(console.get("/topics/cursors/records", after=first["after"])) == [7]


def test_bytes_survive_and_internal_records_are_decoded(console, cluster):
    cluster.create_topic("bytes", 1)
    console.post("/topics/bytes/records", value="00 ff", encoding="hex", headers={"h": "1"})
    console.post("/topics/bytes/records", key="gone", tombstone=True)
    assert console.get("/topics/bytes/records/0/0")["value"]["data"] == "AP8="
    assert console.fetch("/topics/bytes/records/0/0/value").body == b"\x00\xff"
    assert console.get("/topics/bytes/records/0/1")["value"] is None
    assert "next record will be 2" in console.get("/topics/bytes/records/0/2", 404)["error"]["message"]
    (commit,) = console.get("/topics/__consumer_offsets/records", text="../a b?", field="offset=4")["records"]
    assert commit["decoded_type"] == "offset_commit"
    stored = console.fetch("/topics/__consumer_offsets/records/{partition}/{offset}/value".format(**commit)).body
    assert commit["value"]["size_bytes"] == len(stored)


def test_a_download_has_the_records_and_its_csv_no_formula(console, cluster, producer):
    lines = console.fetch("/topics/orders/download", count=2).body.splitlines()
    assert sorted(json.loads(line)["key"]["data"] for line in lines) == ["k18", "k19"]
    cluster.create_topic("sheet", 1)
    values = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "a;=1", "a\n=1", 'a;"=1', "a,b-c"]
    for value in values:
        producer.send("sheet", value.encode(), key=value.encode())
    producer.flush()
    text = console.fetch("/topics/sheet/download", format="csv").body.decode("utf-8-sig")
    assert [row["value"].replace("'", "") for row in csv.DictReader(io.StringIO(text))] == values
    for separator in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row]
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]


def test_a_group_with_an_empty_id_does_not_spoil_the_sample(cluster, admin):
    admin.alter_group_offsets("", {TopicPartition("orders", 0): 10})
    with Served(cluster.bootstrap_servers) as console:
        assert "../a b?" in [one["group_id"] for one in console.get("/groups")["items"]]


def test_a_group_is_reset_as_previewed_and_deleted(console, admin):
    admin.alter_group_offsets("resets", {TopicPartition("orders", 0): 10})
    (change,) = console.get("/group/reset", id="resets", to="shift", value="-3")["changes"]
    assert admin.list_group_offsets(["resets"])["resets"]["orders", 0].offset == 10
    console.post(
        "/group/reset", id="resets", offsets=[{"topic": "orders", "partition": 0, "offset": change["new_offset"]}]
    )
    assert admin.list_group_offsets(["resets"])["resets"]["orders", 0].offset == 7
    console.post("/group/delete", id="resets")
    console.until("/groups", lambda one: not one["total"], q="resets")
    console.get("/group", 404, id="resets")


def test_dead_letters_are_listed_and_redriven_once(console, cluster, producer):
    dead_letters(cluster, producer, "pay", ["no card", "no cash"])
    assert [one["message"] for one in console.get("/dead-letters/pay-dlt")["letters"]] == ["no card", "no cash"]
    for _ in range(2):
        console.post("/dead-letters/pay-dlt/redrive", error="cash")
    assert [one.value for one in cluster.records("pay")] == [b"v1"]
    console.until("/dead-letters", lambda one: [(it["waiting"], it["redriven"]) for it in one["topics"]] == [(1, 1)])


def test_a_delayed_record_is_cancelled(console, cluster, producer):
    cluster.create_topic("later", 1)
    producer.send("later", b"v", delay=3600, delay_id="timeout-7").result()
    assert console.get("/delayed")["records"][0]["delay_id"]["data"] == "timeout-7"
    console.post("/delayed/cancel", 404, topic="later", id="timeout-8")
    console.post("/delayed/cancel", topic="later", id="timeout-7")
    assert console.get("/delayed", topic="later")["count"] == 0


def test_the_topics_behind_delayed_records_count_as_internal(console, cluster, producer):
    cluster.create_topic("plumbed", 1)
    producer.send("plumbed", b"v", delay=3600).result()
    every = console.until("/topics", lambda one: one["total"] > 1, q="plumbed", internal="true")["items"]
    assert [one["name"] for one in every if not one["is_internal"]] == ["plumbed"]
    assert console.get("/topics", q="plumbed")["total"] == 1
    assert console.get("")["topics"] == console.get("/topics")["total"]


def test_settings_without_a_limit_say_so(console):
    assert "(no limit)" in console.page("/topics/orders/settings", q="flush.ms")
    assert "(no limit)" in console.page("/topics/orders/settings", q="retention.bytes")
    assert "(no limit)" not in console.page("/topics/orders/settings", q="gzip.level")


def test_an_open_transaction_is_aborted_but_not_as_a_hanging_one(console, cluster):
    cluster.create_topic("ledger", 1)
    _producer = open_transaction(cluster.bootstrap_servers, "ledger", "teller")
    assert "teller" in [one["transactional_id"] for one in console.get("/transactions")["open"]["items"]]
    assert not console.get("/topics/ledger/records", committed=1)["records"]
    console.post("/transactions/abort-hanging", 400, topic="ledger", partition=0, start_offset=0)
    console.post("/transactions/abort", id="teller")
    console.until("/transactions", lambda one: not one["open"]["total"])


def test_a_hanging_transaction_is_listed_and_aborted(tmp_path):
    with ThreadBroker(tmp_path) as broker, Served(address := f"127.0.0.1:{broker.port}") as console:
        console.post("/topics", name="t")
        _producer = open_transaction(address, "t", "known")
        # The broker refuses a client's write outside a transaction that its coordinator knows.
        broker.on_loop(lambda: broker.partition("t").append_records([Record(None, b"", FIRST_MS)], Identity(777, 0)))
        (hanging,) = console.until("/transactions", lambda one: one["hanging"])["hanging"]
        assert hanging["producer_id"] == 777
        assert "abort-hanging?topic=t&amp;partition=0&amp;start_offset=1" in console.page("/transactions")
        console.post("/transactions/abort-hanging", topic="t", partition=0, start_offset=1)
        console.until("/transactions", lambda one: not one["hanging"] and one["open"]["total"])


def test_only_the_plan_that_was_seen_is_carried_out(console, cluster, producer):
    fill(cluster, producer, "moved", 4, replicas=[1])
    plan = console.get("/moves/plan", topics="moved", brokers="2")
    console.post("/moves", 400, fingerprint=plan["fingerprint"], topics="moved", brokers="3")
    console.post("/moves", fingerprint=plan["fingerprint"], topics="moved", brokers="2")
    console.until("/moves", lambda one: one["job"]["state"] == "done")
    assert [cluster.isr("moved", partition) for partition in (0, 1)] == [[2], [2]]


@pytest.mark.parametrize(
    ("path", "query", "status", "words"),
    [
        ("/topics", {"page": "x"}, 400, "page must be a whole number"),
        ("/topics", {"sort": "colour"}, 400, "sort cannot be 'colour'"),
        ("/topics/nowhere", {}, 404, "There is no topic 'nowhere'"),
        ("/topics/orders/records", {"partition": 9}, 404, "no partition 9"),
        ("/topics/orders/records", {"start": "time", "at": "soon"}, 400, "no time"),
        ("/topics/orders/records", {"rest": "x"}, 400, "no place"),
        ("/topics/orders/records", {"limit": 501}, 400, "at most 500"),
        ("/group/reset", {"id": "g", "to": "offset", "value": "x"}, 400, "no offset"),
        ("/moves/plan", {"kind": "drain"}, 400, "Name those brokers"),
        ("/brokers/9", {}, 404, "no broker 9"),
    ],
)
def test_a_mistake_is_explained_in_json_and_on_the_page(console, path, query, status, words):
    assert words in console.get(path, status, **query)["error"]["message"]
    assert words.replace("'", "&#39;") in console.page(path, status, **query)


def test_a_misspelt_or_malformed_change_does_nothing(console, admin):
    assert "partitons" in console.post("/topics", 400, name="typo", partitons=3)["error"]["message"]
    assert "name is missing" in console.post("/topics", 400)["error"]["message"]
    assert console.request("POST", "/api/clusters/main/topics", b"[", {"X-Ottla-Console": "1"}).status == 400
    assert "not json" in console.post("/topics/orders/records", 400, value="{", encoding="json")["error"]["message"]
    assert "typo" not in admin.list_topics()


def test_every_page_renders(console):
    places = {"broker": 1, "topic": "orders", "partition": 0, "offset": 0}
    for page in PAGES:
        assert f'data-template="{page.template}"' in console.page(page.path.format(**places), id="../a b?")


def test_the_manual_lists_every_route():
    manual = (Path(__file__).parents[2] / "docs/console-api.md").read_text()
    routes = {("GET", page.path or "/") for page in PAGES} | {("GET", path) for path in DOWNLOADS}
    assert set(re.findall(r"^\| `(GET|POST) (\S+)`", manual, re.M)) == routes | {("POST", path) for path in ACTIONS}


def test_it_outlives_the_only_broker_that_it_was_told_of_and_a_cluster_that_is_away(tmp_path):
    away = ClusterConfig("away", {"bootstrap_servers": f"127.0.0.1:{free_ports(1)[0]}"})
    with Cluster(3) as cluster:
        cluster.create_topic("t", 1, [1, 2, 3])
        with Served(cluster.address(1), others=[away]) as console:
            console.get("")
            cluster.kill(1)
            overview = console.until("", lambda one: one["under_replicated"])
            assert "broker-down" in [finding["code"] for finding in overview["findings"]]
            console.post("/topics/t/records", value="still")
            assert console.get("/topics/t/records")["records"][0]["value"]["data"] == "still"
            assert console.request("GET", "/api/clusters/away").json["error"]["code"] == "unavailable"
            assert "Unreachable" in console.request("GET", "/").text


def test_a_move_is_called_off_and_its_throttle_lifted(console, cluster, admin):
    cluster.create_topic("stuck", 1, [1])
    cluster.cut(2, 1)
    try:
        wanted = {"topics": "stuck", "brokers": "2"}
        console.post(
            "/moves", fingerprint=console.get("/moves/plan", **wanted)["fingerprint"], throttle="1MB", **wanted
        )
        console.until("/moves", lambda one: one["moving"]["total"])
        assert "Moving: 0 of 1 partition done" in console.page("/moves")
        console.post("/moves/cancel")
    finally:
        cluster.heal()
    assert console.until("/moves", lambda one: not one["moving"]["total"])["job"]["state"] == "cancelled"
    console.until("/topics/stuck/settings", lambda each: all(one["source"] != "topic" for one in each))
    assert admin.describe_topics(["stuck"])["stuck"].partitions[0].replicas == (1,)


def test_samples_come_often_only_while_somebody_looks(cluster, console, monkeypatch):
    monkeypatch.setattr("ottla.console.watch._WATCHED_S", 0)
    with Served(cluster.bootstrap_servers, idle_interval_ms=3_600_000, interval_ms=1) as idle:
        first_ms = idle.get("")["taken_ms"]
        for n in range(3):  # Each takes a sample of the other console's.
            console.post("/topics", name=f"unnoticed-{n}")
        assert idle.get("")["taken_ms"] == first_ms
    monkeypatch.undo()
    with Served(cluster.bootstrap_servers, idle_interval_ms=3_600_000) as watched:
        first_ms = watched.get("")["taken_ms"]
        watched.until("", lambda one: one["taken_ms"] > first_ms)


def test_a_chart_ends_at_the_latest_sample(console, monkeypatch):
    console.until("", lambda one: one["written"][-1][1] is not None)
    monkeypatch.setattr("ottla.console.views.shapes.time", SimpleNamespace(time_ns=lambda: time.time_ns() + 60 * 10**9))
    assert console.get("")["written"][-1][1] is not None


def test_the_charts_survive_a_restart(cluster, tmp_path):
    def lags(answer):
        return {at_ms for at_ms, value in answer["lag"] if value == 6}

    with Served(cluster.bootstrap_servers, state_dir=str(tmp_path)) as console:
        before = lags(console.until("/group", lags, id="../a b?"))
    with Served(cluster.bootstrap_servers, state_dir=str(tmp_path), interval_ms=60_000) as console:
        assert before <= lags(console.get("/group", id="../a b?"))


def test_the_tree_shows_a_store_in_sqlite(broker_process):
    store = StoreConfig(sqlite_path=str(broker_process.data_dir / "metadata.db"))
    with Served(broker_process.address, store=store) as console:
        console.post("/topics", name="t")
        assert console.get("/metadata")["children"]["items"][:3] == ["brokers", "cluster", "config"]
        state = console.get("/metadata", path="/brokers/topics/t/partitions/0/state")
        assert json.loads(state["data"]["data"])["isr"] == [console.get("")["controller_id"]]
        console.get("/metadata", 404, path="/brokers/../ottla/snapshot")
