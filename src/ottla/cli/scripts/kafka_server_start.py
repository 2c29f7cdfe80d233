"""`kafka-server-start.sh`."""

from ottla.cli.scripts.server import start as main

__all__ = ["main"]
