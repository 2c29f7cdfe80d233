"""`ottla console`."""

import json
import subprocess
import sys
import urllib.request

import pytest
from click.testing import CliRunner

from ottla.cli import main


def test_it_serves_several_clusters_until_it_is_stopped(cluster, tmp_path):
    (properties := tmp_path / "client.properties").write_text("client.id=mine\n")
    (password := tmp_path / "password").write_bytes(b"\xef\xbb\xbfsesame\r\n")
    named = ["-b", f"one={cluster.address(1)}", "-b", cluster.address(2), "--command-config", f"one={properties}"]
    own = ["--port", "0", "--state-dir", tmp_path, "--password-file", password]
    with subprocess.Popen([sys.executable, "-m", "ottla", "console", *named, *own], stdout=subprocess.PIPE) as process:
        try:
            url = process.stdout.readline().split()[-1].decode()
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            opener.addheaders = [("Authorization", "Bearer sesame")]
            for name in ("one", cluster.address(2).replace(":", "-")):
                with opener.open(f"{url}/api/clusters/{name}") as response:
                    assert len(json.load(response)["brokers"]) == 3
        finally:
            process.terminate()
    assert process.returncode == 0
    assert (tmp_path / "one.history").exists()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-b a=127.0.0.1:1 -b b=127.0.0.1:2 --command-config live.properties", "for which cluster"),
        ("-b a=127.0.0.1:1 -b a=127.0.0.1:2", "two clusters are named"),
        ("-b a/b=127.0.0.1:1", "cannot name a cluster"),
        ("-b 127.0.0.1:1 --host 0.0.0.0", "without a password"),
        ("-b 127.0.0.1:1 --password-file absent", "cannot read absent"),
    ],
)
def test_a_mistake_stops_it_before_it_listens(line, words):
    environment = {"OTTLA_CONSOLE_PASSWORD": None}
    result = CliRunner().invoke(
        main, ["console", "--port", "0", *line.split()], env=environment, catch_exceptions=False
    )
    assert result.exit_code in (1, 2)
    assert words in result.output
