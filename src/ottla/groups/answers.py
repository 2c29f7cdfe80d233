"""Results that are usually ready at once, and so cost no task, but may have to wait for the high watermark."""

import asyncio
from collections.abc import Callable
from typing import TypeAlias, TypeVar

T = TypeVar("T")
U = TypeVar("U")

Answer: TypeAlias = T | asyncio.Future[T]


async def settle(answers: list[Answer[T]]) -> list[T]:
    return [await answer if isinstance(answer, asyncio.Future) else answer for answer in answers]


def then(answer: Answer[T], convert: Callable[[T], U]) -> Answer[U]:
    if not isinstance(answer, asyncio.Future):
        return convert(answer)
    converted: asyncio.Future[U] = answer.get_loop().create_future()

    def finish(done: asyncio.Future[T]) -> None:
        if converted.done():
            return  # Its connection has closed.
        try:
            converted.set_result(convert(done.result()))
        except Exception as error:
            converted.set_exception(error)

    answer.add_done_callback(finish)
    return converted
