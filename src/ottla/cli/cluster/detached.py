"""Starts a supervisor that outlives the command, and waits for its word. Both ends of that exchange are here."""

import contextlib
import os
import subprocess
import sys
import traceback

import msgspec

from ottla.cli.cluster.folder import ClusterError, ClusterFolder
from ottla.cli.cluster.logs import Logs
from ottla.cli.cluster.plan import OTTLA, Plan
from ottla.cli.cluster.supervisor import supervise
from ottla.errors import OttlaError

_READY = "ready"


def start_detached(folder: ClusterFolder, plan: Plan) -> None:
    """The plan goes down its standard input. Its output ends with `_READY`, or else is why it failed."""
    process = subprocess.Popen(
        [*OTTLA, "cluster", "supervise", f"--data-dir={folder.path}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert process.stdin is not None
    assert process.stdout is not None
    try:
        with contextlib.suppress(BrokenPipeError), process.stdin:
            process.stdin.write(msgspec.json.encode(plan))
        with process.stdout:
            word = process.stdout.read().decode(errors="replace").strip()
    except KeyboardInterrupt:
        process.terminate()
        process.wait()
        raise
    if word.rpartition("\n")[2] != _READY:
        process.wait()
        raise ClusterError(word or f"the cluster was stopped before it was ready. Its logs are in {folder.logs}.")


def supervise_detached(folder: ClusterFolder) -> None:
    plan = msgspec.json.decode(sys.stdin.buffer.read(), type=Plan)
    try:
        supervise(folder, plan, echoes=False, on_ready=lambda: _last_word(_READY))
    except Exception as error:
        failure = str(error) if isinstance(error, OttlaError | OSError) else traceback.format_exc()
        with contextlib.suppress(OSError):
            Logs(folder, echoes=False).say("ERROR", failure)
        _last_word(failure)
        sys.exit(1)


def _last_word(word: str) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), word.encode(errors="replace") + b"\n")
    with open(os.devnull, "wb") as nowhere:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(nowhere.fileno(), stream.fileno())
