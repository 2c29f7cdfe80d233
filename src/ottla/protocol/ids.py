"""What identifies a thing, as text: the 16-byte id of a topic, cluster or folder, a topic's name, an address."""

import binascii
import re
from random import Random

_TO_URL_SAFE = str.maketrans("+/", "-_", "=\n")
_FROM_URL_SAFE = str.maketrans("-_", "+/")
_TOPIC_NAME = re.compile(r"[a-zA-Z0-9._-]{1,249}")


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


def is_legal_topic_name(name: str) -> bool:
    """A name becomes a folder's, so this also keeps a client inside the data folder."""
    return _TOPIC_NAME.fullmatch(name) is not None and name not in (".", "..")


def format_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
