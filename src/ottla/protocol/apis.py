"""The table of APIs: key, messages, lowest and highest version, first flexible version."""

from ottla.protocol.api import API_VERSIONS_KEY, Api
from ottla.protocol.messages.acls import (
    CreateAclsRequest,
    CreateAclsResponse,
    DeleteAclsRequest,
    DeleteAclsResponse,
    DescribeAclsRequest,
    DescribeAclsResponse,
)
from ottla.protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest, AddOffsetsToTxnResponse
from ottla.protocol.messages.add_partitions_to_txn import AddPartitionsToTxnRequest, AddPartitionsToTxnResponse
from ottla.protocol.messages.alter_configs import AlterConfigsRequest, AlterConfigsResponse
from ottla.protocol.messages.alter_partition_reassignments import (
    AlterPartitionReassignmentsRequest,
    AlterPartitionReassignmentsResponse,
)
from ottla.protocol.messages.api_versions import ApiVersionsRequest, ApiVersionsResponse
from ottla.protocol.messages.client_quotas import (
    AlterClientQuotasRequest,
    AlterClientQuotasResponse,
    DescribeClientQuotasRequest,
    DescribeClientQuotasResponse,
)
from ottla.protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse
from ottla.protocol.messages.consumer_group_heartbeat import (
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
)
from ottla.protocol.messages.create_partitions import CreatePartitionsRequest, CreatePartitionsResponse
from ottla.protocol.messages.create_topics import CreateTopicsRequest, CreateTopicsResponse
from ottla.protocol.messages.delete_groups import DeleteGroupsRequest, DeleteGroupsResponse
from ottla.protocol.messages.delete_records import DeleteRecordsRequest, DeleteRecordsResponse
from ottla.protocol.messages.delete_topics import DeleteTopicsRequest, DeleteTopicsResponse
from ottla.protocol.messages.describe_cluster import DescribeClusterRequest, DescribeClusterResponse
from ottla.protocol.messages.describe_configs import DescribeConfigsRequest, DescribeConfigsResponse
from ottla.protocol.messages.describe_groups import DescribeGroupsRequest, DescribeGroupsResponse
from ottla.protocol.messages.describe_log_dirs import DescribeLogDirsRequest, DescribeLogDirsResponse
from ottla.protocol.messages.describe_producers import DescribeProducersRequest, DescribeProducersResponse
from ottla.protocol.messages.describe_topic_partitions import (
    DescribeTopicPartitionsRequest,
    DescribeTopicPartitionsResponse,
)
from ottla.protocol.messages.describe_transactions import DescribeTransactionsRequest, DescribeTransactionsResponse
from ottla.protocol.messages.elect_leaders import ElectLeadersRequest, ElectLeadersResponse
from ottla.protocol.messages.end_txn import EndTxnRequest, EndTxnResponse
from ottla.protocol.messages.fetch import FetchRequest, FetchResponse
from ottla.protocol.messages.find_coordinator import FindCoordinatorRequest, FindCoordinatorResponse
from ottla.protocol.messages.heartbeat import HeartbeatRequest, HeartbeatResponse
from ottla.protocol.messages.incremental_alter_configs import (
    IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse,
)
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest, InitProducerIdResponse
from ottla.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from ottla.protocol.messages.leave_group import LeaveGroupRequest, LeaveGroupResponse
from ottla.protocol.messages.list_config_resources import ListConfigResourcesRequest, ListConfigResourcesResponse
from ottla.protocol.messages.list_groups import ListGroupsRequest, ListGroupsResponse
from ottla.protocol.messages.list_offsets import ListOffsetsRequest, ListOffsetsResponse
from ottla.protocol.messages.list_partition_reassignments import (
    ListPartitionReassignmentsRequest,
    ListPartitionReassignmentsResponse,
)
from ottla.protocol.messages.list_transactions import ListTransactionsRequest, ListTransactionsResponse
from ottla.protocol.messages.metadata import MetadataRequest, MetadataResponse
from ottla.protocol.messages.offset_commit import OffsetCommitRequest, OffsetCommitResponse
from ottla.protocol.messages.offset_delete import OffsetDeleteRequest, OffsetDeleteResponse
from ottla.protocol.messages.offset_fetch import OffsetFetchRequest, OffsetFetchResponse
from ottla.protocol.messages.offset_for_leader_epoch import OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse
from ottla.protocol.messages.produce import ProduceRequest, ProduceResponse
from ottla.protocol.messages.sasl import (
    SaslAuthenticateRequest,
    SaslAuthenticateResponse,
    SaslHandshakeRequest,
    SaslHandshakeResponse,
)
from ottla.protocol.messages.scram_credentials import (
    AlterUserScramCredentialsRequest,
    AlterUserScramCredentialsResponse,
    DescribeUserScramCredentialsRequest,
    DescribeUserScramCredentialsResponse,
)
from ottla.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from ottla.protocol.messages.txn_offset_commit import TxnOffsetCommitRequest, TxnOffsetCommitResponse
from ottla.protocol.messages.write_txn_markers import WriteTxnMarkersRequest, WriteTxnMarkersResponse

