"""The limits on what is read from the wire, and the error for bytes that break a format."""

from ottla.errors import OttlaError

MAX_STRING_BYTES = 0x7FFF
# The array elements of one message, all told. A byte on the wire can cost a hundred as objects.
MAX_ELEMENTS = 1_000_000
# No message has more than a handful; the bound keeps a frame full of tags from stalling the loop.
MAX_TAGGED_FIELDS = 64


class MalformedMessage(OttlaError):
    """Bytes that are not the message that they claim to be."""
