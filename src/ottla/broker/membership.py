"""This broker's standing in the cluster: it registers, proves that it lives, gets itself unfenced, and leaves."""

import asyncio
import contextlib
import logging
import math

from ottla.broker.cluster_view import ClusterView
from ottla.metadata.brokers import become_controller, fence_broker, register_broker, unfence_broker
from ottla.metadata.changes import Draft
from ottla.metadata.image import NO_BROKER, Policy
from ottla.metadata.store import Member, Store, StoreUnavailable
from ottla.replication.context import Context

logger = logging.getLogger(__name__)

_BEATS_PER_SESSION = 12
_HANDOVER_TIMEOUT_MS = 5000
_HANDOVER_LINGER_MS = 100  # For clients to be told that the leaders have moved, before they find the port closed.


class Membership:
    def __init__(self, context: Context, store: Store, view: ClusterView, default_policy: Policy) -> None:
        self._context = context
        self._store = store
        self._view = view
        self.default_policy = default_policy
        self.store_changed = asyncio.Event()
        self._last_beat_ms = -math.inf  # When the last heartbeat that succeeded was sent.
        self._steady_from_ms = -math.inf
        self._is_leaving = False

    @property
    def beat_interval_ms(self) -> float:
        return self._store.session_timeout_ms / _BEATS_PER_SESSION

    @property
    def is_steady(self) -> bool:
        """False for a session timeout after an outage or a pause, when others' silence may not be their fault."""
        now_ms = self._context.clock.monotonic_ms()
        return now_ms >= self._steady_from_ms and not self._is_gap(now_ms)

    def _is_gap(self, now_ms: float) -> bool:
        return now_ms - self._last_beat_ms > self._store.session_timeout_ms / 2

    async def join(self, member: Member) -> None:
        await self._store.join(member)
        self._last_beat_ms = self._context.clock.monotonic_ms()
        self._context.tasks.spawn(self._keep_beating())

    async def register(self, member: Member, clean_epoch: int | None) -> None:
        """As fenced: the broker is given nothing to lead until its logs are recovered."""
        self._context.broker_epoch = await self._view.log.commit(
            lambda draft: register_broker(draft, member, clean_epoch)
        )

    def enter(self, draft: Draft) -> None:
        """The first broker in is the controller."""
        if not self._is_leaving:
            unfence_broker(draft, self._context.broker_id)
            if draft.image.controller_id == NO_BROKER:
                become_controller(draft, self._context.broker_id, self.default_policy)

    async def _keep_beating(self) -> None:
        clock = self._context.clock
        while True:
            sent_ms = clock.monotonic_ms()
            with contextlib.suppress(StoreUnavailable):
                await self._store.heartbeat()
                if self._is_gap(now_ms := clock.monotonic_ms()):
                    self._steady_from_ms = now_ms + self._store.session_timeout_ms
                self._last_beat_ms = sent_ms
                self.store_changed.set()
            await clock.sleep(self.beat_interval_ms)

    async def keep_following(self) -> None:
        """Reads the store whenever it changes, and after each heartbeat."""
        while True:
            await self.store_changed.wait()
            self.store_changed.clear()
            with contextlib.suppress(StoreUnavailable):
                await self._follow_once()

    async def _follow_once(self) -> None:
        context, view = self._context, self._view
        # A heartbeat counts only with an image read after it: the broker may have been fenced before.
        deadline_ms = self._last_beat_ms + self._store.session_timeout_ms
        await view.log.catch_up()
        await view.until_applied()
        context.session_deadline_ms = deadline_ms
        is_fenced = not view.log.image.is_active(context.broker_id)
        if is_fenced and not self._is_leaving and not self._is_gap(context.clock.monotonic_ms()):
            logger.warning("broker %d was fenced for being unheard, and is rejoining", context.broker_id)
            await view.commit(self.enter)

    async def leave(self) -> None:
        """Hands over what this broker leads and steps out of every ISR, while it still answers requests."""
        context, view = self._context, self._view
        self._is_leaving = True
        if all(broker.broker_id == context.broker_id for broker in view.image.active_brokers):
            return
        try:
            async with context.clock.timeout(_HANDOVER_TIMEOUT_MS):
                await view.commit(lambda draft: fence_broker(draft, context.broker_id, context.broker_epoch))
                await view.spread_news()
        except (StoreUnavailable, TimeoutError) as error:
            logger.warning("stopping without a handover: %s", str(error) or "the metadata store is too slow")
        else:
            await context.clock.sleep(_HANDOVER_LINGER_MS)
