"""Serves the parts of a request one after another, and lets other clients in between."""

from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from ottla.broker.services import Services
from ottla.groups.answers import Answer, settle
from ottla.host.clock import Pacer

Part = TypeVar("Part")
Result = TypeVar("Result")


async def in_turn(broker: Services, serve: Callable[[Part], Awaitable[Result]], parts: Iterable[Part]) -> list[Result]:
    """A part that has no replica to wait for never leaves the loop, and a request may have millions."""
    results, pacer = [], Pacer(broker.host.clock)
    for part in parts:
        results.append(await serve(part))
        await pacer.breathe()
    return results


async def asked_in_turn(broker: Services, ask: Callable[[Part], Answer[Result]], parts: Iterable[Part]) -> list[Result]:
    """For a coordinator's answers, which are waited for together."""
    answers, pacer = [], Pacer(broker.host.clock)
    for part in parts:
        answers.append(ask(part))
        await pacer.breathe()
    return await settle(answers)
