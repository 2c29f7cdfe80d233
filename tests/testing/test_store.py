"""The store in memory keeps the contract of every store."""

import pytest

from ottla.testing.store import Memory, MemoryStore
from tests.metadata.stores.contract import StoreContract


@pytest.mark.slow  # It waits out sessions in real time.
class TestMemoryStore(StoreContract):
    @pytest.fixture
    def new_store(self):
        memory = Memory()
        return lambda session_timeout_ms: MemoryStore(memory, session_timeout_ms)
