"""Runs Kafka's scripts, as Ottla carries them out, in this process."""

import contextlib
import io
import shlex
from datetime import UTC, datetime
from typing import NamedTuple

from ottla.cli.scripts import run_script
from tests.support.scenes import now_ms

START, COMMITTED, END = 2, 5, 10
_NOW_MS, _HOUR_MS = now_ms(), 3_600_000


def written_at_ms(offset):
    """In the topic of the tests' group, records are ten hours apart, and the last is that old."""
    return _NOW_MS - (END - offset) * 10 * _HOUR_MS


def written_at(offset, zone=UTC):
    """Without its zone."""
    return datetime.fromtimestamp(written_at_ms(offset) / 1000, zone).isoformat(timespec="milliseconds")[:23]


class Printed(NamedTuple):
    code: int
    stdout: str
    stderr: str

    @property
    def rows(self):
        """The words of each line that has any."""
        return [line.split() for line in self.stdout.splitlines() if line.strip()]


class Scripts:
    def __init__(self, bootstrap=None):
        self.bootstrap = bootstrap

    def __call__(self, line, code=0):
        """Takes `topics --list` for `kafka-topics.sh --bootstrap-server ... --list`. A `code` of None allows any."""
        tool, *arguments = shlex.split(line)
        connection = ["--bootstrap-server", self.bootstrap] if self.bootstrap else []
        with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
            actual = run_script(f"kafka-{tool}.sh", [*connection, *arguments])
        printed = Printed(actual, out.getvalue(), err.getvalue())
        assert code in (None, actual), f"{line} exited with {actual}:\n{printed.stdout}{printed.stderr}"
        return printed
