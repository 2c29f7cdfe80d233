"""What `--formatter` and its properties mean to the scripts that print records."""

import os

from ottla.cli.output import note
from ottla.cli.records.layouts import Layout, joined
from ottla.cli.records.outlet import Outlet
from ottla.cli.scripts.client_properties import is_true, plugin_properties
from ottla.cli.scripts.deserializers import Deserializer, find_deserializer
from ottla.cli.scripts.flags import BadFlags, Flag, Given
from ottla.cli.scripts.internal_formatters import CLASS_NAMES, internal_formatter
from ottla.errors import OttlaError
from ottla.operations.reading import Record

FORMATTER_FLAGS = (
    Flag("formatter", "The class name of one of Kafka's formatters, such as OffsetsMessageFormatter.", "CLASS"),
    Flag(
        "formatter-property",
        "One of print.timestamp, print.partition, print.offset, print.epoch, print.headers, print.key, print.value, "
        "key.separator, line.separator, headers.separator, null.literal, key.deserializer, value.deserializer and "
        "headers.deserializer. Repeat it for more.",
        "KEY=VALUE",
    ),
    Flag("property", "An older name of --formatter-property.", "KEY=VALUE"),
    Flag("formatter-config", "A file of such properties.", "FILE"),
    Flag("key-deserializer", "The class name of one of Kafka's deserializers, for keys.", "CLASS"),
    Flag("value-deserializer", "The same for values.", "CLASS"),
    Flag("skip-message-on-error", "Pass over a record that cannot be deserialized, instead of stopping."),
)

_PACKAGES = ("org.apache.kafka.tools.consumer", "kafka.tools", "kafka.consumer")


def formatter_of(given: Given, outlet: Outlet) -> Layout:
    name = (given.value("formatter") or f"{_PACKAGES[0]}.DefaultMessageFormatter").replace("\\$", "$")
    if name in CLASS_NAMES:
        return internal_formatter(name, outlet)
    package, _, simple_name = name.rpartition(".")
    if package in _PACKAGES and simple_name == "NoOpMessageFormatter":
        return lambda record: b""
    if package in _PACKAGES and simple_name in ("DefaultMessageFormatter", "LoggingMessageFormatter"):
        properties = plugin_properties(given, "formatter")
        properties |= {
            f"{part}.deserializer": one for part in ("key", "value") if (one := given.value(f"{part}-deserializer"))
        }
        return _guarded(_default_formatter(properties, outlet), skips=given.has("skip-message-on-error"))
    if whole := next((known for known in CLASS_NAMES if known.startswith(f"{name}$")), None):
        raise BadFlags(f"The shell has cut --formatter short at a $. Put it in single quotes: '{whole}'")
    raise BadFlags(f"{name} is a Java class that Ottla cannot run. It has these formatters: {', '.join(CLASS_NAMES)}")


def _default_formatter(properties: dict[str, str], outlet: Outlet) -> Layout:
    def text(key: str, default: str) -> bytes:
        return os.fsencode(properties.get(key, default))

    null, between_headers = text("null.literal", "null"), text("headers.separator", ",")
    of_key, of_value, of_header = (
        find_deserializer(properties.get(f"{part}.deserializer")) for part in ("key", "value", "headers")
    )

    def shown(data: bytes | None, deserialize: Deserializer) -> bytes:
        return null if data is None else outlet.text(deserialize(data))

    def headers(record: Record) -> bytes:
        pairs = [outlet.text(name) + b":" + shown(value, of_header) for name, value in record.headers]
        return between_headers.join(pairs) or b"NO_HEADERS"

    columns: dict[str, Layout] = {
        "timestamp": lambda record: f"{record.timestamp_type}:{record.timestamp}".encode(),
        "partition": lambda record: b"Partition:%d" % record.partition,
        "offset": lambda record: b"Offset:%d" % record.offset,
        "delivery": lambda record: b"Delivery:NOT_PRESENT",
        "epoch": lambda record: b"Epoch:%d" % record.leader_epoch if record.leader_epoch >= 0 else b"Epoch:NOT_PRESENT",
        "headers": headers,
        "key": lambda record: shown(record.key, of_key),
        "value": lambda record: shown(record.value, of_value),
    }
    wanted = [column for name, column in columns.items() if is_true(properties, f"print.{name}", name == "value")]
    return joined(wanted, text("key.separator", "\t"), text("line.separator", "\n") if wanted else b"")


def _guarded(layout: Layout, *, skips: bool) -> Layout:
    def guarded(record: Record) -> bytes:
        try:
            return layout(record)
        except ValueError as error:
            cause = f"offset {record.offset} of {record.topic_partition}: {error}."
            if not skips:
                raise OttlaError(f"{cause} Choose another deserializer, or pass --skip-message-on-error.") from None
            note(f"Error processing message, skipping this message: {cause}")
            return b""

    return guarded
