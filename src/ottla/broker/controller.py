"""The controller's rounds. Every broker runs them: it watches the controller, and takes the office if that is gone.

The office is small, since any broker commits admin requests and ISR changes itself. The controller fences brokers
that have gone, returns partitions to their preferred leaders, and spreads the internal topics.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable

from ottla.broker.cluster_view import ClusterView
from ottla.broker.internal_topics import internal_plans
from ottla.broker.membership import Membership
from ottla.broker.settings import Settings
from ottla.metadata.brokers import become_controller, fence_broker
from ottla.metadata.changes import Draft
from ottla.metadata.image import NO_BROKER, BrokerImage, ClusterImage
from ottla.metadata.moves import return_to_preferred_leaders, spread_internal_topics
from ottla.metadata.store import Liveness, Store, StoreUnavailable
from ottla.replication.context import Context

logger = logging.getLogger(__name__)

_VIEW_RETRY_MS = 1000


class Controller:
    def __init__(
        self, context: Context, settings: Settings, store: Store, view: ClusterView, membership: Membership
    ) -> None:
        self._context = context
        self._settings = settings
        self._store = store
        self._view = view
        self._membership = membership
        self.has_news = asyncio.Event()
        self._to_show = asyncio.Event()
        view.on_new_image += (self.has_news, self._to_show)
        self._spread_revision = 0

    async def keep_watch(self) -> None:
        while True:
            with contextlib.suppress(StoreUnavailable):
                await self._watch_once()
            await self._context.clock.wait(self.has_news, self._membership.beat_interval_ms)

    async def _watch_once(self) -> None:
        image, me = self._view.log.image, self._context.broker_id
        if not image.is_active(me):
            return
        gone = await self._find_gone(image)
        if image.controller_id == me:
            if gone:
                await self._as_controller(image, lambda draft: _fence(draft, gone))
            elif image.revision != self._spread_revision:
                factors = {name: plan.replication_factor for name, plan in internal_plans(self._settings).items()}
                await self._as_controller(image, lambda draft: spread_internal_topics(draft, factors))
                self._spread_revision = image.revision
        elif image.controller_id == NO_BROKER or any(broker.broker_id == image.controller_id for broker in gone):
            await self._view.log.commit(lambda draft: self._take_over(draft, image, gone))

    async def _find_gone(self, image: ClusterImage) -> list[BrokerImage]:
        """With their epochs from before the look, so that a broker that has restarted since is not fenced for it."""
        others = [broker for broker in image.active_brokers if broker.broker_id != self._context.broker_id]
        liveness = await self._store.liveness([broker.broker_id for broker in others]) if others else {}
        verdicts = (Liveness.DEAD, Liveness.SILENT) if self._membership.is_steady else (Liveness.DEAD,)
        return [broker for broker in others if liveness[broker.broker_id] in verdicts]

    def _take_over(self, draft: Draft, seen: ClusterImage, gone: list[BrokerImage]) -> None:
        context = self._context
        me = draft.image.brokers[context.broker_id]
        if (
            draft.image.controller_epoch == seen.controller_epoch
            and me.epoch == context.broker_epoch
            and not me.is_fenced
        ):
            _fence(draft, gone)
            if draft.image.controller_id == NO_BROKER:
                become_controller(draft, context.broker_id, self._membership.default_policy)

    async def _as_controller(self, seen: ClusterImage, rule: Callable[[Draft], None]) -> None:
        """Runs the rule only on an image in which this broker still holds the office, under the same epoch."""
        term = (self._context.broker_id, seen.controller_epoch)

        def decide(draft: Draft) -> None:
            if (draft.image.controller_id, draft.image.controller_epoch) == term:
                rule(draft)

        decide(trial := Draft(self._view.log.image))
        if trial.changes:  # Mostly there is nothing to do, and the store need not be asked.
            await self._view.log.commit(decide)

    async def keep_leaders_preferred(self) -> None:
        while True:
            await self._context.clock.sleep(self._settings.leader_imbalance_check_interval_seconds * 1000)
            with contextlib.suppress(StoreUnavailable):
                await self._as_controller(self._view.log.image, return_to_preferred_leaders)

    async def keep_showing(self) -> None:
        """Keeps up the store's view for people, and says in the log how the cluster changes."""
        shown = ClusterImage()
        while True:
            self._to_show.clear()
            image = self._view.log.image
            _narrate(shown, image)
            shown = image
            try:
                await self._store.show(image)
            except StoreUnavailable:
                await self._context.clock.sleep(_VIEW_RETRY_MS)
            else:
                await self._to_show.wait()


def _fence(draft: Draft, gone: list[BrokerImage]) -> None:
    for broker in gone:
        fence_broker(draft, broker.broker_id, broker.epoch)


def _narrate(before: ClusterImage, image: ClusterImage) -> None:
    if len(image.brokers) < 2:
        return
    active = [broker.broker_id for broker in image.active_brokers]
    if active != [broker.broker_id for broker in before.active_brokers]:
        logger.info("the running brokers are %s", ", ".join(map(str, active)) or "none")
    if image.controller_id not in (before.controller_id, NO_BROKER):
        logger.info("broker %d is the controller", image.controller_id)
