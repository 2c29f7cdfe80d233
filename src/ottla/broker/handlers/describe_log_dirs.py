"""DescribeLogDirs."""

import os.path

from ottla.broker.services import Call, Services
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.describe_log_dirs import (
    DescribedLogDir,
    DescribeLogDirsRequest,
    DescribeLogDirsResponse,
    StoredPartition,
    StoredTopic,
)


async def handle(broker: Services, call: Call, request: DescribeLogDirsRequest) -> DescribeLogDirsResponse:
    wanted = {(query.topic, index) for query in request.topics or () for index in query.partitions}
    folders: dict[str, dict[str, StoredTopic]] = {os.path.abspath(path): {} for path in broker.settings.log_dirs}
    for partition in broker.replicas.partitions.values():
        if request.topics is None or (partition.topic, partition.index) in wanted:
            topics = folders[os.path.abspath(os.path.dirname(partition.log.folder))]
            topic = topics.setdefault(partition.topic, StoredTopic(partition.topic))
            topic.partitions.append(StoredPartition(partition.index, partition.log.size_bytes))
    response = DescribeLogDirsResponse()
    for path, topics in folders.items():
        try:
            space = await broker.host.workers.run(broker.host.disk.space, path)
            response.results.append(DescribedLogDir(ErrorCode.NONE, path, list(topics.values()), *space))
        except OSError:
            response.results.append(DescribedLogDir(ErrorCode.KAFKA_STORAGE_ERROR, path))
    return response
