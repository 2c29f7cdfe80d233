"""Shows bytes as Java shows what Kafka's own deserializers make of them."""

import decimal
import math
import struct
from collections.abc import Callable

from ottla.cli.scripts.flags import BadFlags

Deserializer = Callable[[bytes], bytes]  # It raises a ValueError for bytes that are not of its kind.

_PACKAGE = "org.apache.kafka.common.serialization."
_NUMBERS = {"Short": ">h", "Integer": ">i", "Long": ">q", "Float": ">f", "Double": ">d", "Boolean": ">?"}
_OTHERS: dict[str, Deserializer] = {
    "ByteArray": bytes,
    "String": lambda data: data.decode(errors="replace").encode(),
    "UUID": bytes,
    "Bytes": lambda data: b"".join(bytes([n]) if 32 <= n < 127 and n != ord("\\") else b"\\x%02X" % n for n in data),
}


def find_deserializer(class_name: str | None) -> Deserializer:
    if not class_name:
        return bytes
    kind = class_name.strip().removeprefix(_PACKAGE).removesuffix("Deserializer")
    if kind in _NUMBERS:
        return lambda data: _number(kind, data).encode()
    if kind in _OTHERS:
        return _OTHERS[kind]
    raise BadFlags(
        f"{class_name} is a Java class that Ottla cannot run. It has the deserializers of {_PACKAGE[:-1]} "
        f"for {', '.join(sorted([*_NUMBERS, *_OTHERS]))}."
    )


def _number(kind: str, data: bytes) -> str:
    layout = _NUMBERS[kind]
    if len(data) != struct.calcsize(layout):
        raise ValueError(f"Size of data received by {kind}Deserializer is not {struct.calcsize(layout)}")
    (number,) = struct.unpack(layout, data)
    return _fraction(number, layout) if isinstance(number, float) else str(number).lower()


def _fraction(number: float, layout: str) -> str:
    """The fewest digits that tell it from its neighbours, with an exponent outside 0.001 to 10 million."""
    if not math.isfinite(number):
        return {"inf": "Infinity", "-inf": "-Infinity"}.get(str(number), "NaN")
    spellings = (f"{number:.{decimals}e}" for decimals in range(1, 17))
    text = next(one for one in spellings if _reads_back(one, number, layout))
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        plain = format(decimal.Decimal(text).normalize(), "f")
        return plain if "." in plain else f"{plain}.0"
    digits, _, exponent = text.partition("e")
    return f"{digits}E{int(exponent)}"


def _reads_back(text: str, number: float, layout: str) -> bool:
    try:
        return struct.pack(layout, float(text)) == struct.pack(layout, number)
    except OverflowError:
        return False