PRODUCE = Api(0, ProduceRequest, ProduceResponse, 3, 13, 9)
FETCH = Api(1, FetchRequest, FetchResponse, 4, 18, 12)
LIST_OFFSETS = Api(2, ListOffsetsRequest, ListOffsetsResponse, 1, 11, 6)
METADATA = Api(3, MetadataRequest, MetadataResponse, 0, 13, 9)
OFFSET_COMMIT = Api(8, OffsetCommitRequest, OffsetCommitResponse, 2, 10, 8)
OFFSET_FETCH = Api(9, OffsetFetchRequest, OffsetFetchResponse, 1, 10, 6)
FIND_COORDINATOR = Api(10, FindCoordinatorRequest, FindCoordinatorResponse, 0, 6, 3)
JOIN_GROUP = Api(11, JoinGroupRequest, JoinGroupResponse, 0, 9, 6)
HEARTBEAT = Api(12, HeartbeatRequest, HeartbeatResponse, 0, 4, 4)
LEAVE_GROUP = Api(13, LeaveGroupRequest, LeaveGroupResponse, 0, 5, 4)
SYNC_GROUP = Api(14, SyncGroupRequest, SyncGroupResponse, 0, 5, 4)
DESCRIBE_GROUPS = Api(15, DescribeGroupsRequest, DescribeGroupsResponse, 0, 6, 5)
LIST_GROUPS = Api(16, ListGroupsRequest, ListGroupsResponse, 0, 5, 3)
SASL_HANDSHAKE = Api(17, SaslHandshakeRequest, SaslHandshakeResponse, 0, 1, 2)
API_VERSIONS = Api(API_VERSIONS_KEY, ApiVersionsRequest, ApiVersionsResponse, 0, 5, 3)
CREATE_TOPICS = Api(19, CreateTopicsRequest, CreateTopicsResponse, 2, 7, 5)
DELETE_TOPICS = Api(20, DeleteTopicsRequest, DeleteTopicsResponse, 1, 6, 4)
DELETE_RECORDS = Api(21, DeleteRecordsRequest, DeleteRecordsResponse, 0, 2, 2)
INIT_PRODUCER_ID = Api(22, InitProducerIdRequest, InitProducerIdResponse, 0, 5, 2)
OFFSET_FOR_LEADER_EPOCH = Api(23, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse, 2, 4, 4)
ADD_PARTITIONS_TO_TXN = Api(24, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, 0, 5, 3)
ADD_OFFSETS_TO_TXN = Api(25, AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, 0, 4, 3)
END_TXN = Api(26, EndTxnRequest, EndTxnResponse, 0, 5, 3)
WRITE_TXN_MARKERS = Api(27, WriteTxnMarkersRequest, WriteTxnMarkersResponse, 1, 2, 1)
TXN_OFFSET_COMMIT = Api(28, TxnOffsetCommitRequest, TxnOffsetCommitResponse, 0, 6, 3)
DESCRIBE_ACLS = Api(29, DescribeAclsRequest, DescribeAclsResponse, 1, 3, 2)
CREATE_ACLS = Api(30, CreateAclsRequest, CreateAclsResponse, 1, 3, 2)
DELETE_ACLS = Api(31, DeleteAclsRequest, DeleteAclsResponse, 1, 3, 2)
DESCRIBE_CONFIGS = Api(32, DescribeConfigsRequest, DescribeConfigsResponse, 1, 4, 4)
ALTER_CONFIGS = Api(33, AlterConfigsRequest, AlterConfigsResponse, 0, 2, 2)
DESCRIBE_LOG_DIRS = Api(35, DescribeLogDirsRequest, DescribeLogDirsResponse, 1, 5, 2)
SASL_AUTHENTICATE = Api(36, SaslAuthenticateRequest, SaslAuthenticateResponse, 0, 2, 2)
CREATE_PARTITIONS = Api(37, CreatePartitionsRequest, CreatePartitionsResponse, 0, 3, 2)
DELETE_GROUPS = Api(42, DeleteGroupsRequest, DeleteGroupsResponse, 0, 3, 2)
ELECT_LEADERS = Api(43, ElectLeadersRequest, ElectLeadersResponse, 0, 2, 2)
INCREMENTAL_ALTER_CONFIGS = Api(44, IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse, 0, 1, 1)
ALTER_PARTITION_REASSIGNMENTS = Api(
    45, AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse, 0, 1, 0
)
LIST_PARTITION_REASSIGNMENTS = Api(46, ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse, 0, 0, 0)
OFFSET_DELETE = Api(47, OffsetDeleteRequest, OffsetDeleteResponse, 0, 0, 1)
DESCRIBE_CLIENT_QUOTAS = Api(48, DescribeClientQuotasRequest, DescribeClientQuotasResponse, 0, 1, 1)
ALTER_CLIENT_QUOTAS = Api(49, AlterClientQuotasRequest, AlterClientQuotasResponse, 0, 1, 1)
DESCRIBE_USER_SCRAM_CREDENTIALS = Api(
    50, DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse, 0, 0, 0
)
ALTER_USER_SCRAM_CREDENTIALS = Api(51, AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse, 0, 0, 0)
DESCRIBE_CLUSTER = Api(60, DescribeClusterRequest, DescribeClusterResponse, 0, 2, 0)
DESCRIBE_PRODUCERS = Api(61, DescribeProducersRequest, DescribeProducersResponse, 0, 0, 0)
DESCRIBE_TRANSACTIONS = Api(65, DescribeTransactionsRequest, DescribeTransactionsResponse, 0, 0, 0)
LIST_TRANSACTIONS = Api(66, ListTransactionsRequest, ListTransactionsResponse, 0, 2, 0)
CONSUMER_GROUP_HEARTBEAT = Api(68, ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, 0, 1, 0)
CONSUMER_GROUP_DESCRIBE = Api(69, ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, 0, 1, 0)
LIST_CONFIG_RESOURCES = Api(74, ListConfigResourcesRequest, ListConfigResourcesResponse, 0, 1, 0)
DESCRIBE_TOPIC_PARTITIONS = Api(75, DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, 0, 0, 0)
