"""Hands out producer ids, from blocks that the metadata store gives to this broker alone."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator

from ottla.protocol.errors import ErrorCode, Refusal


class OutOfProducerIds(Exception):
    """Await `refill`, and try again."""


class ProducerIds:
    def __init__(self, take_block: Callable[[], Awaitable[range]]) -> None:
        self._take_block = take_block
        self._block: Iterator[int] | None = None
        self._refilling = asyncio.Lock()

    def give(self, block: range) -> None:
        self._block = iter(block)

    def take(self) -> int:
        if self._block is None or (producer_id := next(self._block, None)) is None:
            self._block = None
            raise OutOfProducerIds
        return producer_id

    async def refill(self) -> None:
        async with self._refilling:
            try:
                if self._block is None:
                    self.give(await self._take_block())
            except Refusal as refusal:
                raise Refusal(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS, str(refusal)) from refusal  # Clients retry this.

    async def next(self) -> int:
        while True:
            try:
                return self.take()
            except OutOfProducerIds:
                await self.refill()
