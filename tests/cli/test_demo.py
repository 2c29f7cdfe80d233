"""`ottla demo`, and with it a cluster's one console."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

import ottla
from ottla.cli.demo.stage import free_run
from tests.support.processes import HOST, consecutive_ports
from tests.support.scraping import Scrape
from tests.support.waiting import wait_until


def test_other_ports_are_found_when_a_usual_one_is_taken():
    usual = consecutive_ports(3)
    assert free_run(usual, 3) == usual
    with socket.create_server((HOST, usual + 2)):
        assert usual + 2 - free_run(usual, 3) not in range(3)


@pytest.mark.slow
def test_the_demo_comes_alive_and_leaves_nothing_behind(tmp_path):
    port, output, scratch = consecutive_ports(3), tmp_path / "output", tmp_path / "scratch"
    scratch.mkdir()
    command = [sys.executable, "-m", "ottla", "demo", f"--port={port}", "--console-port=0"]
    with output.open("w") as file:
        demo = subprocess.Popen(command, stdout=file, stderr=file, env=os.environ | {"TMPDIR": str(scratch)})
    try:
        wait_until(lambda: "Ctrl-C" in output.read_text() or demo.poll() is not None, "the demo")
        console = int(re.search(r"console is at http://127.0.0.1:(\d+)", output.read_text())[1])

        def is_alive():
            with suppress(ConnectionError):
                samples = Scrape(console).samples
                groups = {one.labels["consumergroup"] for one in samples if one.name == "kafka_consumergroup_lag"}
                ends = (one for one in samples if one.name == "kafka_topic_partition_current_offset" and one.value)
                topics = " ".join(one.labels["topic"] for one in ends).lower()
                has_records = all(name in topics for name in ("order-status", "ledger", "dlt", "delay"))
                return has_records and groups >= {"order-service", "receipts", "analytics", "nightly-export"}

        try:
            wait_until(is_alive, "every kind of traffic", interval_s=0.5)
        finally:
            print(*(log.read_text() for log in scratch.glob("*/logs/supervisor.log")))
        with ottla.Admin(f"{HOST}:{port}") as admin:
            assert "bookkeeper" in admin.list_transactions()
        family = psutil.Process(demo.pid).children(recursive=True)
        assert sum("ottla.cli.console_child" in one.cmdline() for one in family) == 1
        demo.send_signal(signal.SIGTERM)
        assert demo.wait(60) == 0, output.read_text()
    finally:
        demo.kill()
        demo.wait()
    assert not any(one.is_running() for one in family)
    assert not list(scratch.iterdir())
