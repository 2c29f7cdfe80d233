"""Starts a process that outlives the command, and waits for its word. Both ends of that exchange are here."""

import contextlib
import os
import subprocess
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec

from ottla.errors import OttlaError

T = TypeVar("T")

PYTHON_MODULE = (sys.executable, "-P", "-m")  # -P: modules in the working folder must not shadow ours.
OTTLA = (*PYTHON_MODULE, "ottla")

_READY = "ready"


def detach(command: Sequence[str], orders: object) -> str | None:
    """Returns None once the process is ready, or else why it ended, which is empty if it did not say.

    The orders go down its standard input, since any user can read a command line and they may hold a password.
    """
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    )
    assert process.stdin is not None
    assert process.stdout is not None
    try:
        with contextlib.suppress(BrokenPipeError), process.stdin:
            process.stdin.write(msgspec.json.encode(orders))
        with process.stdout:
            word = process.stdout.read().decode(errors="replace").strip()
    except KeyboardInterrupt:
        process.terminate()
        process.wait()
        raise
    if word.rpartition("\n")[2] == _READY:
        return None
    process.wait()
    return word


def run_detached(kind: type[T], work: Callable[[T, Callable[[], None]], None], log: Callable[[str], None]) -> None:
    """The detached end. `work` gets the orders, and a function to call once it is ready. `log` gets any failure."""
    orders = msgspec.json.decode(sys.stdin.buffer.read(), type=kind)
    try:
        work(orders, lambda: _last_word(_READY))
    except Exception as error:
        failure = str(error) if isinstance(error, OttlaError | OSError) else traceback.format_exc()
        with contextlib.suppress(OSError):
            log(failure)
        _last_word(failure)
        sys.exit(1)


def _last_word(word: str) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), word.encode(errors="replace") + b"\n")
    with open(os.devnull, "wb") as nowhere:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(nowhere.fileno(), stream.fileno())
