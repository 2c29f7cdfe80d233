"""A broker with a listener of each protocol and ACLs on, which a module's tests share."""

import pytest

from tests.support.brokers import ThreadBroker
from tests.support.security import Keys, log_in, port_of, secured
from tests.support.wire import Wire


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    return Keys(tmp_path_factory.mktemp("keys"))


@pytest.fixture(scope="module")
def broker(keys, tmp_path_factory):
    with ThreadBroker(tmp_path_factory.mktemp("secured"), secured(keys)) as broker:
        yield broker


@pytest.fixture
def start_broker(keys, tmp_path):
    """One of the test's own, with other settings."""
    started = []

    def start(settings=None):
        started.append(ThreadBroker(tmp_path / f"data{len(started)}", secured(keys) | (settings or {})))
        return started[-1].start()

    yield start
    for one in started:
        one.stop()


@pytest.fixture
def admin(broker):
    with Wire(broker.port) as wire:
        yield wire


@pytest.fixture
def dial():
    """Connects to a broker's SASL_PLAINTEXT listener, and logs in if it is given a user."""
    wires = []

    def dial(broker, user=None):
        wires.append(wire := Wire(port_of(broker, "SASL_PLAINTEXT")))
        assert user is None or not log_in(wire, user).error_code
        return wire

    yield dial
    for wire in wires:
        wire.close()
