"""`KAFKA_CREATE_TOPICS`: the topics that a broker creates by itself, once there are brokers enough for them."""

import logging
import re
from collections.abc import Mapping, Sequence

from ottla.broker.services import Services
from ottla.broker.settings import SettingsError, check_topic_overrides
from ottla.metadata.changes import Draft
from ottla.metadata.names import check_topic_name
from ottla.metadata.topics import MAX_NEW_PARTITIONS, TopicPlan, create_topic
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.textfiles.entry import shown

logger = logging.getLogger(__name__)

VARIABLE = "KAFKA_CREATE_TOPICS"
_RETRY_MS = 250
_STORE_IS_AWAY = (ErrorCode.BROKER_NOT_AVAILABLE, ErrorCode.REQUEST_TIMED_OUT)


def read_startup_topics(environ: Mapping[str, str]) -> list[TopicPlan]:
    """White space always separates topics, so a separator that spells a newline for a shell needs nothing more."""
    separators = environ.get(f"{VARIABLE}_SEPARATOR") or ","
    separators = "" if "\\n" in separators else separators
    plans: dict[str, TopicPlan] = {}
    for item in filter(None, re.split(rf"[\s{re.escape(separators)}]", environ.get(VARIABLE, ""))):
        try:
            plan = _read_topic(item)
            if plans.setdefault(plan.name, plan) != plan:
                raise SettingsError("the topic is named twice. Name it once.")
        except (Refusal, SettingsError) as error:
            raise SettingsError(f"{VARIABLE} has {shown(item)}: {error}") from None
    return list(plans.values())


def _read_topic(item: str) -> TopicPlan:
    if not (found := re.fullmatch(r"([^:]*):([0-9]{1,9}):([0-9]{1,4})(?::([^:]*))?", item)):
        raise SettingsError(
            "this is not name:partitions:replicas[:policy]. Write it as in orders:6:3,users:1:3:compact. "
            f"For the policy compact,delete, put another separator in {VARIABLE}_SEPARATOR."
        )
    name, partitions, replicas, policy = found[1], int(found[2]), int(found[3]), found[4]
    check_topic_name(name)
    if not 1 <= partitions <= MAX_NEW_PARTITIONS or replicas < 1:
        raise SettingsError(f"a topic needs 1 to {MAX_NEW_PARTITIONS} partitions and at least one replica.")
    return TopicPlan(name, partitions, replicas, check_topic_overrides({"cleanup.policy": policy} if policy else {}))


async def create_possible(broker: Services, plans: Sequence[TopicPlan]) -> list[TopicPlan]:
    """Returns those that must wait. A topic that exists is left as it is."""
    return [plan for plan in plans if not await _settle(broker, plan)]


async def keep_creating(broker: Services, plans: list[TopicPlan]) -> None:
    for plan in plans:
        logger.info("topic %s will be created once %d brokers are running", plan.name, plan.replication_factor)
    while plans:
        await broker.host.clock.sleep(_RETRY_MS)
        plans = await create_possible(broker, plans)


async def _settle(broker: Services, plan: TopicPlan) -> bool:
    def has_brokers(count: int) -> bool:
        return count >= plan.replication_factor

    def create(draft: Draft) -> bool:
        if plan.name in draft.image.topics or not has_brokers(len(draft.image.active_brokers)):
            return False
        overrides = broker.with_internal_defaults(plan.name, plan.overrides)
        whole = TopicPlan(plan.name, plan.partition_count, plan.replication_factor, overrides)
        create_topic(draft, whole, broker.host.random)
        return True

    if plan.name not in broker.image.topics and has_brokers(len(broker.image.active_brokers)):
        try:
            if await broker.commit(create):
                logger.info("created topic %s, as %s asks", plan.name, VARIABLE)
        except Refusal as refusal:
            if refusal.code not in _STORE_IS_AWAY:
                logger.error("%s: cannot create topic %s: %s", VARIABLE, plan.name, refusal)
                return True
    return plan.name in broker.image.topics
