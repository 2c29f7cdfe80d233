"""Kafka's 16-byte ids, of topics, clusters and data folders, and their text form."""

import binascii
from random import Random

_TO_URL_SAFE = str.maketrans("+/", "-_", "=\n")
_FROM_URL_SAFE = str.maketrans("-_", "+/")


def new_id(random: Random) -> bytes:
    """Its text never starts with a dash, which a command line would take for a flag."""
    while format_id(candidate := random.randbytes(16)).startswith("-"):
        pass
    return candidate


def format_id(raw: bytes) -> str:
    return binascii.b2a_base64(raw).decode().translate(_TO_URL_SAFE)


def parse_id(text: str) -> bytes:
    """Raises ValueError for anything but an id."""
    raw = binascii.a2b_base64(text.translate(_FROM_URL_SAFE) + "==", strict_mode=True)
    if len(raw) != 16:
        raise ValueError(f"{text!r} is not an id")
    return raw
