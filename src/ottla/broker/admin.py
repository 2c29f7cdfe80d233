"""What the handlers that change metadata share: one commit for a request, and a verdict for each of its items."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from ottla.broker.services import Services
from ottla.metadata.changes import Draft
from ottla.protocol.errors import ErrorCode, Refusal

Item = TypeVar("Item")
Result = TypeVar("Result")


async def commit_each(
    broker: Services,
    items: Iterable[Item],
    key: Callable[[Item], Hashable],
    rule: Callable[[Draft, Item], Result],
    *,
    timeout_ms: int | None,
    validate_only: bool = False,
) -> list[tuple[Item, Result | Refusal]]:
    """Applies a rule to each item. One that is refused does not hold up the others; one named twice is refused."""
    items = list(items)
    mentions = Counter(map(key, items))
    distinct = list({key(item): item for item in items}.values())

    def verdict(draft: Draft, item: Item) -> Result | Refusal:
        if mentions[key(item)] > 1:
            return Refusal(ErrorCode.INVALID_REQUEST, "The request names this more than once.")
        try:
            return rule(draft, item)
        except Refusal as refusal:
            return refusal.with_traceback(None)  # Which would keep a kilobyte of frames for each item.

    try:
        verdicts = await broker.commit(
            lambda draft: [(item, verdict(draft, item)) for item in distinct], dry_run=validate_only
        )
    except Refusal as refusal:
        return [(item, refusal) for item in distinct]
    # A timeout of 0 means "start, but do not wait"; such clients expect this code.
    if timeout_ms is not None and timeout_ms <= 0 and not validate_only:
        late = Refusal(ErrorCode.REQUEST_TIMED_OUT, "The request allowed no time to wait for the change.")
        return [(item, outcome if isinstance(outcome, Refusal) else late) for item, outcome in verdicts]
    return verdicts
