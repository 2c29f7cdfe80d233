"""Runs the commands of docs/security.md, on ports of its own."""

import contextlib
import http.client
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import confluent_kafka
import pytest

from tests.support.cluster_command import ClusterCommand
from tests.support.processes import HOST
from tests.support.waiting import wait_until

PAGE = Path(__file__).parents[2] / "docs" / "security.md"
PRELUDE = """set -euo pipefail
fails() { local wanted=$1; shift; if "$@" 2> refusal; then exit 90; fi; cat refusal; grep -qF "$wanted" refusal; }
"""
# Before the end. A rolling restart must find every replica in sync, which they can be only by logging in.
CHECKS = """ottla topics create metered --partitions 1
ottla acls add billing --producer --topic metered
ottla quotas set --user billing --produce 100
echo paused; read -r
echo late | ottla produce orders --delay 10ms
ottla consume orders --from-beginning --follow --max-records 2
ottla cluster restart
ottla cluster status
"""


def script_of(page, broker_port, console_port):
    commands = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    assert all(part in commands for part in ("--port 9092", "--port 9000", "kill $console"))
    commands = re.sub(r"(?m)^(.*?) +# fails: (.*)$", lambda line: f"fails {shlex.quote(line[2])} {line[1]}", commands)
    commands = re.sub("9092|9000", lambda port: str(broker_port if port[0] == "9092" else console_port), commands)
    return PRELUDE + commands.replace("kill $console", f"{CHECKS}kill $console")


def check_console(port, password):
    def ask(path, body=None, token=password):
        with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=60)) as connection:
            headers = {"Authorization": f"Bearer {token}", "X-Ottla-Console": "1"}
            connection.request("POST" if body else "GET", f"/api/clusters/default/{path}", body, headers)
            return (response := connection.getresponse()).status, response.read().decode()

    wait_until(lambda: "orders" in ask("topics")[1], "the console to see the topic")
    assert "first order" in ask("topics/orders/records")[1]
    assert "AUTHORIZATION_FAILED" in ask("topics", '{"name": "new"}')[1]
    assert ask("topics", token="guess")[0] == 401


def check_throttling(login_file):
    """The page's own quota takes 50 MiB in ten seconds to pass, so this is a smaller one, set in the same way."""
    waits, login = [], dict(line.split("=", 1) for line in login_file.read_text().splitlines())
    producer = confluent_kafka.Producer(login | {"throttle_cb": lambda event: waits.append(event.throttle_time)})
    producer.produce("metered", bytes(10_000))
    wait_until(lambda: producer.poll(0.1) >= 0 and any(waits), "a throttle time", 60)
    assert max(waits) > 60


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_the_guide_leads_to_a_cluster_that_refuses_strangers(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OTTLA_")}
    environment |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "OTTLA_API_TIMEOUT": "60s"}
    log = tmp_path / "printed"
    with ClusterCommand(tmp_path / "ottla-data") as cluster, log.open("w") as out:
        command = ["bash", "-c", script_of(PAGE.read_text(), cluster.port, console_port := cluster.port + 4)]
        streams = {"stdin": subprocess.PIPE, "stdout": out, "stderr": out}
        with subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True, **streams) as shell:
            try:
                signs = ("paused\n", "The console is at")
                wait_until(lambda: all(map(log.read_text().count, signs)) or shell.poll() is not None, "a pause", 200)
                assert shell.poll() is None, log.read_text()
                check_console(console_port, (tmp_path / "browser.password").read_text().strip())
                check_throttling(tmp_path / "billing.properties")
                shell.communicate(b"\n")
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)
    printed = log.read_text()
    assert shell.returncode == 0, printed
    assert printed.count("first order\n") == 2
    assert "late\n" in printed  # The brokers' schedulers have logged in too.
    assert "denied Read on topic orders to User:shop" in printed
    assert "wrong SCRAM-SHA-512 password for admin" in printed
    stored = b"".join(file.read_bytes() for file in (tmp_path / "ottla-data").rglob("*") if file.is_file())
    passwords = [file.read_bytes().strip() for file in tmp_path.glob("*.password")]
    assert len(passwords) == 6
    assert not [one for one in passwords if one in stored + printed.encode()]
