"""Runs the programs in examples/ as a user would. Those about testing or applications have suites of their own."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.brokers import ThreadBroker

EXAMPLES = Path(__file__).parent.parent / "examples"
PROGRAMS = [file for folder in ("producer", "consumer", "admin") for file in sorted((EXAMPLES / folder).glob("*.py"))]


@pytest.mark.slow
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_example_runs_on_a_new_broker(program, tmp_path):
    with ThreadBroker(tmp_path / "data") as broker:
        command = [sys.executable, program, f"127.0.0.1:{broker.port}"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert result.returncode == 0, result.stderr
    assert result.stdout
    assert "Traceback" not in result.stderr
