"""The table of APIs: key, messages, lowest and highest version, first flexible version."""

from ottla.protocol.api import API_VERSIONS_KEY, Api
from ottla.protocol.messages.api_versions import ApiVersionsRequest, ApiVersionsResponse
from ottla.protocol.messages.create_partitions import CreatePartitionsRequest, CreatePartitionsResponse
from ottla.protocol.messages.create_topics import CreateTopicsRequest, CreateTopicsResponse
from ottla.protocol.messages.delete_topics import DeleteTopicsRequest, DeleteTopicsResponse
from ottla.protocol.messages.describe_cluster import DescribeClusterRequest, DescribeClusterResponse
from ottla.protocol.messages.describe_configs import DescribeConfigsRequest, DescribeConfigsResponse
from ottla.protocol.messages.fetch import FetchRequest, FetchResponse
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest, InitProducerIdResponse
from ottla.protocol.messages.list_offsets import ListOffsetsRequest, ListOffsetsResponse
from ottla.protocol.messages.metadata import MetadataRequest, MetadataResponse
from ottla.protocol.messages.offset_for_leader_epoch import OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse
from ottla.protocol.messages.produce import ProduceRequest, ProduceResponse

PRODUCE = Api(0, ProduceRequest, ProduceResponse, 3, 13, 9)
FETCH = Api(1, FetchRequest, FetchResponse, 4, 18, 12)
LIST_OFFSETS = Api(2, ListOffsetsRequest, ListOffsetsResponse, 1, 11, 6)
METADATA = Api(3, MetadataRequest, MetadataResponse, 0, 13, 9)
API_VERSIONS = Api(API_VERSIONS_KEY, ApiVersionsRequest, ApiVersionsResponse, 0, 5, 3)
CREATE_TOPICS = Api(19, CreateTopicsRequest, CreateTopicsResponse, 2, 7, 5)
DELETE_TOPICS = Api(20, DeleteTopicsRequest, DeleteTopicsResponse, 1, 6, 4)
INIT_PRODUCER_ID = Api(22, InitProducerIdRequest, InitProducerIdResponse, 0, 5, 2)
OFFSET_FOR_LEADER_EPOCH = Api(23, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse, 2, 4, 4)
DESCRIBE_CONFIGS = Api(32, DescribeConfigsRequest, DescribeConfigsResponse, 1, 4, 4)
CREATE_PARTITIONS = Api(37, CreatePartitionsRequest, CreatePartitionsResponse, 0, 3, 2)
DESCRIBE_CLUSTER = Api(60, DescribeClusterRequest, DescribeClusterResponse, 0, 2, 0)
