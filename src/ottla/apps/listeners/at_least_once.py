"""Stores outcomes with a plain producer, and commits offsets afterwards. A crash in between repeats the records."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ottla.apps.listeners.arguments import Message, Output
from ottla.apps.listeners.outcome import Outcome, Success, is_refusal
from ottla.apps.listeners.routing import Routing
from ottla.client.consumer.asynchronous import AsyncConsumer
from ottla.client.errors import ClientError, OutcomeUnknown
from ottla.client.producer.asynchronous import AsyncProducer
from ottla.client.producer.delivery import Delivery
from ottla.client.records import Position, TopicPartition


class AtLeastOnce:
    def __init__(self, consumer: AsyncConsumer[bytes, bytes], options: Mapping[str, Any], routing: Routing) -> None:
        self._consumer, self._routing = consumer, routing
        self._producer: AsyncProducer[bytes, bytes] = AsyncProducer(**options)

    async def open(self) -> None:
        """There is nobody to shut out."""

    async def run(self) -> None:
        await asyncio.Event().wait()

    async def keep(self, outcome: Outcome, on_queued: Callable[[], None]) -> None:
        letters = await self._send(outcome.letters) if outcome.letters else []
        sent = [(success, await self._post(success) if success.outputs else []) for success in outcome.successes]
        on_queued()
        for success, deliveries in sent:
            if deliveries or success.verdict or success.notes:
                await self._conclude(success, deliveries)
        if letters:
            await self._insist(outcome.letters, letters)

    async def commit(self, positions: Mapping[TopicPartition, Position]) -> None:
        await self._consumer.commit(positions)

    async def close(self, timeout_s: float) -> None:
        with contextlib.suppress(ClientError):  # Nothing is committed past a record that has failed here.
            await self._producer.close(timeout_s)

    async def _conclude(self, success: Success, sent: list[Delivery] | ClientError) -> None:
        """The notes go last: one that outlived its outputs in a crash would have their record dropped as a repeat."""
        error: Exception | None = None
        try:
            if isinstance(sent, ClientError):
                raise sent
            for delivery in sent:
                await delivery
        except ClientError as failure:
            if not is_refusal(failure):
                raise
            error = failure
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

    async def _send(self, messages: Sequence[Output]) -> list[Delivery]:
        """A cancellation has no delivery: it is stored by the time it returns."""
        return [sent for message in messages if (sent := await message.send(self._producer)) is not None]

    async def _post(self, success: Success) -> list[Delivery] | ClientError:
        """From here on the producer holds the outputs, within its bound."""
        messages, success.outputs = success.outputs, []
        try:
            return await self._send(messages)
        except ClientError as error:
            return error
