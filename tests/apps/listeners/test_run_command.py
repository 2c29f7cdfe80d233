"""`ottla run`: finding the app, signals, and several processes."""

import os
import signal
import sys

import pytest

from ottla.cli.exits import Exit
from tests.apps.listeners.workers import Worker, calls
from tests.support.operating import Operator
from tests.support.waiting import wait_until

APP = "import ottla\napp = ottla.App('unused:1')\n"


@pytest.mark.parametrize(
    ("source", "line", "code", "message"),
    [
        (APP, "run nowhere.billing:app", Exit.USAGE, "there is no module nowhere.billing"),
        (APP, "run nowhere/billing.py", Exit.USAGE, "there is no file"),
        (APP, "run other.PY", Exit.USAGE, "Rename it to other.py"),
        (APP, "run :app", Exit.USAGE, "cannot name a module"),
        (APP, "run mistaken:ap", Exit.USAGE, "Did you mean mistaken:app?"),
        (APP, "run ./mistaken.py", 1, "has no listener"),
        ("\nimport nowhere", "run mistaken", 1, "mistaken.py, line 2: ModuleNotFoundError"),
        ("def", "run mistaken", 1, "SyntaxError: invalid syntax (mistaken.py, line 1)"),
        (APP + "app.listener('t', group_id='g', order=1)(repr)", "run mistaken", 1, "line 3: listener repr: order=1"),
        (APP + "app.listener('t', group_id='g', partitions=[0])(repr)", "run mistaken -p 2", 1, "cannot be shared"),
    ],
)
def test_mistake_is_one_line(tmp_path, monkeypatch, source, line, code, message):
    (tmp_path / "mistaken.py").write_text(source)
    (tmp_path / "other.PY").write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    try:
        assert message in Operator("unused:1")(line, code).stderr
    finally:
        sys.modules.pop("mistaken", None)


@pytest.mark.parametrize("is_impatient", [False, True])
def test_sigterm_drains_and_a_second_signal_does_not_wait(site, tmp_path, is_impatient):
    site.create()
    site.create(topic=site.out)
    site.fill(range(10))
    (tmp_path / "gate").write_text("4")
    with Worker.recording(tmp_path / "worker", site, commit_interval=3600, session_timeout_ms=60_000) as worker:
        wait_until((tmp_path / "waiting").exists, "the handler to be busy")
        worker.process.terminate()
        wait_until(lambda: "draining" in worker.log, "the drain")
        worker.process.send_signal(signal.SIGINT) if is_impatient else (tmp_path / "gate").unlink()
        assert worker.process.wait(60) == (Exit.INTERRUPTED if is_impatient else 0), worker.log
    assert "Traceback" not in worker.log
    assert (len(calls(tmp_path)), site.committed()) == ((4, 0) if is_impatient else (5, 5))


def members(site):
    found = site.admin.describe_groups([site.group], partial=True).get(site.group)
    return len(found.members) if found and found.state == "Stable" else 0


@pytest.mark.slow
def test_killed_process_is_replaced_and_none_outlives_its_parent(site, tmp_path):
    site.create(4)
    site.create(topic=site.out)
    with Worker.recording(tmp_path / "worker", site, "--processes", 2) as parent:
        wait_until(lambda: members(site) == 2, "two members")
        os.kill(parent.children[0], signal.SIGKILL)
        wait_until(lambda: len(parent.children) == 3 and f"[{parent.children[2]}] listener" in parent.log, "a third")
        site.fill(range(100), key=str)
        site.wait_for_commit(100)
        assert {process for process, _ in calls(tmp_path)} == set(parent.children[1:])
        parent.kill()
        wait_until(lambda: parent.log.count("stopped cleanly") == 2, "the workers to drain by themselves")


@pytest.mark.slow
def test_failure_of_one_process_stops_them_all(site, tmp_path):
    site.create(2)
    with Worker.recording(tmp_path / "worker", site, "-p", 2, dead_letter=False) as parent:
        site.fill([-1])
        assert parent.process.wait(60) == 1
    assert "has no dead-letter topic" in parent.log
    assert "Traceback" not in parent.log
