"""Talks to a driver: a small program in drivers/ that puts one client at a test's command.

A driver takes a broker's address as its last argument. It reads one request a line, in words separated by spaces, and
answers each with `ok WORD...` or `error TEXT`. It exits when its input closes.

    produce TOPIC PARTITION,KEY,VALUE,NOTE...   the note goes in a header of that name
    join MEMBER GROUP TOPIC                     starts a consumer, whose client id starts with MEMBER
    leave MEMBER
    create_topic TOPIC PARTITIONS RETENTION_MS
    describe_topic TOPIC                        -> PARTITIONS RETENTION_MS
    add_partitions TOPIC TOTAL
    set_retention TOPIC RETENTION_MS
    end_offset TOPIC PARTITION                  -> OFFSET
    delete_topic TOPIC
    list_groups                                 -> GROUP...
    describe_group GROUP                        -> STATE CLIENT_ID...
    committed GROUP TOPIC PARTITION             -> OFFSET
    delete_group GROUP

For each record that a member reads, the driver prints `record MEMBER PARTITION OFFSET KEY VALUE NOTE`, then commits.
"""

import os
import queue
import signal
import subprocess
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Self

from tests.support.clients.interface import Record


class DriverError(Exception):
    pass


class Driver:
    def __init__(self, command: list[str], folder: Path) -> None:
        self.records: dict[str, list[Record]] = defaultdict(list)  # By member, in the order of arrival.
        self._replies: queue.Queue[list[str]] = queue.Queue()
        self._unanswered = 0
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=folder, process_group=0
        )
        threading.Thread(target=self._listen, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)  # Some members are processes of their own.
        self._process.wait()

    def call(self, *request: object) -> list[str]:
        print(*request, file=self._process.stdin, flush=True)
        self._unanswered += 1
        while self._unanswered:  # More than one if an earlier test gave up waiting.
            verdict, *words = self._replies.get(timeout=90)
            self._unanswered -= 1
        if verdict != "ok":
            raise DriverError(f"{request[0]}: {' '.join(words)}")
        return words

    def produce(self, topic: str, records: list[Record]) -> None:
        words = [f"{each.partition},{each.key},{each.value},{dict(each.headers)['note']}" for each in records]
        self.call("produce", topic, *words)

    def _listen(self) -> None:
        for line in self._process.stdout:
            match line.split():
                case ["record", member, partition, offset, key, value, note]:
                    record = Record(int(partition), key, value, (("note", note),), offset=int(offset))
                    self.records[member].append(record)
                case ["ok" | "error", *_] as reply:
                    self._replies.put(reply)
                case _:
                    print(line, end="")
        self._replies.put(["error", "the driver exited"])
