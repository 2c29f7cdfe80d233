"""A permission as the table of routes names it, and the means by which guards are written and applied."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

from ottla.broker.services import Call, Services
from ottla.groups.answers import then
from ottla.host.agenda import Promise
from ottla.protocol.errors import ErrorCode
from ottla.protocol.schema import Message

Response = TypeVar("Response", bound=Message)
Item = TypeVar("Item")
Result = TypeVar("Result")

Handler = Callable[[Services, Call, Any], Any]
Verdict: TypeAlias = Response | Callable[[Response], None] | None

DENIED = "The ACLs do not allow this user to do that."


class Permission(NamedTuple):
    needs: str  # In words, for docs/acls.md.
    guard: Handler | None


OPEN = Permission("Nothing, not even a login", None)


def needs(words: str) -> Callable[[Handler], Permission]:
    return lambda guard: Permission(words, guard)


def sift(items: list[Item], judge: Callable[[Item], ErrorCode]) -> list[tuple[Item, ErrorCode]]:
    """Takes the refused items out of the list, and returns them."""
    judged = [(item, judge(item)) for item in items]
    items[:] = [item for item, code in judged if not code]
    return [(item, code) for item, code in judged if code]


def partly(
    items: list[Item],
    judge: Callable[[Item], ErrorCode],
    refuse: Callable[[Item, ErrorCode], Result],
    blank: Callable[[], Response],
    results: Callable[[Response], list[Result]],
    whole: ErrorCode = ErrorCode.NONE,
) -> Verdict[Response]:
    """For a request whose items are refused one by one, or all with the code `whole`."""
    refused = [refuse(item, code) for item, code in sift(items, (lambda _: whole) if whole else judge)]
    if not (refused or whole):
        return None

    def amend(response: Response) -> None:
        results(response).extend(refused)

    if items:
        return amend
    amend(response := blank())
    return response


def and_then(verdict: Verdict[Response], finish: Callable[[Response], None]) -> Verdict[Response]:
    """Also does `finish` to the handler's own response, before the refusals are added."""
    if isinstance(verdict, Message):
        return verdict

    def amend(response: Response) -> None:
        finish(response)
        if verdict is not None:
            verdict(response)

    return amend


def guarded(permission: Permission, handle: Handler) -> Handler:
    if (guard := permission.guard) is None:
        return handle

    def serve(broker: Services, call: Call, request: Any) -> Any:
        verdict = guard(broker, call, request)
        if isinstance(verdict, Message):
            return verdict
        answer = handle(broker, call, request)
        return answer if verdict is None else amended(broker, answer, verdict)

    return serve


def amended(broker: Services, answer: Any, amend: Callable[[Any], None]) -> Any:
    """The same kind of answer as the handler gave, since a connection treats each kind in its own way."""

    def finish(response: Any) -> Any:
        if not isinstance(response, Exception):
            amend(response)
        return response

    async def later(handling: Awaitable[Any]) -> Any:
        return finish(await handling)

    if isinstance(answer, asyncio.Future):
        return then(answer, finish)
    if not isinstance(answer, Promise):
        return later(answer) if inspect.isawaitable(answer) else finish(answer)
    if answer.done():
        return amended(broker, answer.result(), amend)
    promise: Promise[Any] = Promise(broker.tasks.agenda, answer.cancel)

    def pass_on() -> None:
        try:
            response = finish(answer.result())
        except Exception as error:
            response = error
        promise.deliver(response)

    answer.listener = pass_on
    return promise
