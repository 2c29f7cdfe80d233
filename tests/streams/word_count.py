"""Runs WordCount.java, feeds it text, and reads what it commits."""

import re
import shutil
import subprocess
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from random import Random

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition

from tests.support import kafka
from tests.support.java import java_program
from tests.support.workload import EAGER_CLIENT

PARTITIONS = 3
WORDS = [f"word{number}" for number in range(60)]
CHANGELOG, REPARTITION = "word-count-totals-changelog", "word-count-words-repartition"

SETTINGS = {
    "application.id": "word-count",
    "processing.guarantee": "exactly_once_v2",
    # Records reach the brokers well before their commit, so that a kill leaves some to abort.
    "commit.interval.ms": 300,
    "producer.linger.ms": 5,
    "repartition.purge.interval.ms": 500,
    "heartbeat.interval.ms": 500,
    "reconnect.backoff.max.ms": 200,
    "retry.backoff.max.ms": 200,
}


class Instance:
    """One JVM. It is a static member, so the group does not wait for its session to end when it comes back."""

    def __init__(self, folder: Path, address: str) -> None:
        folder.mkdir()
        self._state_dir, self._log_path = folder / "state", folder / "application.log"
        settings = {"bootstrap.servers": address, "state.dir": self._state_dir, "group.instance.id": folder.name}
        java, *program = java_program(Path(__file__).with_name("WordCount.java"), kafka.streams_classpath)
        # RocksDB unpacks its library at each start, and a killed JVM leaves it behind.
        self._command = [java, f"-Djava.io.tmpdir={folder}", *program]
        self._command += [f"{key}={value}" for key, value in (SETTINGS | settings).items()]
        self._folder = folder

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self._log_path.open("ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=log, stderr=log)

    def kill(self):
        self.process.kill()
        self.process.communicate()
        for library in self._folder.glob("librocksdbjni*"):
            library.unlink()

    def wipe_state(self):
        shutil.rmtree(self._state_dir)

    @property
    def latest_log(self):
        return self._log_path.read_bytes()[self._log_start :].decode(errors="replace")

    def check_running(self):
        assert self.process.poll() is None, f"the application gave up:\n{self.latest_log[-8000:]}"

    def restored_records(self):
        """Since its last start."""
        return sum(map(int, re.findall(r"restored (\d+) records", self.latest_log)))


class Text:
    """While it is open, it writes lines until told to stop, and reads the counts with read_committed."""

    def __init__(self, address: str) -> None:
        self.written: Counter[str] = Counter()
        self.counts: dict[str, list[int]] = defaultdict(list)
        self._settings = {"bootstrap.servers": address, **EAGER_CLIENT}
        self._is_written, self._is_closed = threading.Event(), threading.Event()
        self._threads = ThreadPoolExecutor(2)

    def __enter__(self):
        self._tasks = [self._threads.submit(task) for task in (self._write, self._read)]
        return self

    def __exit__(self, *_):
        self._is_written.set()
        self._is_closed.set()
        self._threads.shutdown()

    def check_running(self):
        for task in self._tasks:
            if task.done():
                task.result()

    def stop_writing(self):
        self._is_written.set()
        self._tasks[0].result()

    def has_reached(self, totals: Counter[str]) -> bool:
        return all(self.counts[word][-1:] >= [total] for word, total in totals.items())

    def miscounted(self) -> dict[str, tuple[int, int]]:
        """Each word whose counts do not rise by one from 1, with the first count that is wrong and the one due."""
        return {
            word: wrong[0]
            for word, counts in list(self.counts.items())
            if (wrong := [(count, due) for due, count in enumerate(counts, 1) if count != due])
        }

    def _write(self):
        chance, errors = Random(1), []
        settings = {"enable.idempotence": True, "on_delivery": lambda error, _: error and errors.append(error)}
        producer = Producer(self._settings | settings)
        while not self._is_written.wait(0.05):
            for partition in range(PARTITIONS):
                words = chance.choices(WORDS, k=5)
                producer.produce("lines", " ".join(words), partition=partition)
                self.written = self.written + Counter(words)  # A new one, as the test may be reading the old.
            producer.poll(0)
        assert (producer.flush(60), errors) == (0, [])

    def _read(self):
        settings = {"group.id": "reader", "enable.auto.commit": False, "isolation.level": "read_committed"}
        settings |= {"auto.offset.reset": "error", "fetch.wait.max.ms": 100, "fetch.error.backoff.ms": 50}
        with closing(Consumer(self._settings | settings)) as consumer:
            consumer.assign([TopicPartition("counts", index, OFFSET_BEGINNING) for index in range(PARTITIONS)])
            while not self._is_closed.is_set():
                for message in consumer.consume(1000, 0.1):
                    if message.error():
                        raise KafkaException(message.error())
                    self.counts[message.key().decode()].append(int(message.value()))
