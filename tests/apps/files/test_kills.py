"""Real processes: a log goes through `ottla ingest` and `ottla sink` while they and the brokers are killed."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from random import Random

import pytest

from tests.support.cluster import ProcessCluster, rotations
from tests.support.effort import share_or_whole
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

EXAMPLE = Path(__file__).parents[3] / "examples" / "apps" / "log_pipeline.py"


class Service:
    def __init__(self, stack, *arguments):
        self._command = [sys.executable, "-m", "ottla", *map(str, arguments)]
        self.start()
        stack.callback(self.kill)

    def start(self):
        self.process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()


def archived(folder):
    return b"".join(path.read_bytes() for path in sorted(folder.glob("[!.]*"))).splitlines()


def test_each_line_arrives_once_through_kills_and_rotations(tmp_path):
    log, archive, written, chance = tmp_path / "app.log", tmp_path / "archive", [], Random(1)
    with ProcessCluster(tmp_path / "cluster") as cluster, ExitStack() as stack:
        cluster.create_topic("logs", rotations(1))
        ingest = Service(stack, "ingest", f"{log}*", "--topic", "logs", "-b", cluster.address)
        sink = Service(stack, "sink", "logs", archive, "--roll-time", "1ms", "-b", cluster.address)

        def write_until_more_is_archived():
            before = len(list(archive.glob("[!.]*")))

            def has_grown():
                assert (ingest.process.poll(), sink.process.poll()) == (None, None)
                lines = [b"line %d" % number for number in range(len(written), len(written) + 100)]
                with log.open("ab") as file:
                    file.write(b"\n".join(lines) + b"\n")
                written.extend(lines)
                return len(list(archive.glob("[!.]*"))) > before

            wait_until(has_grown, "the archive to grow", 120, interval_s=0.02)

        for turn in range(share_or_whole(4, 40)):
            write_until_more_is_archived()
            ingest.restart()
            log.rename(f"{log}.{turn}")
            sink.restart()
            if turn % 2:
                write_until_more_is_archived()
                cluster.brokers[chance.randint(1, 3)].kill()
                write_until_more_is_archived()
                cluster.start()
        wait_until(lambda: len(archived(archive)) >= len(written), "every line", 120, interval_s=0.2)
        for service in (ingest, sink):
            service.process.terminate()
            assert service.process.wait(60) == 0
    assert sorted(archived(archive)) == sorted(written)


def test_commit_whose_outcome_is_never_learned_is_not_repeated(kafka_broker, tmp_path):
    (tmp_path / "a.log").write_text("one\ntwo\n")
    kafka_broker.create_topic("logs")
    arguments = ["ingest", tmp_path / "a.log", "--topic", "logs", "-b", kafka_broker.bootstrap_servers]
    kafka_broker.drop_next_reply("EndTxn", times=10**6)
    with ExitStack() as stack:
        Service(stack, *arguments)
        kafka_broker.records("logs", committed_only=True, at_least=2)
    result = subprocess.run([sys.executable, "-m", "ottla", *arguments, "--once"], capture_output=True, text=True)
    assert "Sent 0 entries" in result.stderr
    assert [record.value for record in kafka_broker.records("logs", committed_only=True)] == [b"one", b"two"]


def test_second_ingest_with_one_name_ends_the_first(kafka_broker, tmp_path):
    (log := tmp_path / "a.log").write_text("0\n")
    kafka_broker.create_topic("logs")
    arguments = ["ingest", log, "--topic", "logs", "-b", kafka_broker.bootstrap_servers]
    with ExitStack() as stack:
        first = Service(stack, *arguments)
        kafka_broker.records("logs", committed_only=True, at_least=1)
        subprocess.run([sys.executable, "-m", "ottla", *arguments, "--once"], check=True)
        log.write_text("0\n1\n")
        assert first.process.wait(60) == 1
    assert [record.value for record in kafka_broker.records("logs", committed_only=True)] == [b"0"]


@pytest.mark.parametrize("broker", ["ottla", "kafka"])
def test_example_pipeline_archives_the_errors(broker, request):
    if broker == "kafka":
        address = request.getfixturevalue("kafka_address")
    else:
        address = request.getfixturevalue("kafka_broker").bootstrap_servers
    output = subprocess.check_output([sys.executable, EXAMPLE, address], text=True)
    assert output.splitlines() == ["12:00:02 ERROR payment failed", "    card declined", "12:00:04 ERROR disk full"]
