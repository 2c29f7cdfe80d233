"""Gives up on work that stands still. A reader would wait for ever for a partition that has lost its leader."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

from ottla.console.failures import Refusal

_PATIENCE_S: float = 30
_LOOKS = 10  # At the progress, within that time.


@contextlib.asynccontextmanager
async def patience(progress: Callable[[], object] = lambda: None, advice: str = "") -> AsyncIterator[None]:
    """The wait starts anew whenever `progress` gives another value. A generator must not yield inside this."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def look(seen: object) -> None:
        nonlocal timer
        now = progress()
        timer = loop.call_later(_PATIENCE_S / _LOOKS, look, now)  # First, so that no stall puts it after the limit.
        if now != seen and not limit.expired():
            limit.reschedule(loop.time() + _PATIENCE_S)

    timer = loop.call_later(_PATIENCE_S / _LOOKS, look, progress())
    try:
        async with asyncio.timeout(_PATIENCE_S) as limit:
            yield
    except TimeoutError:
        problem = f"There was no answer in {_PATIENCE_S:g} s. The overview shows if a partition has lost its leader."
        raise Refusal(f"{problem} {advice}".rstrip(), "unavailable") from None
    finally:
        timer.cancel()
