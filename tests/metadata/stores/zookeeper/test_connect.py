"""How `zookeeper.connect` is read."""

import pytest

from ottla.metadata.stores.zookeeper.connect import BadConnect, parse_connect


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("zk", "zk:2181"),
        ("zk/", "zk:2181"),
        ("zk1,zk2,zk3:2181/kafka", "zk1:2181,zk2:2181,zk3:2181/kafka"),
        ("zk1,zk2:2182", "zk1:2181,zk2:2182"),
        (" zk1.example.com:1 , zk1.example.com:1/a/b/ ", "zk1.example.com:1/a/b"),
        ("[::1],[::1]:2182,127.0.0.1/a", "[::1]:2181,[::1]:2182,127.0.0.1:2181/a"),
    ],
)
def test_each_host_has_its_own_port_or_2181_and_all_share_the_path(text, meaning):
    assert str(parse_connect(text)) == meaning


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((text, "not a host") for text in ("", "/kafka", "zk1,,zk2", "zk:port", "::1", "zk1 zk2", "tcp://zk")),
        *((text, "not a port") for text in ("zk:0", "zk:65536")),
        ("zk1/kafka,zk2/kafka", "the path comes once"),
        *((text, "does not allow") for text in ("zk/a//b", "zk/../a", "zk/zookeeper", "zk/a\0")),
    ],
)
def test_a_mistake_is_named_with_an_example(text, cause):
    with pytest.raises(BadConnect, match=f"{cause}.*Write it like"):
        parse_connect(text)
