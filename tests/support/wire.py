"""A blocking client that sends exactly the requests that a test writes."""

import socket
import time
from collections import deque

from ottla.protocol import apis
from ottla.protocol.batch import Record, build_batch, read_records, split_batches
from ottla.protocol.messages.create_topics import CreateTopicsRequest, NewTopic, NewTopicConfig
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from ottla.protocol.messages.list_offsets import LATEST, ListOffsetsRequest, PartitionQuery, TopicQuery
from ottla.protocol.messages.metadata import MetadataRequest, WantedTopic
from ottla.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic


def now_ms():
    return int(time.time() * 1000)


def batch_of(*values, timestamp=None, **options):
    """A batch with these values and no keys. `options` are those of build_batch."""
    timestamp = now_ms() if timestamp is None else timestamp
    return build_batch([Record(None, value, timestamp) for value in values], **options)


def records_in(data):
    return [record for header, batch in split_batches(data) for record in read_records(batch, header)]


def values_in(data):
    return [record.value for record in records_in(data)]


def produce_request(topic, batch, partition=0, acks=-1, timeout_ms=30_000):
    topics = [ProduceTopic(topic, partition_data=[ProducePartition(partition, batch)])]
    return ProduceRequest(acks=acks, timeout_ms=timeout_ms, topic_data=topics)


def fetch_request(topic, offset, partition=0, max_wait_ms=0, min_bytes=1, **options):
    """`options` are fields of FetchPartition."""
    wanted = FetchPartition(partition, fetch_offset=offset, **options)
    return FetchRequest(max_wait_ms=max_wait_ms, min_bytes=min_bytes, topics=[FetchTopic(topic, partitions=[wanted])])


class Wire:
    """One connection. The shortcuts use the last versions that name topics, and return the one partition's answer."""

    def __init__(self, port, host="127.0.0.1", client_id="wire"):
        self.socket = socket.create_connection((host, port), timeout=20)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client_id = client_id
        self._sent = 0
        self._awaited = deque()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def frame(self, api, request, version=None, replies=True):
        """The bytes of the next request, for a test that sends them in its own way."""
        version = api.max_version if version is None else version
        self._sent += 1
        if replies:
            self._awaited.append((api, version, self._sent))
        return api.frame_request(request, version, self._sent, self.client_id)

    def send(self, api, request, version=None, replies=True):
        self.socket.sendall(self.frame(api, request, version, replies))

    def receive(self):
        """The response to the oldest request that has none yet."""
        api, version, correlation_id = self._awaited.popleft()
        answered, response = api.parse_response(self.read_frame(), version)
        assert answered == correlation_id
        return response

    def call(self, api, request, version=None):
        self.send(api, request, version)
        return self.receive()

    def read_frame(self):
        return self._read(int.from_bytes(self._read(4)))

    def _read(self, size):
        data = bytearray()
        while len(data) < size:
            if not (piece := self.socket.recv(size - len(data))):
                raise ConnectionError("the broker closed the connection")
            data += piece
        return bytes(data)

    def is_closed_by_broker(self):
        """Waits for the next byte or the end."""
        try:
            return self.socket.recv(1, socket.MSG_PEEK) == b""
        except ConnectionResetError:
            return True

    def has_reply(self):
        self.socket.setblocking(False)
        try:
            return bool(self.socket.recv(1, socket.MSG_PEEK))
        except BlockingIOError:
            return False
        finally:
            self.socket.settimeout(20)

    def create_topic(self, name, partitions=1, configs=None, replicas=-1):
        """Returns the topic's id."""
        configs = [NewTopicConfig(key, str(value)) for key, value in (configs or {}).items()]
        request = CreateTopicsRequest([NewTopic(name, partitions, replicas, configs=configs)])
        (created,) = self.call(apis.CREATE_TOPICS, request).topics
        assert created.error_code == 0, created
        return created.topic_id

    def describe_topic(self, name):
        request = MetadataRequest([WantedTopic(name=name)], allow_auto_topic_creation=False)
        return self.call(apis.METADATA, request).topics[0]

    def produce(self, topic, batch, partition=0, version=12, **options):
        response = self.call(apis.PRODUCE, produce_request(topic, batch, partition, **options), version)
        return response.responses[0].partition_responses[0]

    def fetch(self, topic, offset, partition=0, version=12, **options):
        response = self.call(apis.FETCH, fetch_request(topic, offset, partition, **options), version)
        return response.responses[0].partitions[0]

    def list_offset(self, topic, timestamp=LATEST, partition=0, version=None, current_leader_epoch=-1):
        query = TopicQuery(topic, [PartitionQuery(partition, current_leader_epoch, timestamp)])
        return self.call(apis.LIST_OFFSETS, ListOffsetsRequest(topics=[query]), version).topics[0].partitions[0]

    def read_all(self, topic, partition=0, offset=0):
        records = []
        while True:
            fetched = self.fetch(topic, offset, partition)
            assert fetched.error_code == 0, fetched
            if offset >= fetched.high_watermark:
                return records
            records += [record for record in records_in(fetched.records) if record.offset >= offset]
            offset = records[-1].offset + 1
