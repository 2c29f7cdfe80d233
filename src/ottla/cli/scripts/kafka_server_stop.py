"""`kafka-server-stop.sh`."""

from ottla.cli.scripts.server import stop as main

__all__ = ["main"]
