"""The console on Apache Kafka, and its tree on a real ZooKeeper."""

import json
import os

import pytest

from ottla.console.config import StoreConfig
from ottla.console.routes import PAGES
from tests.console.serving import Served
from tests.support.processes import BrokerProcess
from tests.support.scenes import member
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def test_the_pages_and_the_main_actions_work_on_apache_kafka(kafka_address):
    name = f"console-{os.urandom(4).hex()}"
    with Served(kafka_address) as console:
        console.post("/topics", name=name, partitions=2, settings={"retention.ms": "9000000"})
        wait_until(lambda: console.fetch(f"/topics/{name}/records", None).status == 200, "the topic's leaders")
        for n in range(3):
            console.post(f"/topics/{name}/records", value=json.dumps({"n": n}), partition=0)
        assert [one["offset"] for one in console.get(f"/topics/{name}/records", field="n=1")["records"]] == [1]
        console.post("/group/reset", id=name, offsets=[{"topic": name, "partition": 0, "offset": 1}])
        with member(kafka_address, name, name, "consumer"):
            group = console.until("/group", lambda one: one["summary"]["members"], id=name)
            assert (group["summary"]["lag"], group["group"]["members"][0]["client_id"]) == (2, "reader")
            places = {"broker": console.get("")["controller_id"], "topic": name, "partition": 0, "offset": 0}
            for page in PAGES:
                assert f'data-template="{page.template}"' in console.page(page.path.format(**places), id=name)
        assert console.get(f"/topics/{name}/settings")[0]["value"] == "9000000"
        console.post("/group/delete", id=name)
        console.post(f"/topics/{name}/delete", confirm=name)
        console.until("/topics", lambda one: not one["total"], q=name)


def test_the_tree_shows_zookeepers_nodes_but_not_those_with_credentials(zookeeper_connect, tmp_path):
    store = StoreConfig(zookeeper_connect=zookeeper_connect)
    with (
        BrokerProcess(tmp_path, {"zookeeper.connect": zookeeper_connect, "broker.id": 7}) as broker,
        Served(broker.address, store=store) as console,
    ):
        assert {"brokers", "ottla"} <= set(console.get("/metadata")["children"]["items"])
        node = console.get("/metadata", path="/brokers/ids/7")
        assert (node["is_ephemeral"], json.loads(node["data"]["data"])["port"]) == (True, broker.port)
        for path in ("/ottla/snapshot", "/ottla/log/1", "/config/users/alice"):
            node = console.get("/metadata", path=path)
            assert (node["is_withheld"], node["data"]) == (True, None)
