"""An admin client that asks each question once a sample, however many of the operations want its answer."""

import contextlib
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.admin.commits import Offsets
from ottla.client.admin.descriptions import GroupDescription, GroupListing, LogDir, Reassignment, TopicDescription
from ottla.client.admin.logs import Moment
from ottla.client.admin.results import K, Results, V
from ottla.client.errors import BrokerError, ClientError
from ottla.client.records import TopicPartition
from ottla.console.failures import is_denial

_Spot = tuple[TopicPartition, int]

_MAX_NEW_TIMESTAMPS = 200  # Each costs the broker the read of a batch.


class ThriftyAdmin(AsyncAdmin):
    """Every call is partial. What ACLs deny is noted in `denials`, and the sample goes on without it."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.denials: dict[str, str] = {}
        self._answers: dict[object, Results[Any, Any]] = {}
        self._timestamps: dict[tuple[str, _Spot], int] = {}  # With the topic's id. These outlast a sample.

    def forget(self) -> None:
        self._answers.clear()
        self.denials.clear()

    async def identify_brokers(self) -> Results[int, str]:
        return await self._once("the brokers", super().identify_brokers)

    async def describe_log_dirs(
        self, broker_ids: Iterable[int] | None = None, *, partial: bool = False
    ) -> Results[int, list[LogDir]]:
        ask = super().describe_log_dirs
        found = await self._once("sizes and disks", lambda: ask(partial=True))
        return found if broker_ids is None else _only(found, broker_ids)

    async def describe_topics(
        self, names: Iterable[str] | None = None, *, partial: bool = False
    ) -> Results[str, TopicDescription]:
        ask = super().describe_topics
        found = await self._once("some topics", lambda: ask(partial=True))
        return found if names is None else _only(found, names)

    async def list_groups(self, *, partial: bool = False) -> Results[str, GroupListing]:
        ask = super().list_groups
        return await self._once("the list of groups", lambda: ask(partial=True))

    async def describe_groups(
        self, group_ids: Iterable[str], *, partial: bool = False
    ) -> Results[str, GroupDescription]:
        ask = super().describe_groups
        return await self._each("some groups", group_ids, lambda new: ask(new, partial=True))

    async def list_group_offsets(self, group_ids: Iterable[str], *, partial: bool = False) -> Results[str, Offsets]:
        ask = super().list_group_offsets
        return await self._each("some groups' offsets", group_ids, lambda new: ask(new, partial=True))

    async def list_offsets(
        self,
        partitions: Iterable[TopicPartition],
        at: Moment = "latest",
        *,
        read_committed: bool = False,
        partial: bool = False,
    ) -> Results[TopicPartition, int]:
        ask, what = super().list_offsets, f"some {at} {'stable ' * read_committed}offsets"
        return await self._each(what, partitions, lambda new: ask(new, at, read_committed=read_committed, partial=True))

    async def list_timestamps(self, offsets: Iterable[_Spot], *, partial: bool = False) -> Results[_Spot, int | None]:
        """A group that stands still costs one read in all. Of very many that move, some go without."""
        if not (spots := list(offsets)):
            return Results()
        topics = await self.describe_topics()
        keys = {spot: (topics[spot[0].topic].topic_id, spot) for spot in spots if spot[0].topic in topics}
        known = {spot: self._timestamps[key] for spot, key in keys.items() if key in self._timestamps}
        new = [spot for spot in keys if spot not in known][:_MAX_NEW_TIMESTAMPS]
        found = await super().list_timestamps(new, partial=True)
        self._note("the lag in seconds", found.errors.values())
        found.update(known)
        self._timestamps = {keys[spot]: at_ms for spot, at_ms in found.items() if at_ms is not None}
        return found

    async def list_reassignments(self) -> dict[TopicPartition, Reassignment]:
        try:
            return await super().list_reassignments()
        except BrokerError as error:
            if not is_denial(error):
                raise
            self._note("reassignments", [error])
            return {}

    async def _once(self, what: str, ask: Callable[[], Awaitable[Results[K, V]]]) -> Results[K, V]:
        if what not in self._answers:
            self._answers[what] = await ask()
            self._note(what, self._answers[what].errors.values())
        return self._answers[what]

    async def _each(
        self, what: str, keys: Iterable[K], ask: Callable[[list[K]], Awaitable[Results[K, V]]]
    ) -> Results[K, V]:
        wanted, known = list(keys), self._answers.setdefault(what, Results())
        if new := [key for key in wanted if key not in known and key not in known.errors]:
            found = await ask(new)
            known.update(found)
            known.errors.update(found.errors)
            self._note(what, found.errors.values())
        return _only(known, wanted)

    def _note(self, what: str, errors: Iterable[ClientError]) -> None:
        with contextlib.suppress(StopIteration):
            self.denials[what] = f"The cluster's ACLs hide {what} from this console: {next(filter(is_denial, errors))}"


def _only(found: Results[K, V], keys: Iterable[K]) -> Results[K, V]:
    wanted = list(keys)
    part = Results((key, found[key]) for key in wanted if key in found)
    part.errors = {key: found.errors[key] for key in wanted if key in found.errors}
    return part
