"""A companion process gets its orders, is heard, is started again, and ends with its parent."""

import os
import queue
import signal
import subprocess
import sys

import pytest

from ottla.cli.companion import Companion

CHILD = """
import logging, os
from ottla.cli.companion import run_companion
from ottla.errors import OttlaError

async def work(orders, stop):
    logging.info("%d has %s", os.getpid(), orders)
    if orders == "fail":
        raise OttlaError("no luck")
    if orders != "finish":
        held = open(orders, "w") if orders.endswith("fifo") else None
        await stop.wait()
        logging.warning("asked to stop")

run_companion(str, work)
"""


@pytest.fixture
def lines(tmp_path, monkeypatch):
    (tmp_path / "child.py").write_text(CHILD)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    # A slow machine's child is neither a steady one nor a stuck one.
    monkeypatch.setattr("ottla.cli.companion.STEADY_S", 600)
    monkeypatch.setattr("ottla.cli.companion.STOP_TIMEOUT_S", 60)
    return queue.Queue()


def companion(orders, lines):
    return Companion("child", "child", orders, lambda level, line: lines.put(f"{level} {line}"))


def test_a_killed_companion_is_started_again_and_stopped_at_the_end(lines):
    with companion("secret", lines) as child:
        assert lines.get(timeout=60) == f"INFO child: {child.pid} has secret"
        os.kill(child.pid, signal.SIGKILL)
        assert lines.get(timeout=60) == "WARNING the child ended: it was killed by signal 9. Next try in 0.5 s"
        assert lines.get(timeout=60) == f"INFO child: {child.pid} has secret"
    assert (lines.get_nowait(), child.pid) == ("WARNING child: asked to stop", None)


def test_a_failing_companion_says_why_and_waits_longer_each_time(lines):
    with companion("fail", lines):
        heard = [lines.get(timeout=60) for _ in range(6)]
    assert heard[1] == "ERROR child: no luck"
    assert [line.rpartition(". ")[2] for line in heard[2::3]] == ["Next try in 0.5 s", "Next try in 1 s"]


def test_a_companion_that_has_finished_is_left_alone(lines):
    with companion("finish", lines) as child:
        child._thread.join(60)
        assert not child._thread.is_alive()
    assert lines.qsize() == 1


def test_a_companion_ends_when_its_parent_is_killed(lines, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    code = f"from ottla.cli.companion import *\nwith Companion('child', 'child', {str(fifo)!r}): input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as parent, fifo.open() as held:
        parent.kill()
        assert held.read() == ""  # It returns only once the child has closed the other end.
