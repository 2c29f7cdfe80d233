"""How a command ends: its exit code, and an error in one line rather than a traceback."""

from __future__ import annotations

import contextlib
import enum
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from ottla.cli.output import visible
from ottla.errors import OttlaError

if TYPE_CHECKING:
    from ottla.client.admin.results import Results


class Exit(enum.IntEnum):
    """Scripts depend on these numbers."""

    FAILED = 1
    USAGE = 2
    UNREACHABLE = 3
    NOT_FOUND = 4
    UNHEALTHY = 5
    OUTCOME_UNKNOWN = 6
    NOT_CONFIRMED = 7
    INTERRUPTED = 130
    CLOSED_PIPE = 141
    TERMINATED = 143


MEANINGS = {
    Exit.FAILED: "it failed or was refused, wholly or in part",
    Exit.USAGE: "the command line is wrong",
    Exit.UNREACHABLE: "the cluster is not running, or did not answer in time",
    Exit.NOT_FOUND: "the topic, partition, group, transaction, user, ACL or quota does not exist",
    Exit.UNHEALTHY: "`doctor`, `cluster status -b`, `log verify` or `log dump` found a problem",
    Exit.OUTCOME_UNKNOWN: "the answer to a change was lost: look before repeating it",
    Exit.NOT_CONFIRMED: "it was not confirmed, and nothing was changed",
    Exit.INTERRUPTED: "Ctrl-C",
    Exit.CLOSED_PIPE: "whatever read the output stopped reading",
    Exit.TERMINATED: "SIGTERM, after clearing up as for Ctrl-C",
}


class Terminated(KeyboardInterrupt):
    """SIGTERM has come."""


class Failure(click.ClickException):
    """Ends the command with a message on standard error."""

    def __init__(self, message: str, code: Exit = Exit.FAILED) -> None:
        super().__init__("\n".join(map(visible, message.split("\n"))))
        self.exit_code = code  # type: ignore[misc]


def failure_of(*errors: OttlaError) -> Failure:
    """A line for each distinct error, and the exit code that they share."""
    codes = set(map(_code_of, errors))
    lines = dict.fromkeys(str(error).replace("bootstrap_servers", "--bootstrap-server") for error in errors)
    mixed = Exit.OUTCOME_UNKNOWN if Exit.OUTCOME_UNKNOWN in codes else Exit.FAILED
    return Failure("\n".join(lines), codes.pop() if len(codes) == 1 else mixed)


def check_results(results: Results[Any, Any], forgiven: int | None = None) -> None:
    """Fails with the errors of a partial call, but for those with the forgiven error code."""
    if errors := [one for one in results.errors.values() if forgiven is None or getattr(one, "code", None) != forgiven]:
        raise failure_of(*errors)


def _code_of(error: OttlaError) -> Exit:
    from ottla.client.errors import BrokerError, Disconnected, OutcomeUnknown, TimedOut, Unreachable
    from ottla.protocol.errors import ErrorCode

    missing = (
        ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
        ErrorCode.GROUP_ID_NOT_FOUND,
        ErrorCode.TRANSACTIONAL_ID_NOT_FOUND,
        ErrorCode.RESOURCE_NOT_FOUND,
    )
    if isinstance(error, Unreachable | Disconnected | TimedOut):
        return Exit.UNREACHABLE
    if isinstance(error, OutcomeUnknown):
        return Exit.OUTCOME_UNKNOWN
    return Exit.NOT_FOUND if isinstance(error, BrokerError) and error.code in missing else Exit.FAILED


@contextlib.contextmanager
def without_traceback() -> Iterator[None]:
    """`ottla` runs every command in this, so a command only has to raise an OttlaError."""
    try:
        yield
        _flush_output()
    except OttlaError as error:
        raise failure_of(error) from error
    except UnicodeEncodeError as error:
        cause = f"{error.object[:200]!a} cannot be written in {error.encoding}"
        raise Failure(f"{cause}. Check the names on the command line, and that the locale is UTF-8.") from error
    except Terminated:
        raise SystemExit(Exit.TERMINATED.value) from None
    except KeyboardInterrupt:
        raise SystemExit(Exit.INTERRUPTED.value) from None
    except BrokenPipeError:
        _drop_output()
        raise SystemExit(Exit.CLOSED_PIPE.value) from None
    except OSError as error:
        if error.filename is None:
            _drop_output()
        raise Failure(f"{error.filename or 'input or output failed'}: {error.strerror or error}.") from error


def _flush_output() -> None:
    if sys.stdout is not None:  # As after `>&-`.
        sys.stdout.flush()


def _drop_output() -> None:
    """Python flushes once more as it exits, and would complain of what cannot be written."""
    try:
        _flush_output()
    except OSError:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
