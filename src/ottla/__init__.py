"""Ottla: Apache Kafka's job, done in Python."""

from ottla.errors import OttlaError

__version__ = "0.1.0"
__all__ = ["OttlaError", "__version__"]
