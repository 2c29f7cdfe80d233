"""Deals an app's and a listener's options to its consumer, producer and admin client, over defaults that suit them."""

import hashlib
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ottla.apps.listeners.plan import Plan
from ottla.client.config import ClientConfig
from ottla.client.consumer.config import ConsumerConfig
from ottla.client.errors import InvalidUse
from ottla.client.options import resolve
from ottla.client.producer.config import ProducerConfig
from ottla.textfiles.properties import read_properties

_FOR_EVER_MS = 2**31 - 1  # An outage of the brokers is no fault of a record, and must not make it a dead letter.
_COMMON = frozenset({*ClientConfig.__struct_fields__, "config_file"})
_FIXED_CONSUMER = {"enable_auto_commit": False, "key_deserializer": "bytes", "value_deserializer": "bytes"}
_FIXED_PRODUCER = {
    "acks": "all",
    "enable_idempotence": True,
    "retries": _FOR_EVER_MS,
    "delivery_timeout_ms": _FOR_EVER_MS,
    "max_block_ms": _FOR_EVER_MS,
    "key_serializer": "bytes",
    "value_serializer": "bytes",
}
_RESERVED = frozenset({*_FIXED_CONSUMER, *_FIXED_PRODUCER, "group_id", "transactional_id"})


class ClientKeywords(NamedTuple):
    admin: dict[str, Any]
    consumer: dict[str, Any]
    producer: dict[str, Any]
    consumer_config: ConsumerConfig


def common_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in _COMMON}


def check_options(options: Mapping[str, Any]) -> None:
    if reserved := sorted(options.keys() & _RESERVED):
        raise InvalidUse(f"{reserved[0]} is set by each listener, to keep its promises. Leave it out here.")


def client_keywords(plan: Plan, servers: Mapping[str, Any]) -> ClientKeywords:
    """Keywords win over the properties file, and that over the defaults here."""
    check_options(plan.options)
    options = {**plan.options, **servers}
    admin = common_options(options)
    resolve(ClientConfig, None, admin)
    file = options.get("config_file")
    in_file = {entry.key.replace(".", "_") for entry in read_properties(Path(file), [])} if file else set()
    defaults = {
        "auto_offset_reset": "earliest",
        "isolation_level": "read_committed",
        "partition_assignment_strategy": "cooperative-sticky",
        "max_poll_records": min(max(plan.signature.batch, 500), plan.max_pending),
        "max_request_size": 16 << 20,  # The topic's limit is the one that counts.
        # A member's open transaction outlives its crash, and holds up readers and the partitions' next owner.
        "transaction_timeout_ms": 10_000 if plan.is_shared else 60_000,
    }
    options = {name: value for name, value in defaults.items() if name not in in_file} | options
    of_producer = options.keys() & ProducerConfig.__struct_fields__
    of_consumer = (options.keys() - of_producer) | (options.keys() & ConsumerConfig.__struct_fields__)
    consumer = {name: options[name] for name in of_consumer} | _FIXED_CONSUMER | {"group_id": plan.group_id}
    producer = admin | {name: options[name] for name in of_producer} | _FIXED_PRODUCER | {"transactional_id": None}
    if plan.exactly_once:
        consumer["isolation_level"] = "read_committed"
        producer |= {"transactional_id": _transactional_id(plan), "default_api_timeout_ms": _FOR_EVER_MS}
    resolve(ProducerConfig, None, {k: v for k, v in producer.items() if k != "partitioner" or not callable(v)})
    return ClientKeywords(admin, consumer, producer, resolve(ConsumerConfig, None, consumer))


def _transactional_id(plan: Plan) -> str:
    """The group shuts out a member that has been replaced (KIP-447). Without members, only a lasting id can."""
    if plan.partitions is None:
        return f"{plan.group_id}-{uuid.uuid4().hex}"
    places = repr((sorted(plan.topics), sorted(plan.partitions)))
    return f"{plan.group_id}-{hashlib.sha256(places.encode()).hexdigest()[:32]}"
