"""Ottla: Apache Kafka's job, done in Python.

Each name is imported when it is first used, so that a client loads no broker and a broker no client.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

_HOMES = {
    "App": "apps.listeners.app",
    "Acknowledgement": "apps.listeners.arguments",
    "Outbox": "apps.listeners.arguments",
    "ListenerFailed": "apps.listeners.outcome",
    "Acl": "client.admin.acls",
    "AclFilter": "client.admin.acls",
    "QuotaEntity": "client.admin.quotas",
    "AsyncAdmin": "client.admin.asynchronous",
    "Admin": "client.admin.blocking",
    "CommittedOffset": "client.admin.descriptions",
    "ConfigResource": "client.admin.descriptions",
    "NewTopic": "client.admin.descriptions",
    "AsyncConsumer": "client.consumer.asynchronous",
    "Consumer": "client.consumer.blocking",
    "CommitFailed": "client.errors",
    "Evicted": "client.errors",
    "UndecodableRecord": "client.errors",
    "AuthenticationFailed": "client.errors",
    "ProtocolMismatch": "client.errors",
    "UntrustedCertificate": "client.errors",
    "BrokerError": "client.errors",
    "ClientError": "client.errors",
    "CorruptRecords": "client.errors",
    "Disconnected": "client.errors",
    "InvalidUse": "client.errors",
    "LogTruncated": "client.errors",
    "NotDelivered": "client.errors",
    "OffsetOutOfRange": "client.errors",
    "OutcomeUnknown": "client.errors",
    "TimedOut": "client.errors",
    "Unreachable": "client.errors",
    "UnsupportedBroker": "client.errors",
    "AsyncProducer": "client.producer.asynchronous",
    "ProducerFenced": "client.errors",
    "TransactionAborted": "client.errors",
    "Producer": "client.producer.blocking",
    "Delivery": "client.producer.delivery",
    "ProducerInterceptor": "client.producer.stages",
    "ProducerRecord": "client.producer.stages",
    "ConsumerRecord": "client.records",
    "GroupMetadata": "client.records",
    "Position": "client.records",
    "RecordMetadata": "client.records",
    "TopicPartition": "client.records",
    "OttlaError": "errors",
}

if TYPE_CHECKING:  # A test holds this list to the one above.
    from ottla.apps.listeners.app import App as App
    from ottla.apps.listeners.arguments import Acknowledgement as Acknowledgement
    from ottla.apps.listeners.arguments import Outbox as Outbox
    from ottla.apps.listeners.outcome import ListenerFailed as ListenerFailed
    from ottla.client.admin.acls import Acl as Acl
    from ottla.client.admin.acls import AclFilter as AclFilter
    from ottla.client.admin.asynchronous import AsyncAdmin as AsyncAdmin
    from ottla.client.admin.blocking import Admin as Admin
    from ottla.client.admin.descriptions import CommittedOffset as CommittedOffset
    from ottla.client.admin.descriptions import ConfigResource as ConfigResource
    from ottla.client.admin.descriptions import NewTopic as NewTopic
    from ottla.client.admin.quotas import QuotaEntity as QuotaEntity
    from ottla.client.consumer.asynchronous import AsyncConsumer as AsyncConsumer
    from ottla.client.consumer.blocking import Consumer as Consumer
    from ottla.client.errors import AuthenticationFailed as AuthenticationFailed
    from ottla.client.errors import BrokerError as BrokerError
    from ottla.client.errors import ClientError as ClientError
    from ottla.client.errors import CommitFailed as CommitFailed
    from ottla.client.errors import CorruptRecords as CorruptRecords
    from ottla.client.errors import Disconnected as Disconnected
    from ottla.client.errors import Evicted as Evicted
    from ottla.client.errors import InvalidUse as InvalidUse
    from ottla.client.errors import LogTruncated as LogTruncated
    from ottla.client.errors import NotDelivered as NotDelivered
    from ottla.client.errors import OffsetOutOfRange as OffsetOutOfRange
    from ottla.client.errors import OutcomeUnknown as OutcomeUnknown
    from ottla.client.errors import ProducerFenced as ProducerFenced
    from ottla.client.errors import ProtocolMismatch as ProtocolMismatch
    from ottla.client.errors import TimedOut as TimedOut
    from ottla.client.errors import TransactionAborted as TransactionAborted
    from ottla.client.errors import UndecodableRecord as UndecodableRecord
    from ottla.client.errors import Unreachable as Unreachable
    from ottla.client.errors import UnsupportedBroker as UnsupportedBroker
    from ottla.client.errors import UntrustedCertificate as UntrustedCertificate
    from ottla.client.producer.asynchronous import AsyncProducer as AsyncProducer
    from ottla.client.producer.blocking import Producer as Producer
    from ottla.client.producer.delivery import Delivery as Delivery
    from ottla.client.producer.stages import ProducerInterceptor as ProducerInterceptor
    from ottla.client.producer.stages import ProducerRecord as ProducerRecord
    from ottla.client.records import ConsumerRecord as ConsumerRecord
    from ottla.client.records import GroupMetadata as GroupMetadata
    from ottla.client.records import Position as Position
    from ottla.client.records import RecordMetadata as RecordMetadata
    from ottla.client.records import TopicPartition as TopicPartition
    from ottla.errors import OttlaError as OttlaError
else:
    __all__ = [*sorted(_HOMES), "__version__"]

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'ottla' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(f"ottla.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
