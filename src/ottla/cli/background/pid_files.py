"""A folder of pid files, one for each broker that was started from it. A broker keeps its own locked while it runs."""

import contextlib
import os
import re
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ottla.cli.background.holders import STOP_TIMEOUT_S, hold, holder_of, signal_holder, wait_for
from ottla.errors import OttlaError


class KnownBroker(NamedTuple):
    broker_id: int
    pid: int
    pid_file: Path


@contextlib.contextmanager
def pid_file(folder: Path, broker_id: int) -> Iterator[None]:
    """It is removed only after a clean stop, so one that is left tells of a failure."""
    path = folder / f"broker-{broker_id}.{os.getpid()}.pid"
    unfinished = path.with_suffix(".new")  # Under its real name and not yet locked, it would be cleared away.
    if (lock := hold(unfinished)) is None:
        raise OttlaError(f"{unfinished} is in use by a broker in another container. Give each a folder of its own.")
    with lock:
        lock.truncate(0)
        lock.write(b"%d\n" % os.getpid())
        unfinished.replace(path)
        yield
        path.unlink(missing_ok=True)


def running_brokers(folder: Path) -> list[KnownBroker]:
    """Clears away the files of those that have died. The number in a file is for people, and is never trusted."""
    running = []
    for path in sorted(folder.glob("broker-*.pid")):
        if not (name := re.fullmatch(r"broker-([0-9]+)\.[0-9]+\.pid", path.name)):
            continue
        if (pid := holder_of(path)) is not None:
            running.append(KnownBroker(int(name[1]), pid, path))
        else:
            with contextlib.suppress(OSError):
                path.unlink()
    return running


def stop_brokers(brokers: Sequence[KnownBroker]) -> None:
    """Returns once they have stopped."""
    for broker in brokers:
        signal_holder(broker.pid_file, broker.pid, signal.SIGTERM)
    wait_for(lambda: not any(holder_of(broker.pid_file) for broker in brokers), STOP_TIMEOUT_S)
    for broker in brokers:
        name = f"broker {broker.broker_id} (pid {broker.pid})"
        if holder_of(broker.pid_file):
            raise OttlaError(f"{name} has not stopped in {STOP_TIMEOUT_S} s. See its server.log.")
        if broker.pid_file.exists():
            raise OttlaError(f"{name} did not stop cleanly, so its next start recovers its logs. See its server.log.")
