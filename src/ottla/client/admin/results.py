"""The answer to a question about many things, some of which may have failed."""

from collections.abc import Iterable
from typing import TypeVar

from ottla.client.errors import BrokerError, ClientError

K = TypeVar("K")
V = TypeVar("V")


class Results(dict[K, V]):
    """A dict of what succeeded. `errors` has the rest, and is empty unless the call was made with `partial=True`."""

    def __init__(self, entries: Iterable[tuple[K, V]] = ()) -> None:
        super().__init__(entries)
        self.errors: dict[K, ClientError] = {}

    def check(self) -> None:
        """Raises the first error, if there is one."""
        for error in self.errors.values():
            raise error


def admit(results: Results[K, V], key: K, code: int, subject: object, message: str | None = None) -> bool:
    """Whether a broker's answer about a key is free of error. If it is not, the error is noted."""
    if code:
        results.errors[key] = BrokerError(code, subject, message)
    return not code


def settle(results: Results[K, None], key: K, code: int, subject: object, message: str | None = None) -> None:
    """Notes an answer that is no more than its error code."""
    if admit(results, key, code, subject, message):
        results[key] = None
