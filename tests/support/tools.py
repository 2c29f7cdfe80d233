"""Finds and runs the programs that some tests need. A test whose program is missing is skipped."""

import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

import pytest


def require(program: str) -> str:
    path = shutil.which(program)
    if path is None:
        pytest.skip(f"{program} is not installed")
    return path


def run(
    *command: str | Path,
    stdin: str = "",
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout_s: float = 100,
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end, and fails with its output unless it exits with 0."""
    result = subprocess.run(
        command,
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        cwd=cwd,
        env=env,
        timeout=timeout_s,
    )
    output = result.stdout[-4000:] + result.stderr[-4000:]
    assert result.returncode == 0, f"{shlex.join(map(str, command))} exited with {result.returncode}:\n{output}"
    return result
