"""The id of a broker that was given none."""

import asyncio
import contextlib

import pytest

from ottla.broker.generated_id import with_broker_id
from ottla.broker.settings import parse_settings
from ottla.host import system_host


async def id_of(folder, settings):
    host = system_host()
    with contextlib.closing(host.workers):
        return (await with_broker_id(parse_settings({"log.dirs": str(folder), **settings})[0], host)).broker_id


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("zookeeper", marks=pytest.mark.slow)])
def test_brokers_that_start_at_once_get_different_ids_and_keep_them(tmp_path, request, kind):
    if kind == "sqlite":
        store = {"metadata.store.path": str(tmp_path / "metadata.db")}
    else:
        store = {"zookeeper.connect": request.getfixturevalue("zookeeper_connect")}

    async def ids(numbers, **settings):
        return await asyncio.gather(*(id_of(tmp_path / str(number), store | settings) for number in numbers))

    first = asyncio.run(ids(range(5)))
    assert sorted(first) == [1001, 1002, 1003, 1004, 1005]
    assert asyncio.run(ids(range(6), **{"broker.id": "-1"})) == [*first, 1006]


def test_a_given_id_and_a_lone_brokers_default_touch_nothing(tmp_path):
    assert asyncio.run(id_of(tmp_path / "a", {})) == 1
    assert asyncio.run(id_of(tmp_path / "b", {"node.id": "1", "metadata.store.path": str(tmp_path / "m.db")})) == 1
    assert not list(tmp_path.iterdir())
