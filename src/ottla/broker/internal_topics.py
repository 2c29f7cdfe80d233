"""How the coordinators' topics are made."""

from ottla.broker.settings import Settings
from ottla.metadata.names import OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from ottla.metadata.topics import TopicPlan

_COMPACTED = {"cleanup.policy": "compact", "compression.type": "producer"}


def internal_plans(settings: Settings) -> dict[str, TopicPlan]:
    """With the replicas that each has once there are brokers enough."""
    offsets = TopicPlan(
        OFFSETS_TOPIC,
        settings.offsets_topic_num_partitions,
        settings.offsets_topic_replication_factor,
        _COMPACTED | {"segment.bytes": str(settings.offsets_topic_segment_bytes)},
    )
    transactions = TopicPlan(
        TRANSACTIONS_TOPIC,
        settings.transaction_state_log_num_partitions,
        settings.transaction_state_log_replication_factor,
        _COMPACTED
        | {
            "compression.type": "uncompressed",
            "min.insync.replicas": str(settings.transaction_state_log_min_isr),
            "segment.bytes": str(settings.transaction_state_log_segment_bytes),
            "unclean.leader.election.enable": "false",
        },
    )
    return {plan.name: plan for plan in (offsets, transactions)}
