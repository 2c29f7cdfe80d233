"""Keeps one teller at work in a process of its own, and enters what it reports in the books."""

import json
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from tests.support.bank_audit import Books
from tests.support.bank_teller import STUCK

_ATTEMPTS_PER_SHIFT = 1_000_000


class Shifts:
    """A producer that is stuck in librdkafka cannot be got rid of, so its process ends and a new one takes over."""

    def __init__(self, name: str, settings: Mapping[str, object], books: Books, numbers: Iterator[int]) -> None:
        self.counts: Counter[str] = Counter()
        self.done_to: dict[int, int] = {}  # The offsets that it has committed, by partition.
        self._name, self._settings, self._books, self._numbers = name, settings, books, numbers
        self._process: subprocess.Popen[str] | None = None
        self._is_over = False
        self._changing = threading.Lock()

    def work(self) -> None:
        while process := self._begin_shift():
            with process:
                for line in process.stdout:
                    self._enter(**json.loads(line))
            if process.returncode == STUCK:
                self.counts["tellers replaced as librdkafka hung"] += 1
            else:
                assert process.returncode == 0, f"{self._name} failed, and has said why on standard error"

    def finish(self) -> None:
        """After the transaction that is under way."""
        with self._changing:
            self._is_over = True
            if self._process:
                self._process.stdin.close()

    def kill(self) -> None:
        self.finish()
        if self._process:
            self._process.kill()

    def _begin_shift(self) -> subprocess.Popen[str] | None:
        arguments = json.dumps([self._name, self._settings, next(self._numbers) * _ATTEMPTS_PER_SHIFT])
        with self._changing:
            if self._is_over:
                return None
            self._process = subprocess.Popen(
                [sys.executable, "-m", "tests.support.bank_teller", arguments],
                cwd=Path(__file__).parents[2],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            return self._process

    def _enter(self, count=None, failed=None, committed=None, orders=(), offsets=()) -> None:
        if count is not None:
            self.counts[count] += 1
        if failed is not None:
            self._books.failed.add(failed)
        if committed is not None:
            self._books.committed[committed] = orders
            self.done_to = self.done_to | dict(offsets)
