"""Fixtures for tests of a log."""

import asyncio
import functools

import pytest

from ottla.host.disk import SystemDisk
from tests.storage.rig import Rig


@pytest.fixture(scope="module")
def run():
    """Runs a coroutine to its end."""
    with asyncio.Runner() as runner:
        yield runner.get_loop().run_until_complete


@pytest.fixture
def on_disk(run, tmp_path):
    """Makes a Rig on the real disk."""
    return functools.partial(Rig, run, SystemDisk(), f"{tmp_path}/t-0")
