"""The work queue and the transformer in examples/apps, run as their first lines say."""

import json
import subprocess
import sys

import pytest

from tests.apps.listeners.workers import ROOT, Worker
from tests.support.operating import Operator
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples" / "apps"


def test_work_queue_is_shared_by_its_workers(kafka_broker, tmp_path):
    servers = kafka_broker.bootstrap_servers
    ottla = Operator(servers)
    ottla("topics create jobs --partitions 6")
    with Worker(tmp_path, f"{EXAMPLES}/work_queue.py:app", "--processes", 2, "-b", servers) as parent:

        def both_have_jobs():
            taken = [line for line in parent.log.splitlines() if " takes jobs-" in line]
            return len(parent.children) == 2 and all(f"[{child}]" in "".join(taken) for child in parent.children)

        wait_until(both_have_jobs, "both workers")
        subprocess.run([sys.executable, EXAMPLES / "work_queue.py", servers], check=True, timeout=60)
        kafka_broker.records("thumbnails", at_least=99, timeout=60)
        kafka_broker.records("jobs-dlt", at_least=1, timeout=60)
        assert parent.stop() == 0
    done = [json.loads(record.value) for record in kafka_broker.records("thumbnails")]
    assert sorted(result["job"] for result in done) == list(range(1, 100))
    assert {result["worker"] for result in done} == set(parent.children)
    assert [letter["exception"] for letter in ottla.json("dlt list jobs")] == ["ZeroDivisionError"]


def test_transformer_books_each_payment_once(kafka_broker, tmp_path):
    servers = kafka_broker.bootstrap_servers
    ottla = Operator(servers)
    ottla("topics create payments --partitions 3")
    for _ in range(2):
        subprocess.run([sys.executable, EXAMPLES / "transformer.py", servers], check=True, timeout=60)
        with Worker(tmp_path, f"{EXAMPLES}/transformer.py", "-b", servers) as worker:
            wait_until(lambda: ottla.json("groups describe bookkeeping")[0]["lag"] == 0, "the backlog")
            assert worker.stop() == 0
    entries = [json.loads(record.value) for record in kafka_broker.records("ledger", committed_only=True, at_least=200)]
    assert sorted(entry["payment"] for entry in entries) == sorted([*range(100)] * 2)
    assert sum(entry["cents"] for entry in entries) == 0
