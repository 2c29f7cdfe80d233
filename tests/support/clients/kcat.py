"""Drives the kcat command, which Linux distributions build on an older librdkafka."""

import itertools
import json
import os
import re
import select
import subprocess

from tests.support.clients.interface import Record
from tests.support.tools import require, run


def _options(settings):
    pairs = ((name, json.dumps(value) if isinstance(value, bool) else value) for name, value in settings.items())
    return [f"-X{name}={value}" for name, value in pairs]


class KcatClient:
    """It cannot set a record's time, and sends an empty key or value as null."""

    def __init__(self):
        self._program = require("kcat")

    def produce(self, address, topic, records, settings):
        # One run has one partition and one set of headers.
        for (partition, headers), alike in itertools.groupby(records, lambda each: (each.partition, each.headers)):
            options = [f"-p{partition}", *(f"-H{name}={value}" for name, value in headers), *_options(settings)]
            lines = "".join(f"{record.key or ''}\t{record.value or ''}\n" for record in alike)
            run(self._program, "-P", "-b", address, "-t", topic, "-Z", "-K\t", *options, stdin=lines)

    def subscribe(self, address, topic, settings, cooperative, listener):
        settings = {
            "auto.offset.reset": "earliest",
            "check.crcs": True,
            "fetch.wait.max.ms": 100,
            "partition.assignment.strategy": "cooperative-sticky" if cooperative else "range",
            **settings,
        }
        group = settings.pop("group.id")
        return KcatConsumer(
            [self._program, "-b", address, "-J", "-u", *_options(settings), "-G", group, topic], listener
        )

    def offset_for_time(self, address, topic, timestamp_ms):
        offset = int(run(self._program, "-Q", "-b", address, "-t", f"{topic}:0:{timestamp_ms}").stdout.split()[-1])
        return None if offset == -1 else offset


class KcatConsumer:
    def __init__(self, command, listener):
        self._listener = listener
        self._process = subprocess.Popen(
            [command[0], "-E", *command[1:]], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        self._unfinished = {self._process.stderr: b"", self._process.stdout: b""}

    def poll(self):
        assert self._process.poll() is None, f"kcat exited: {self._process.stderr.read().decode()}"
        ready, _, _ = select.select(self._unfinished, [], [], 0.05)
        if self._process.stderr in ready:
            for line in self._read_lines(self._process.stderr):
                self._note_rebalance(line.decode())
        lines = self._read_lines(self._process.stdout) if self._process.stdout in ready else []
        return [_parse_record(json.loads(line)) for line in lines]

    def commit(self):
        """kcat commits by itself, at the latest when it closes."""

    def close(self):
        self._process.terminate()
        try:
            self._process.communicate(timeout=60)
        finally:
            self._process.kill()

    def _read_lines(self, pipe):
        *lines, self._unfinished[pipe] = (self._unfinished[pipe] + os.read(pipe.fileno(), 1 << 20)).split(b"\n")
        return lines

    def _note_rebalance(self, line):
        if event := re.search(r"^% Group \S+ rebalanced.*(assign|revoke)", line):
            partitions = {int(number) for number in re.findall(r"\[(\d+)\]", line)}
            self._listener("assigned" if event[1] == "assign" else "revoked", partitions)


def _parse_record(message):
    flat = message.get("headers", [])
    headers = tuple(zip(flat[::2], flat[1::2], strict=True))
    return Record(message["partition"], message["key"], message["payload"], headers, message["ts"], message["offset"])
