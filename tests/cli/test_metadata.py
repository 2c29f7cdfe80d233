"""`ottla metadata migrate`, between two runs of a real broker."""

import pytest
from click.testing import CliRunner

from ottla.cli import main
from ottla.errors import OttlaError
from tests.support.brokers import ThreadBroker
from tests.support.wire import batch_of


def ottla(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_a_broker_moves_with_its_topics_and_only_zookeeper_starts_it_afterwards(tmp_path, zookeeper_connect):
    migrate = ["metadata", "migrate", "--data-dir", tmp_path, "--zookeeper", zookeeper_connect]
    on_sqlite = ThreadBroker(tmp_path, {"min.insync.replicas": 2})
    on_zookeeper = ThreadBroker(tmp_path, {"zookeeper.connect": zookeeper_connect})
    with on_sqlite:
        topic_id = on_sqlite.connect().create_topic("t")
        assert on_sqlite.connect().produce("t", batch_of(b"before")).error_code == 0
        refused = ottla(*migrate)
        assert (refused.exit_code, refused.stdout) == (1, "")
        assert "(ids: 1). Stop them, then migrate" in refused.stderr
    with pytest.raises(OttlaError, match=r"the metadata store is empty.*`ottla metadata migrate`"):
        on_zookeeper.start()

    moved = ottla(*migrate)
    assert moved.exit_code == 0
    assert f"  zookeeper.connect={zookeeper_connect}\n  min.insync.replicas=2\n" in moved.stdout
    with on_zookeeper:
        wire = on_zookeeper.connect()
        assert wire.describe_topic("t").topic_id == topic_id
        assert wire.produce("t", batch_of(b"after")).base_offset == 1
        assert [record.value for record in wire.read_all("t")] == [b"before", b"after"]

    store = tmp_path / "metadata.db"
    for mistaken in (on_sqlite, ThreadBroker(tmp_path / "blank", {"metadata.store.path": store})):
        with pytest.raises(OttlaError, match="has moved to ZooKeeper"):
            mistaken.start()
    assert "has moved to ZooKeeper" in ottla("cluster", "up", "--data-dir", tmp_path, "--port", on_sqlite.port).stderr
    assert not store.exists()

    (tmp_path / "metadata.db.migrated").rename(store)
    with pytest.raises(OttlaError, match="an old backup, perhaps"):
        on_sqlite.start()


def test_an_address_that_cannot_be_read_is_explained(tmp_path):
    result = ottla("metadata", "migrate", "--data-dir", tmp_path, "--zookeeper", "127.0.0.1:none")
    assert result.exit_code == 1
    assert "is not a ZooKeeper address" in result.stderr
