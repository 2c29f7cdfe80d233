import os

import pytest

from ottla.testing import Cluster


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def topic():
    return f"lines-{os.urandom(4).hex()}"
