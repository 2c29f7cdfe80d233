"""DescribeLogDirs."""

import shutil

from ottla.protocol import apis
from ottla.protocol.messages.describe_log_dirs import DescribeLogDirsRequest, LogDirQuery
from tests.support.wire import batch_of


def test_each_folder_lists_the_replicas_that_were_asked_for(start_broker, tmp_path):
    def sizes(topics):
        results = wire.call(apis.DESCRIBE_LOG_DIRS, DescribeLogDirsRequest(topics)).results
        assert all(0 < one.usable_bytes <= one.total_bytes == shutil.disk_usage(tmp_path).total for one in results)
        return {
            one.log_dir: [(t.name, p.partition_index, p.partition_size) for t in one.topics for p in t.partitions]
            for one in results
        }

    a, b, batch = str(tmp_path / "a"), str(tmp_path / "b"), batch_of(b"x")
    wire = start_broker({"log.dirs": f"{a}/,{b}"}).connect()
    wire.create_topic("t", 2)
    wire.produce("t", batch, 1)
    assert sizes(None) == {a: [("t", 0, 0)], b: [("t", 1, len(batch))]}
    assert sizes([LogDirQuery("t", [0, 9]), LogDirQuery("unknown", [1])]) == {a: [("t", 0, 0)], b: []}
    assert sizes([]) == {a: [], b: []}
