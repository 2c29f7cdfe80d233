"""The pytest plugin, as a project with no configuration meets it."""

import logging

import pytest

from ottla.testing import Cluster
from tests.testing.rig import write

pytest_plugins = ["pytester"]


@pytest.fixture(scope="module", autouse=True)
def _loaded():
    """pytester unloads what a run imports, which a compiled module does not survive."""
    Cluster().start().close()


def test_a_run_that_uses_no_fixture_loads_no_broker(pytester):
    pytester.makepyfile("""
        import sys

        def test_it():
            loaded = {name for name in sys.modules if name.startswith(("ottla", "msgspec", "uvloop"))}
            assert loaded == {"ottla", "ottla.testing", "ottla.testing.plugin"}
    """)
    pytester.runpytest_subprocess("-p", "no:hypothesispytest").assert_outcomes(passed=1)


def test_markers_add_up_and_the_nearest_wins(pytester):
    pytester.makepyfile("""
        import pytest
        from ottla.testing import ClusterError

        pytestmark = pytest.mark.ottla(brokers=2, settings={"num.partitions": 5})

        def partitions(cluster):
            cluster.create_topic("t")
            with pytest.raises(ClusterError) as raised:
                cluster.leader("t", 99)
            return int(str(raised.value)[-2]) + 1

        def test_module(kafka_cluster, kafka_broker):
            assert (kafka_cluster.brokers, kafka_broker.brokers) == ([1, 2], [1])
            assert partitions(kafka_cluster) == partitions(kafka_broker) == 5

        @pytest.mark.ottla(num_partitions=2)
        def test_own(kafka_cluster):
            assert (kafka_cluster.brokers, partitions(kafka_cluster)) == ([1, 2], 2)

        @pytest.mark.ottla(num_partition=2)
        def test_misspelt(kafka_broker): ...

        @pytest.mark.ottla(5)
        def test_positional(kafka_cluster): ...
    """)
    result = pytester.runpytest("--strict-markers")
    result.assert_outcomes(passed=2, errors=2)
    result.stdout.fnmatch_lines(["kafka_broker: unknown setting*Did you mean num.partitions?", "*takes keywords only*"])
    result.stdout.no_fnmatch_line("*plugin.py*")


def test_a_failure_shows_the_history_and_a_failed_broker_fails_its_test(pytester):
    pytester.makepyfile("""
        def test_passes(kafka_broker):
            kafka_broker.fail_next("Heartbeat", "NOT_COORDINATOR")

        def test_fails(kafka_cluster):
            kafka_cluster.kill(1)
            assert False

        def test_breaks_a_broker(kafka_broker):
            bridge, nodes = kafka_broker._parts()
            bridge.call(lambda: nodes.by_id[1].services.tasks.fail(KeyError("lost")))
    """)
    result = pytester.runpytest()
    result.assert_outcomes(passed=2, failed=1, errors=1)
    result.stdout.fnmatch_lines(["*broker 1 failed: KeyError('lost')", "*History of kafka_broker*"])
    result.stdout.fnmatch_lines(
        ["*History of kafka_cluster*", "*killing broker 1", "*broker ? INFO: the running brokers are 2, 3"]
    )
    result.stdout.no_fnmatch_line("*Heartbeat*")


def test_the_programs_own_logging_gets_what_it_asks_for_and_no_more(three, caplog):
    write(three, b"a")
    three.advance_clock(days=8)
    assert "deleting the segments" in three.history
    assert "deleting the segments" not in caplog.text
    with caplog.at_level(logging.INFO):
        write(three, b"b")
        three.advance_clock(days=8)
    assert "deleting the segments" in caplog.text
