"""Fixtures for tests that talk to a real broker in this process."""

import pytest

from tests.support.brokers import ThreadBroker


@pytest.fixture
def start_broker(tmp_path):
    """Starts a broker with the given settings, and stops it after the test."""
    started = []

    def start(settings=None, **options):
        started.append(ThreadBroker(tmp_path / "data", settings, **options))
        return started[-1].start()

    yield start
    for broker in started:
        broker.stop()


@pytest.fixture
def broker(start_broker):
    return start_broker()


@pytest.fixture
def wire(broker):
    return broker.connect()
