"""Runs the commands of docs/security.md, on ports of its own."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cluster_command import ClusterCommand

PAGE = Path(__file__).parents[2] / "docs" / "security.md"
PRELUDE = """set -euo pipefail
fails() { local wanted=$1; shift; if "$@" 2> refusal; then exit 90; fi; cat refusal; grep -qF "$wanted" refusal; }
"""


def script_of(page, port):
    commands = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    assert "--port 9092" in commands
    commands = re.sub(r"(?m)^(.*?) +# fails: (.*)$", lambda line: f"fails {shlex.quote(line[2])} {line[1]}", commands)
    return PRELUDE + commands.replace("9092", str(port))


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_the_guide_leads_to_a_cluster_that_refuses_strangers(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OTTLA_")}
    environment |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "OTTLA_API_TIMEOUT": "60s"}
    with ClusterCommand(tmp_path / "ottla-data") as cluster:
        # Before it stops, a rolling restart must find every replica in sync, which they can be only by logging in.
        checks = """echo late | ottla produce orders --delay 10ms
        ottla consume orders --from-beginning --follow --max-records 2
        ottla cluster restart; ottla cluster status; ottla cluster down
        """
        script = script_of(PAGE.read_text(), cluster.port).replace("ottla cluster down\n", checks)
        done = subprocess.run(["bash", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
        printed = done.stdout + done.stderr
        assert done.returncode == 0, printed
    assert done.stdout.count("first order\n") == 2
    assert "late\n" in done.stdout  # The brokers' schedulers have logged in too.
    assert "denied Read on topic orders to User:shop" in printed
    assert "wrong SCRAM-SHA-512 password for admin" in printed
    stored = b"".join(file.read_bytes() for file in (tmp_path / "ottla-data").rglob("*") if file.is_file())
    passwords = [file.read_bytes().strip() for file in tmp_path.glob("*.password")]
    assert len(passwords) >= 4
    assert not [one for one in passwords if one in stored + printed.encode()]
