"""What annotations mean, and that a mistake in a listener shows on the line where it is made."""

import dataclasses
import functools
import socket
from typing import Annotated, Any, NewType

import msgspec
import pytest

import ottla
from ottla.apps.listeners.clients import client_keywords
from ottla.apps.listeners.signature import Undecodable, read_signature


@dataclasses.dataclass
class Order:
    id: int


class Model:
    """As pydantic's have it."""

    model_validate_json = staticmethod(lambda data: ("model", data))


def taking(annotation):
    def handler(value): ...

    handler.__annotations__ = {"value": annotation}
    return handler


def decoded(handler, value, deserializer=None):
    return read_signature(handler, None, None, deserializer).decode(
        ottla.ConsumerRecord("t", 0, 0, 0, 0, b"k", value, [])
    )


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (bytes, b"\xff", b"\xff"),
        (str, "é".encode(), "é"),
        (str | None, b"text", "text"),
        (NewType("Name", str), b"text", "text"),
        (Order | None, None, None),
        ("Order", b'{"id": 1, "added_later": 2}', Order(1)),
        (dict, b'{"a": 1}', {"a": 1}),
        (Any, b"[1]", [1]),
        (list[Order | None], None, None),
        (Model, b"{}", ("model", b"{}")),
    ],
)
def test_annotation_chooses_the_decoding(annotation, value, expected):
    assert decoded(taking(annotation), value) == expected


@pytest.mark.parametrize(
    ("annotation", "value"),
    [(str, b"\xff"), (Order, None), (Order, b""), (Annotated[int, msgspec.Meta(gt=0)], b"0"), (Any, b"[" * 100_000)],
    ids=range(5),
)
def test_value_that_does_not_fit_is_undecodable(annotation, value):
    with pytest.raises(Undecodable):
        decoded(taking(annotation), value)


def test_any_callable_can_be_a_handler():
    class Billing:
        async def __call__(self, order: "Order", out: "ottla.Outbox", log: "Unknown" = None): ...  # noqa: F821

        def charge(self, rate, order: "Order"): ...

    assert read_signature(Billing(), None, None, None).is_async
    for handler in (Billing(), functools.partial(Billing().charge, 3), functools.lru_cache(taking("Order"))):
        assert decoded(handler, b'{"id": 1}') == Order(1)
    assert decoded(taking(socket.socket), b"7", deserializer=bytes.hex) == "37"


def manual(value, ack: ottla.Acknowledgement): ...
def needs_more(value, database): ...
def generator(value):
    yield value


@pytest.mark.parametrize(
    ("handler", "options", "message"),
    [
        (lambda: None, {}, "first parameter"),
        (needs_more, {}, "nothing to pass as `database`"),
        (generator, {}, "generator"),
        (taking("Missing"), {}, "Define or import"),
        (taking(socket.socket), {}, "value_deserializer"),
        (taking(int), {"batch": 5}, "is given a list"),
        (taking(list), {"batch": 0}, "no size"),
        (taking(int), {"key_deserializer": str}, "ConsumerRecord"),
        (manual, {"exactly_once": True}, "Leave out its Acknowledgement"),
        *(
            (taking(int), options, message)
            for options, message in [
                ({"retry_topics": [1]}, "order=None"),
                ({"exactly_once": True, "order": "key"}, "one handler at a time"),
                ({"exactly_once": True, "group_id": None}, "Set group_id"),
                ({"order": "keys"}, "not known"),
                ({"retries": 3}, r"like \[1, 10, 60\]"),
                ({"retries": [float("nan")]}, "no duration"),
                ({"concurrency": 0}, "from 1"),
                ({"never_retry": "ValueError"}, "classes of exceptions"),
                ({"dead_letter": "orders"}, "its own dead letters"),
                ({"dead_letter": "a b"}, "cannot name a topic"),
                ({"dedupe_by": str}, "pass both"),
                ({"partitions": "0"}, "List their numbers"),
                ({"partitions": {0: -1}}, "where each starts"),
                ({"enable_auto_commit": True}, "keep its promises"),
                ({"sesion_timeout_ms": 1}, "Did you mean session_timeout_ms"),
                ({"linger_ms": "soon"}, "linger_ms"),
                ({"group_id": ""}, "group_id"),
            ]
        ),
    ],
)
def test_mistake_is_named_with_its_listener(handler, options, message):
    with pytest.raises(ottla.InvalidUse, match=f"^listener {handler.__name__}: .*{message}"):
        ottla.App().listener("orders", **{"group_id": "billing"} | options)(handler)


def test_two_listeners_cannot_split_a_topic_by_accident():
    app = ottla.App()
    assert app.listener("orders", group_id="billing")(manual) is manual
    with pytest.raises(ottla.InvalidUse, match="share its records with manual"):
        app.listener("refunds", "orders", group_id="billing")(taking(int))


def test_keywords_win_over_the_file_and_that_over_the_defaults_but_not_over_the_promises(tmp_path):
    lines = ["bootstrap.servers=a:1", "auto.offset.reset=latest", "acks=0", "enable.auto.commit=true", "client.id=file"]
    (file := tmp_path / "client.properties").write_text("\r\n".join(lines), "utf-8-sig")
    app = ottla.App(config_file=file, client_id="app", session_timeout_ms=7000)
    app.listener("orders", group_id="billing", session_timeout_ms=8000)(manual)
    keywords = client_keywords(app._plans[0], {})
    config = keywords.consumer_config
    assert (config.bootstrap_servers, config.auto_offset_reset, config.client_id) == ("a:1", "latest", "app")
    assert (config.session_timeout_ms, config.enable_auto_commit, keywords.producer["acks"]) == (8000, False, "all")


def test_app_that_cannot_start_says_why(monkeypatch):
    monkeypatch.delenv("OTTLA_BOOTSTRAP_SERVERS", raising=False)
    app = ottla.App(default_api_timeout_ms=50)
    with pytest.raises(ottla.InvalidUse, match="no listener"), app:
        pass
    app.listener("orders", group_id="billing")(manual)
    with pytest.raises(ottla.InvalidUse, match="no broker was named"), app:
        pass
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        app.bootstrap_servers = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(ottla.TimedOut), app:
            pass


@pytest.mark.parametrize(
    "keywords", [{"topic": "a b"}, {"partition": -1}, {"headers": {"a": 1}}, {"value": bytes(65 << 20)}]
)
def test_mistake_in_a_send_is_raised_in_the_handler(keywords):
    with pytest.raises(ottla.InvalidUse):
        ottla.Outbox().send(**{"topic": "t", "value": None} | keywords)
