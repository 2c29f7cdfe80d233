"""Real clients commit, abort, are fenced and send offsets, and read_committed consumers see just what is committed."""

from contextlib import closing

import pytest

from tests.support.clients.admin import create_topic, unique_name
from tests.support.clients.transactional import PYTHON_CLIENTS, JavaDriver
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def java_driver():
    with closing(JavaDriver()) as driver:
        yield driver


class Application:
    """Its writers share a transactional id, and its readers a group."""

    def __init__(self, address, writer, reader):
        self._address, self._writer, self._reader, self._name = address, writer, reader, unique_name("application")

    def writer(self):
        return closing(self._writer(self._address, self._name))

    def reader(self, topic):
        return closing(self._reader(self._address, topic, self._name))


@pytest.fixture(params=[*PYTHON_CLIENTS, "java"])
def application(request, broker):
    if request.param != "java":
        return Application(broker.address, *PYTHON_CLIENTS[request.param])
    driver = request.getfixturevalue("java_driver")
    return Application(broker.address, driver.writer, driver.reader)


def read_until(reader, *last_values):
    values = []
    wait_until(lambda: values.extend(reader.poll()) or set(last_values) <= set(values), f"the values {last_values}")
    return values


def write_all(writer, topic, *values):
    writer.begin()
    for value in values:
        writer.send(topic, 0, value)
    writer.commit()


def test_a_reader_sees_committed_transactions_whole_and_nothing_of_aborted_ones(broker, application):
    topic = create_topic(broker.address, partitions=2)
    with application.writer() as writer, application.reader(topic) as reader:
        for name, end in (("first", writer.commit), ("aborted", writer.abort), ("last", None)):
            writer.begin()
            for partition in (0, 1):
                writer.send(topic, partition, f"{name} {partition}")
            if end:
                end()
        assert sorted(read_until(reader, "first 0", "first 1")) == ["first 0", "first 1"]
        writer.commit()
        assert sorted(read_until(reader, "last 0", "last 1")) == ["last 0", "last 1"]


def test_a_new_instance_fences_the_old_one_and_aborts_its_transaction(broker, application):
    topic = create_topic(broker.address)
    with application.writer() as zombie:
        zombie.begin()
        zombie.send(topic, 0, "of the zombie")
        with application.writer() as successor, application.reader(topic) as reader:
            with pytest.raises(Exception, match=r"(?i)fenced"):
                zombie.commit()
            write_all(successor, topic, "of the successor")
            assert read_until(reader, "of the successor") == ["of the successor"]


def test_offsets_move_only_with_the_transaction_that_commits_them(broker, application):
    source, sink = create_topic(broker.address), create_topic(broker.address)
    with application.writer() as writer:
        write_all(writer, source, "a", "b", "c")
        with application.reader(source) as reader:
            for offset, value in enumerate(read_until(reader, "c")[:2]):
                writer.begin()
                writer.send(sink, 0, value.upper())
                writer.send_offset(reader, source, offset + 1)
                (writer.commit if value == "a" else writer.abort)()
        with application.reader(source) as reader:
            assert read_until(reader, "c") == ["b", "c"]
        write_all(writer, sink, "end")
    with application.reader(sink) as reader:
        assert read_until(reader, "end") == ["A", "end"]


@pytest.mark.parametrize("application", ["confluent-kafka", "kafka-python", "java"], indirect=True)
def test_a_member_that_has_been_replaced_cannot_send_offsets_and_its_writer_goes_on(broker, application):
    topic = create_topic(broker.address)
    with application.writer() as writer:
        write_all(writer, topic, "a")
        with application.reader(topic) as replaced:
            read_until(replaced, "a")
        with application.reader(topic) as reader:
            read_until(reader, "a")
            writer.begin()
            writer.send(topic, 0, "aborted")
            with pytest.raises(Exception, match=r"(?i)unknown.?member|not aware of this member"):
                writer.send_offset(replaced, topic, 1)
            writer.abort()
            write_all(writer, topic, "b")
            assert read_until(reader, "b") == ["b"]
