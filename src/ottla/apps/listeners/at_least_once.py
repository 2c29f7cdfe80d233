"""Stores outcomes with a plain producer, and commits offsets afterwards. A crash in between repeats the records."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from ottla.apps.listeners.arguments import Message
from ottla.apps.listeners.outcome import Outcome, Success, is_refusal, may_be_for_another
from ottla.apps.listeners.routing import Routing
from ottla.client.consumer.asynchronous import AsyncConsumer
from ottla.client.errors import ClientError, OutcomeUnknown
from ottla.client.producer.asynchronous import AsyncProducer
from ottla.client.producer.delivery import Delivery
from ottla.client.records import Position, TopicPartition

_Posted = list[tuple[Message, Delivery]]


class AtLeastOnce:
    def __init__(self, consumer: AsyncConsumer[bytes, bytes], options: Mapping[str, Any], routing: Routing) -> None:
        self._consumer, self._routing = consumer, routing
        self._producer: AsyncProducer[bytes, bytes] = AsyncProducer(**options)
        # It has one record at a time, so that a refusal is of that record. It connects when it is first needed.
        self._lone_producer: AsyncProducer[bytes, bytes] = AsyncProducer(**{**options, "linger_ms": 0})
        self._lone_turn = asyncio.Lock()

    async def open(self) -> None:
        """There is nobody to shut out."""

    async def run(self) -> None:
        await asyncio.Event().wait()

    async def keep(self, outcome: Outcome, on_queued: Callable[[], None]) -> None:
        letters = await self._send(outcome.letters) if outcome.letters else []
        posted = [await self._post(success) if success.outputs else [] for success in outcome.successes]
        on_queued()
        refusals = [await self._find_refusal(outputs) if outputs else None for outputs in posted]
        posted.clear()  # A verdict may take long, and the outputs are no longer within the producer's bound.
        for success, refusal in zip(outcome.successes, refusals, strict=True):
            if refusal or success.verdict or success.notes:
                await self._conclude(success, refusal)
        if letters:
            await self._insist(outcome.letters, letters)

    async def commit(self, positions: Mapping[TopicPartition, Position]) -> None:
        await self._consumer.commit(positions)

    async def close(self, timeout_s: float) -> None:
        async def close(producer: AsyncProducer[bytes, bytes]) -> None:
            with contextlib.suppress(ClientError):  # Nothing is committed past a record that has failed here.
                await producer.close(timeout_s)

        await asyncio.gather(close(self._producer), close(self._lone_producer))

    async def _post(self, success: Success) -> _Posted | ClientError:
        """From here on the outputs are within the producer's bound."""
        outputs, success.outputs = success.outputs, []
        posted = []
        try:
            for output in outputs:
                if isinstance(output, Message):
                    posted.append((output, await output.send(self._producer)))
                else:
                    await output.send(self._producer)  # A cancellation is stored by the time it returns.
        except ClientError as error:
            return error
        return posted

    async def _find_refusal(self, posted: _Posted | ClientError) -> ClientError | None:
        """None once all the outputs are stored."""
        try:
            if isinstance(posted, ClientError):
                raise posted
            for message, delivery in posted:
                try:
                    await delivery
                except ClientError as error:
                    if not may_be_for_another(error):
                        raise
                    await self._send_alone(message)
        except ClientError as error:
            if not is_refusal(error):
                raise
            return error
        return None

    async def _send_alone(self, message: Message) -> None:
        async with self._lone_turn:
            with contextlib.suppress(ClientError):
                await self._lone_producer.flush()  # A cancelled turn may have left its record there.
            await (await message.send(self._lone_producer))

    async def _conclude(self, success: Success, error: Exception | None) -> None:
        """The notes go last: one that outlived its outputs in a crash would have their record dropped as a repeat."""
        if error is None and success.verdict is not None:
            error = await success.verdict
        last = success.notes if error is None else await self._routing.withdraw(success, error)
        await self._insist(last, await self._send(last))

    async def _insist(self, messages: list[Message], deliveries: list[Delivery]) -> None:
        """For letters and notes, which may come twice or out of order, as when their topic has been made anew."""
        for message, delivery in zip(messages, deliveries, strict=True):
            try:
                await delivery
            except OutcomeUnknown as error:
                self._routing.warn(f"sends a record again: {error}")
                await (await message.send(self._producer))

    async def _send(self, messages: list[Message]) -> list[Delivery]:
        return [await message.send(self._producer) for message in messages]
