"""Which Ottla this is."""

from ottla import __version__
from ottla.protocol.records import COMPILED


def version_line() -> str:
    return f"ottla {__version__} ({'compiled' if COMPILED else 'plain Python'} record loops)"
